"""The engines' own preparation of requests, on model directories that are put together from the corpus."""

import gzip
import json
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from bodies import Body

from harness import REPO
from harness.launcher import Launcher
from harness.process import PATIENCE_SECS
from harness.server import Server

STARTUP_SECS = 900
ECHO_TEMPLATES = REPO / "internal/prompt/chat/testdata"

# Each model's template and tokenizer. The corpus has no tokenizer of Granite's or Hermes's, so they borrow one. The
# echo templates print all that they are given, and so show what the real ones would pass over.
MODELS = {
    "qwen3": ("Qwen-Qwen3-0.6B", "qwen3"),
    "granite3.3": ("ibm-granite-granite-3.3-2B-Instruct", "qwen3"),
    "hermes2pro": ("NousResearch-Hermes-2-Pro-Llama-3-8B-tool_use", "llama3_1"),
    "llama3.1": ("meta-llama-Llama-3.1-8B-Instruct", "llama3_1"),
    "echo_text": ("echo_text", "llama3_1"),
    "echo_parts": ("echo_parts", "llama3_1"),
}
ROUTES = {"chat": "chat/completions", "completions": "completions", "messages": "messages", "responses": "responses"}
OFFLINE = {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}


def build_model(name: str, corpus: Path, folder: Path) -> Path:
    template, tokenizer = MODELS[name]
    source = corpus / "tokenizers" / tokenizer
    templates = ECHO_TEMPLATES if name.startswith("echo") else corpus / "templates"
    config = json.loads((source / "config.json").read_text())
    architecture = {"qwen3": "Qwen3ForCausalLM", "llama": "LlamaForCausalLM"}[config["model_type"]]
    config.update(architectures=[architecture], max_position_embeddings=32768, torch_dtype="bfloat16")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_bytes(gzip.decompress((source / "tokenizer.json.gz").read_bytes()))
    (folder / "tokenizer_config.json").write_bytes((source / "tokenizer_config.json").read_bytes())
    (folder / "chat_template.jinja").write_bytes((templates / f"{template}.jinja").read_bytes())
    return folder


@dataclass(frozen=True)
class Installation:
    """An engine's Python code, which runs on the libraries of a virtual environment."""

    python: Path
    code: Path

    def env(self) -> dict[str, str]:
        return {"PYTHONPATH": str(self.code), **OFFLINE}


def start_vllm(launch: Launcher, vllm: Installation, model: Path) -> Server:
    """Starts the render server, which needs neither a GPU nor weights."""
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = str(held.getsockname()[1])
    process = launch.process(
        *(vllm.python, "-m", "vllm.entrypoints.cli.main", "launch", "render", model),
        *("--served-model-name", "m", "--host", "127.0.0.1", "--port", port),
        *("--enable-auto-tool-choice", "--tool-call-parser", "hermes"),
        # With no visible device vLLM does not look for a Triton driver, which rendering has no use for.
        env={"VLLM_TARGET_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": "", "VLLM_HOST_IP": "127.0.0.1", **vllm.env()},
    )
    server = Server(process, f"http://127.0.0.1:{port}")
    process.wait_for("/health", lambda: server.is_ok("/health"), STARTUP_SECS)
    return server


def _post(url: str, body: Body) -> Body:
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urlopen(request, timeout=PATIENCE_SECS) as response:
        answer = json.load(response)
    return answer[0] if isinstance(answer, list) else answer


def ask_vllm(url: str, api: str, body: Body) -> Body:
    """Returns the prompt's tokens and their text, or an error."""
    try:
        tokens = _post(f"{url}/v1/{ROUTES[api]}/render", body)["token_ids"]
    except HTTPError as refusal:
        if refusal.code in (404, 405):
            raise
        return {"error": refusal.read().decode()}
    return {"tokens": tokens, "text": _post(f"{url}/detokenize", {"model": "m", "tokens": tokens})["prompt"]}


def ask_sglang(sglang: subprocess.Popen[str], model: Path, api: str, body: Body) -> Body:
    """Is like ask_vllm for a process of sglang_render.py."""
    print(json.dumps({"model": str(model), "api": api, "body": body}), file=sglang.stdin, flush=True)
    return json.loads(sglang.stdout.readline())
