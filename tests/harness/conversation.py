"""Chats of several turns through the gateway, with what it and the engine said about each turn."""

import asyncio
import random
from dataclasses import dataclass

import openai

from harness.server import Server

GOODS = ("apples", "bolts", "candles", "drums", "easels", "forks", "gloves", "hinges", "inkwells", "jars")
LEDGER_LINES = 12
REPLY_TOKENS = 12


@dataclass(frozen=True)
class Turn:
    # From the gateway's headers. It predicts nothing when it has no tokenizer.
    replica: str
    predicted_prompt_tokens: int | None
    predicted_cached_tokens: int | None
    # From the engine's usage.
    prompt_tokens: int
    cached_tokens: int


def converse(gateway: Server, model: str, seed: str, conversations: int, turns: int) -> list[list[Turn]]:
    """Holds the conversations at the same time. No two share a prefix, under this seed or another."""

    async def hold_all() -> list[list[Turn]]:
        async with gateway.async_client() as client:
            return await asyncio.gather(*(_hold(client, model, seed, n, turns) for n in range(conversations)))

    return asyncio.run(hold_all())


async def _hold(client: openai.AsyncOpenAI, model: str, seed: str, number: int, turns: int) -> list[Turn]:
    rng = random.Random(f"{seed} {number}")
    ledger = " ".join(f"Shelf {n} holds {rng.randrange(2, 99)} {rng.choice(GOODS)}." for n in range(LEDGER_LINES))
    messages = [{"role": "system", "content": f"Shop {number}, {seed}. You keep its ledger. {ledger}"}]
    history = []
    for index in range(turns):
        question = f"A customer wants {rng.randrange(2, 99)} {rng.choice(GOODS)} by Friday. Which shelf do I go to?"
        messages.append({"role": "user", "content": question})
        reply, turn = await _ask(client, model, messages, stream=(number + index) % 2 == 0)
        messages.append({"role": "assistant", "content": reply})
        history.append(turn)
    return history


async def _ask(
    client: openai.AsyncOpenAI, model: str, messages: list[dict[str, str]], stream: bool
) -> tuple[str, Turn]:
    streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    response = await client.chat.completions.with_raw_response.create(
        model=model, messages=messages, max_tokens=REPLY_TOKENS, temperature=0, **streaming
    )
    answer = response.parse()
    if stream:
        chunks = [chunk async for chunk in answer]
        reply = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
        usage = chunks[-1].usage
    else:
        reply, usage = answer.choices[0].message.content, answer.usage

    def count(header: str) -> int | None:
        return int(response.headers[header]) if header in response.headers else None

    return reply, Turn(
        replica=response.headers["x-inferrail-replica"],
        predicted_prompt_tokens=count("x-inferrail-prompt-tokens"),
        predicted_cached_tokens=count("x-inferrail-cached-tokens"),
        prompt_tokens=usage.prompt_tokens,
        cached_tokens=usage.prompt_tokens_details.cached_tokens,
    )
