"""Simulators and a gateway shared by the tests that leave them as they found them."""

import json
from collections.abc import Iterator

import anthropic
import openai
import pytest

from harness import ALIAS, SIM_MODEL
from harness.launcher import Launcher
from harness.server import Server, Simulator


@pytest.fixture(scope="session")
def simulators(launch_shared: Launcher) -> list[Simulator]:
    return [launch_shared.simulator("--decode-token-ms", "2") for _ in range(3)]


@pytest.fixture(scope="session")
def gateway(launch_shared: Launcher, simulators: list[Simulator], tmp_path_factory: pytest.TempPathFactory) -> Server:
    """The gateway in front of the simulators, which it names sim-0, sim-1 and sim-2."""
    config = {
        "models": [{"name": SIM_MODEL, "aliases": [ALIAS], "tokenizer": "builtin:sim"}],
        "replicas": [{"id": f"sim-{n}", "url": simulator.url} for n, simulator in enumerate(simulators)],
        # A busy machine must not cost a request its token counts.
        "tokenizer": {"max_wait": "1m"},
    }
    path = tmp_path_factory.mktemp("config") / "inferrail.yaml"
    path.write_text(json.dumps(config))
    return launch_shared.gateway("--config", path)


@pytest.fixture(params=["direct", "gateway"])
def server(request: pytest.FixtureRequest, simulators: list[Simulator]) -> Server:
    """Runs a test twice: straight at a simulator, and through the gateway."""
    return simulators[0] if request.param == "direct" else request.getfixturevalue("gateway")


@pytest.fixture
def client(server: Server) -> Iterator[openai.OpenAI]:
    with server.client() as client:
        yield client


@pytest.fixture
def anthropic_client(server: Server) -> Iterator[anthropic.Anthropic]:
    with server.anthropic_client() as client:
        yield client


@pytest.fixture
def gateway_client(gateway: Server) -> Iterator[openai.OpenAI]:
    with gateway.client() as client:
        yield client
