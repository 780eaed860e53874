"""Starts the binary's servers on free ports, and stops all that it started."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

import pytest

from harness.process import Process
from harness.server import Server, Simulator

LOOPBACK_URL = r"http://127\.0\.0\.1:\d+"
FREE_PORTS = ("--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")


class Launcher(contextlib.ExitStack):
    """Leaving the with block stops its processes, newest first."""

    def __init__(self, binary: Path, folders: pytest.TempPathFactory) -> None:
        super().__init__()
        self._binary = binary
        self._folders = folders

    def process(self, *args: str | Path, env: Mapping[str, str] | None = None) -> Process:
        process = Process(args, self._folders.mktemp("process"), env)
        self.callback(process.stop)
        return process

    def simulator(self, *flags: str) -> Simulator:
        process = self.process(self._binary, "sim", "--port", "0", "--enable-prompt-tokens-details", *flags)
        engine = Simulator(process, process.wait_for_line(process.stderr, LOOPBACK_URL)[0])
        process.wait_for("/health", lambda: engine.is_ok("/health"))
        return engine

    def gateway(self, *args: str | Path) -> Server:
        process = self.process(self._binary, "serve", *FREE_PORTS, *args)
        gateway = Server(process, process.wait_for_line(process.stderr, rf"listening.* url=({LOOPBACK_URL})")[1])
        process.wait_for("/ready", lambda: gateway.is_ok("/ready"))
        return gateway
