"""The compose stack without containers: its own commands and configs, with loopback addresses put in."""

import json
import re
import shutil
import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode

import openai
import pytest

from harness import ALIAS, HELLO, REPO
from harness.conversation import converse
from harness.launcher import LOOPBACK_URL, Launcher
from harness.server import Server

DEPLOY = REPO / "deploy"
SIMS = ("sim-1", "sim-2", "sim-3")
TOKEN = "a-token-for-the-test"


@dataclass(frozen=True)
class Stack:
    gateway: Server
    metrics: Server
    prometheus: Server
    admin_url: str
    token: str = TOKEN

    def api(self, path: str, **params: str) -> dict:
        return json.loads(self.prometheus.get(f"/api/v1/{path}?{urlencode(params)}"))["data"]

    def query(self, expr: str) -> list[float]:
        try:
            return [float(series["value"][1]) for series in self.api("query", query=expr)["result"]]
        except HTTPError as error:
            pytest.fail(f"{expr}: {error.read().decode()}")


def replaced(text: str, changes: dict[str, str]) -> str:
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def start_simulators(launch: Launcher, folder: Path) -> dict[str, str]:
    """Returns the address here of each of their addresses in the stack."""
    command = re.search(r'command: (\["sim".*)', (DEPLOY / "compose/compose.yaml").read_text())[1]
    addresses = {}
    for name in SIMS:
        sockets = {port: f"ipc://{folder}/{name}-{port}" for port in (5557, 5567)}
        local = {"0.0.0.0": "127.0.0.1", '"8000"': '"0"'} | {f"tcp://*:{port}": at for port, at in sockets.items()}
        engine = launch.simulator(*json.loads(replaced(command, local))[1:], "--decode-token-ms", "2")
        addresses[f"{name}:8000"] = engine.url.removeprefix("http://")
        addresses |= {f"tcp://{name}:{port}": at for port, at in sockets.items()}
    return addresses


def start_gateway(launch: Launcher, folder: Path, engines: dict[str, str]) -> Server:
    (folder / "token").write_text(TOKEN)
    local = {"/run/secrets/admin_token": "token", "0.0.0.0:9091": "127.0.0.1:0", "jaeger:4318": free_address()}
    config = folder / "inferrail.yaml"
    config.write_text(replaced((DEPLOY / "compose/inferrail.yaml").read_text(), engines | local))
    return launch.gateway("--config", config)


def start_prometheus(launch: Launcher, folder: Path, engines: dict[str, str], metrics: Server) -> Server:
    targets = {f"{name}:8000": engines[f"{name}:8000"] for name in SIMS}
    local = {"gateway:9091": metrics.url.removeprefix("http://"), ": 5s": ": 1s"}
    config, address = folder / "prometheus.yml", free_address()
    config.write_text(replaced((DEPLOY / "prometheus/prometheus.yml").read_text(), targets | local))
    shutil.copy(DEPLOY / "prometheus/alerts.yml", folder)
    flags = (f"--config.file={config}", f"--storage.tsdb.path={folder / 'data'}", f"--web.listen-address={address}")
    server = Server(launch.process("prometheus", *flags), f"http://{address}")
    server.process.wait_for("/-/ready", lambda: server.is_ok("/-/ready"))
    return server


@pytest.fixture(scope="session")
def stack(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stack]:
    """The stack, after Prometheus has scraped it before, between and after two rounds of traffic."""
    # The folder's path has to be short enough for a Unix socket.
    with tempfile.TemporaryDirectory() as name, Launcher(binary, tmp_path_factory) as launch:
        folder = Path(name)
        engines = start_simulators(launch, folder)
        gateway = start_gateway(launch, folder, engines)
        process = gateway.process
        metrics = Server(process, process.wait_for_line(process.stderr, rf"metrics=({LOOPBACK_URL})")[1])
        admin_url = process.wait_for_line(process.stderr, rf"admin=({LOOPBACK_URL})")[1]
        stack = Stack(gateway, metrics, start_prometheus(launch, folder, engines, metrics), admin_url)
        process.wait_for("a scrape of every target", lambda: stack.query("up") == [1] * (1 + len(SIMS)))

        # A rate needs two scrapes of its series, and some series begin with their first request.
        answered = 0
        for label in ("first", "second"):
            answered += sum(map(len, converse(gateway, ALIAS, label, conversations=6, turns=4, overlap=True)))
            with gateway.client() as client, pytest.raises(openai.NotFoundError):
                client.chat.completions.create(model="no such model", messages=HELLO)
            for counter in ('inferrail_requests_total{status="2xx"}', "vllm:request_success_total"):
                process.wait_for(counter, lambda c=counter, n=answered: stack.query(f"sum({c})") == [n])
        yield stack
