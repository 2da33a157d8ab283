"""A loopback server that speaks OpenAI's chat API, as well or as badly as a test asks."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

HANG = object()  # as a reply: say nothing until the server closes


def said(content, finish="stop", **fields):
    message = {"role": "assistant", "content": content, **fields}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


def refused(status, message):
    return status, {"error": {"message": message}}


def scripted(kind, texts, trims=False):
    """A model that can say only these texts, each less likely than those before it, on vLLM, SGLang or llama.cpp.

    Each server behaves as its documentation says. `trims` gives the chat template the habit of stripping each message.
    """
    end = "" if kind == "llamacpp" else "<|im_end|>"
    scripts = [[*re.findall(r" ?[^\W\d]+|.", text, re.S), end] for text in texts]

    def likeliest(text):
        logps = {}
        for rank, tokens in enumerate(scripts):
            for place, token in enumerate(tokens):
                if "".join(tokens[:place]) == text:
                    logps.setdefault(token, -0.1 - rank)
        return list(logps.items()) or [(end, 0.0)]

    def entry(token, logp):
        return {"token": token, "logprob": logp, "bytes": list(token.encode())}

    def reply(request):
        is_chat = "messages" in request
        rivals = request.get("top_logprobs" if is_chat else "logprobs", 0)
        if kind == "vllm" and rivals > 20:
            return refused(400, "Requested sample logprobs is greater than max allowed: 20")
        if kind == "vllm" and request.get("continue_final_message") and request.get("add_generation_prompt", True):
            return refused(400, "Cannot set both `continue_final_message` and `add_generation_prompt` to True.")
        begun = "" if is_chat else request["prompt"].rpartition(":")[2]
        last = request.get("messages", [{}])[-1]
        if last.get("role") == "assistant" and (kind == "llamacpp" or request.get("continue_final_message")):
            begun = last["content"].strip() if trims else last["content"]

        text, steps, finish = "", [], "length"
        while len(steps) < request["max_tokens"] and finish == "length":
            steps.append(likeliest(begun + text))
            token = steps[-1][0][0]
            if token == end or token in request.get("stop", ()):
                finish = "stop"
            else:
                text += token
        if is_chat:
            choice = {"message": {"role": "assistant", "content": begun + text if kind == "llamacpp" else text}}
        else:
            choice = {"text": text}
        if rivals and (is_chat or kind == "llamacpp"):
            content = [entry(*top[0]) | {"top_logprobs": [entry(*one) for one in top[:rivals]]} for top in steps]
            choice["logprobs"] = {"content": content}
        elif rivals:
            choice["logprobs"] = {
                "tokens": [top[0][0] for top in steps],
                "token_logprobs": [top[0][1] for top in steps],
                "top_logprobs": [dict(top[:rivals]) for top in steps],
            }
        usage = {"prompt_tokens": 10, "completion_tokens": len(steps)}
        return 200, {"choices": [choice | {"finish_reason": finish}], "usage": usage}

    return reply


def case(request):
    """The request and answer that a judge was given."""
    return json.loads(request["messages"][-1]["content"].rpartition("\n\n")[2])


def is_trial(request):
    return "capital of France" in case(request)["request"]


@contextlib.contextmanager
def serving(reply, pages=None):
    """`reply` takes a request, and gives a status with JSON or bytes, `HANG`, or None to drop the connection.

    `pages` has the JSON that a GET finds at each path, and may change while the server runs.
    """
    requests, paths, headers, closing = [], [], [], threading.Event()

    class Chat(BaseHTTPRequestHandler):
        def do_GET(self):
            page = (pages or {}).get(self.path)
            self.send((200, page) if page else (404, {}))

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request)
            paths.append(self.path)
            answer = reply(request)
            if answer is HANG:
                closing.wait()
            elif answer:
                self.send(answer)

        def send(self, answer):
            headers.append(str(self.headers))
            status, body = answer
            with contextlib.suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Retry-After-Ms", "1")
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Chat) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/v1"
            yield SimpleNamespace(url=url, requests=requests, paths=paths, headers=headers)
        finally:
            closing.set()
            server.shutdown()
