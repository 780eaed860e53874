"""A client that leaves frees its engine, and an engine that dies costs only the answers it was sending."""

import asyncio

import openai
import pytest

from harness import HELLO, SIM_MODEL
from harness.process import wait_for

# Ten minutes of decoding at the simulator's default speed, so that only a cancellation ends it within a test.
ENDLESS = {"model": SIM_MODEL, "messages": HELLO, "max_tokens": 30_000, "extra_body": {"ignore_eos": True}}


@pytest.fixture
def engine(launch):
    return launch.simulator()


@pytest.fixture(params=["direct", "gateway"])
def front(request, launch, engine):
    return engine if request.param == "direct" else launch.gateway(engine.url)


def wait_for_running(engine, count):
    wait_for(f"{count} running requests", lambda: engine.metric("vllm:num_requests_running") == count)


def test_closing_a_stream_frees_the_engine(engine, front):
    with front.client() as client:
        stream = client.chat.completions.create(**ENDLESS, stream=True)
        next(stream)
        wait_for_running(engine, 1)
        assert engine.metric("vllm:kv_cache_usage_perc") > 0

        stream.close()

        wait_for_running(engine, 0)
        assert engine.metric("vllm:kv_cache_usage_perc") == 0


def test_cancelling_the_wait_for_a_whole_answer_frees_the_engine(engine, front):
    async def ask_and_leave():
        async with front.async_client() as client:
            request = asyncio.create_task(client.chat.completions.create(**ENDLESS))
            await asyncio.to_thread(wait_for_running, engine, 1)
            request.cancel()
            await asyncio.to_thread(wait_for_running, engine, 0)

    asyncio.run(ask_and_leave())

    assert engine.metric("vllm:kv_cache_usage_perc") == 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_killed_engine_fails_no_new_request(launch, stream):
    engines = [launch.simulator("--zero-latency") for _ in range(3)]
    gateway = launch.gateway(*(engine.url for engine in engines))
    # Long enough to be cached, so that the gateway prefers the very engine that dies.
    messages = [{"role": "user", "content": "Where is this conversation cached? " * 100}]

    def ask(client):
        response = client.chat.completions.with_raw_response.create(
            model=SIM_MODEL, messages=messages, max_tokens=4, stream=stream
        )
        last = list(response.parse())[-1] if stream else response.parse()
        assert last.choices[0].finish_reason
        return response.headers["x-inferrail-replica"]

    with gateway.client() as client:
        dead = ask(client)
        (holder,) = (engine for engine in engines if engine.metric("vllm:prompt_tokens_total"))
        holder.process.kill()

        assert dead not in {ask(client) for _ in range(30)}


def test_a_stream_whose_engine_dies_does_not_look_finished(engine, front):
    with front.client() as client:
        stream = client.chat.completions.create(**ENDLESS, stream=True)
        next(stream)

        engine.process.kill()

        with pytest.raises(openai.APIError):
            list(stream)
