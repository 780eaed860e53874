"""A prefill and a decode engine that only record what the gateway sends them."""

import json
import queue
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from harness.launcher import Launcher
from harness.process import PATIENCE_SECS

PROMPT = "A prompt that is long enough to be worth splitting. " * 100
MESSAGES = [{"role": "user", "content": PROMPT}]
PREFILL_RANKS = 3


@dataclass(frozen=True)
class Visit:
    path: str
    headers: Message
    body: dict[str, Any]


class Recorder(ThreadingHTTPServer):
    def __init__(self, kind: str, metrics: str = "") -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages = {"/health": "", "/v1/models": json.dumps({"data": [{"id": "m", "owned_by": kind}]})}
        if metrics:
            self.pages["/metrics"] = metrics
        self.answer: Callable[[Visit], tuple[int, object]] = lambda _: (200, {})
        self.visits: queue.Queue[Visit] = queue.Queue()

    def handle_error(self, *_: object) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # the gateway hangs up on a leg that it no longer needs
            raise

    def next_visit(self) -> Visit:
        return self.visits.get(timeout=PATIENCE_SECS)


class _Handler(BaseHTTPRequestHandler):
    server: Recorder

    def do_GET(self) -> None:
        self._send(200 if self.path in self.server.pages else 404, self.server.pages.get(self.path, ""))

    def do_POST(self) -> None:
        visit = Visit(self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.visits.put(visit)
        status, body = self.server.answer(visit)
        self._send(status, json.dumps(body))

    def _send(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args: object) -> None:
        pass


class Pair:
    """The binary between two recorders."""

    def __init__(self, launch: Launcher, folder: Path, prefill: Recorder, decode: Recorder) -> None:
        self.prefill, self.decode = prefill, decode
        replicas = []
        for role, engine in {"prefill": prefill, "decode": decode}.items():
            threading.Thread(target=engine.serve_forever, args=(0.02,)).start()
            launch.callback(engine.server_close)
            launch.callback(engine.shutdown)
            replicas.append({"id": role, "role": role, "url": f"http://127.0.0.1:{engine.server_port}"})
        config = folder / "inferrail.yaml"
        config.write_text(json.dumps({"replicas": replicas, "routing": {"min_split_tokens": 0}}))
        self.gateway = launch.gateway("--config", config)

    def post(self, path: str, body: dict[str, Any]) -> int:
        request = Request(self.gateway.url + path, json.dumps(body).encode(), {"Content-Type": "application/json"})
        try:
            with urlopen(request, timeout=PATIENCE_SECS) as response:
                return response.status
        except HTTPError as refusal:
            with refusal:
                return refusal.code
