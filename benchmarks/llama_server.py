"""A real llama.cpp server for a SmolLM2, where `llama-server` is on the path."""

import contextlib
import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file


def convert(name: str, path: Path) -> Path:
    """Write the model as a GGUF file in fp32."""
    folder = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))
    config, words, framing = (
        json.loads((folder / f"{file}.json").read_bytes()) for file in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokens = sorted(words["model"]["vocab"], key=words["model"]["vocab"].get)
    controls = {token["content"] for token in words["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in controls else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(words["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if "chat_template" in framing:
        writer.add_chat_template(framing["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for key, weight in load_file(folder / "model.safetensors").items():
        n = heads.get(key.split(".")[-2])
        if n:  # llama.cpp rotates neighbouring dimensions, and transformers the two halves of a head
            weight = weight.reshape(n, 2, -1, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
        writer.add_tensor(names[key.removesuffix(".weight")] + ".weight", weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@contextlib.contextmanager
def serving(path: Path, *flags: str) -> Iterator[str]:
    """Run the server, and yield its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", str(path), "--port", str(port), "-ctk", "f32", "-ctv", "f32", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def complete(url: str, prompts: list[Sequence[int]], tokens: int) -> list[list[int]]:
    """Return the greedy continuations of all prompts, which the server takes in one request."""
    body = {"prompt": prompts, "n_predict": tokens, "temperature": 0, "samplers": ["top_k"], "top_k": 1}
    body |= {"return_tokens": True, "cache_prompt": False}  # or a second round would skip its prompts
    request = urllib.request.Request(url.removesuffix("/v1") + "/completion", json.dumps(body).encode())
    with urllib.request.urlopen(request) as response:
        results = sorted(json.load(response), key=lambda result: result["index"])
    return [result["tokens"][:-1] if result["stop_type"] == "eos" else result["tokens"] for result in results]
