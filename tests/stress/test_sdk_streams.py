"""A thousand streams at once through OpenAI's async SDK. `make stress` sets SCALE."""

import asyncio
import math
import os

import openai
import pytest

from harness import HELLO, SIM_MODEL
from harness.process import wait_for

STREAMS = math.ceil(1000 * float(os.environ.get("SCALE", "1")))


async def output_tokens(client: openai.AsyncOpenAI, wanted: int) -> int:
    stream = await client.chat.completions.create(
        model=SIM_MODEL, messages=HELLO, max_tokens=wanted, stream=True, stream_options={"include_usage": True}
    )
    return [chunk async for chunk in stream][-1].usage.completion_tokens


@pytest.mark.parametrize("route", ["direct", "gateway"])
def test_every_stream_ends_with_its_own_usage(launch, route):
    # The engine makes no token until all have arrived, so that they are all open at once.
    engine = launch.simulator("--zero-latency", "--max-num-seqs", "1024", "--fault", "no-tokens")
    front = engine if route == "direct" else launch.gateway(engine.url)
    wanted = [1 + n % 4 for n in range(STREAMS)]

    async def stream_all():
        async with front.async_client() as client:
            answers = asyncio.gather(*(output_tokens(client, n) for n in wanted))
            await asyncio.to_thread(wait_for, "every request", lambda: engine.record()["received"] == STREAMS)
            engine.set_fault("no-tokens", False)
            return await answers

    assert asyncio.run(stream_all()) == wanted
