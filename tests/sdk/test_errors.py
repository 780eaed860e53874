"""Refusals reach the caller as the SDK's own exception types."""

import asyncio

import openai
import pytest

from harness import HELLO, SIM_MODEL


@pytest.mark.parametrize("stream", [False, True])
def test_an_unknown_model_is_not_found(client, stream):
    with pytest.raises(openai.NotFoundError) as raised:
        client.chat.completions.create(model="no-such-model", messages=HELLO, stream=stream)

    assert raised.value.type == "NotFoundError"
    assert "no-such-model" in raised.value.body["message"]


def test_the_async_client_raises_the_same_type(server):
    async def ask():
        async with server.async_client() as client:
            await client.completions.create(model="no-such-model", prompt="Hello")

    with pytest.raises(openai.NotFoundError, match="no-such-model"):
        asyncio.run(ask())


@pytest.mark.parametrize(
    "mistake",
    [
        pytest.param({"stream_options": {"include_usage": True}}, id="stream_options without a stream"),
        pytest.param({"max_tokens": 1_000_000}, id="too many tokens"),
        pytest.param({"max_tokens": 0, "stream": True}, id="a stream of no tokens"),
    ],
)
def test_the_engines_refusal_arrives_unchanged(gateway, simulators, mistake):
    def refusal(server):
        with server.client() as client, pytest.raises(openai.BadRequestError) as raised:
            client.chat.completions.create(model=SIM_MODEL, messages=HELLO, **mistake)
        return raised.value.response

    direct, proxied = refusal(simulators[0]), refusal(gateway)

    assert proxied.content == direct.content
    assert proxied.headers["content-type"] == direct.headers["content-type"]
    assert proxied.headers["x-inferrail-replica"].startswith("sim-")


def test_a_fleet_that_is_down_says_when_to_come_back(launch):
    simulator = launch.simulator()
    gateway = launch.gateway(simulator.url)
    simulator.process.kill()
    gateway.process.wait_for("/ready to fail", lambda: not gateway.is_ok("/ready"))

    with gateway.client() as client, pytest.raises(openai.InternalServerError) as raised:
        client.chat.completions.create(model=SIM_MODEL, messages=HELLO)

    assert raised.value.status_code == 503
    assert int(raised.value.response.headers["retry-after"]) >= 1
    assert raised.value.request_id
    assert raised.value.body["message"]
    assert gateway.is_ok("/health")


def test_an_oversized_body_is_a_413_even_for_a_client_that_sends_it_all_first(gateway):
    async def ask():
        async with gateway.async_client() as client:
            await client.completions.create(model="any", prompt="x" * (65 << 20))

    with pytest.raises(openai.APIStatusError, match="max_body_bytes") as raised:
        asyncio.run(ask())

    assert raised.value.status_code == 413
