"""Fixtures that every Python test shares."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import REPO
from harness.launcher import Launcher


@pytest.fixture(scope="session", autouse=True)
def _no_proxy_for_loopback() -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1", prepend=",")
        yield


@pytest.fixture(scope="session")
def binary(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The binary, built from the work tree."""
    path = tmp_path_factory.mktemp("bin") / "inferrail"
    subprocess.run(["env", "CGO_ENABLED=0", "go", "build", "-o", path, "./cmd/inferrail"], cwd=REPO, check=True)
    return path


@pytest.fixture
def launch(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Launcher]:
    """Starts servers that last for one test."""
    with Launcher(binary, tmp_path_factory) as launcher:
        yield launcher


@pytest.fixture(scope="session")
def launch_shared(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Launcher]:
    """Starts servers that last for the whole run."""
    with Launcher(binary, tmp_path_factory) as launcher:
        yield launcher
