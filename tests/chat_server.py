"""A loopback server that speaks OpenAI's chat API, as well or as badly as a test asks."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

HANG = object()  # as a reply: say nothing until the server closes


def said(content, finish="stop", **fields):
    message = {"role": "assistant", "content": content, **fields}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


def refused(status, message):
    return status, {"error": {"message": message}}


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
