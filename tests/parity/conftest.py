"""The engines' code and the models. `make test-parity` installs the first and sets the variables read here."""

import os
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pytest
from bodies import Body
from references import MODELS, Installation, ask_sglang, ask_vllm, build_model, start_vllm

from harness.launcher import Launcher

Ask = Callable[[str, Body], Body]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seed", default="1", help="chooses the requests")
    parser.addoption("--record", action="store_true", help="keep some agreed cases for the Go tests")


def _folder(variable: str) -> Path:
    if variable not in os.environ:
        pytest.fail(f"{variable} is not set; run these tests with `make test-parity`", pytrace=False)
    return Path(os.environ[variable])


def _installation(variable: str) -> Installation:
    return Installation(_folder("INFERRAIL_VLLM_VENV") / "bin" / "python", _folder(variable))


@pytest.fixture(scope="session", params=MODELS)
def model(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp(request.param, numbered=False)
    return build_model(request.param, _folder("INFERRAIL_CORPUS"), folder)


@pytest.fixture
def vllm(launch: Launcher, model: Path) -> Ask:
    return partial(ask_vllm, start_vllm(launch, _installation("INFERRAIL_VLLM_CODE"), model).url)


@pytest.fixture(scope="session")
def sglang_process(tmp_path_factory: pytest.TempPathFactory) -> Iterator[subprocess.Popen[str]]:
    installed, log = _installation("INFERRAIL_SGLANG_CODE"), tmp_path_factory.mktemp("sglang") / "stderr"
    print(f"\nSGLang logs to {log}")
    with (
        log.open("w") as stderr,
        subprocess.Popen(
            [installed.python, Path(__file__).with_name("sglang_render.py")],
            env={**os.environ, **installed.env()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process,
    ):
        yield process


@pytest.fixture
def sglang(sglang_process: subprocess.Popen[str], model: Path) -> Ask:
    return partial(ask_sglang, sglang_process, model)
