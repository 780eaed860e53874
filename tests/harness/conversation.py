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


def converse(
    gateway: Server, model: str, label: str, conversations: int, turns: int, overlap: bool = False
) -> list[list[Turn]]:
    """Holds conversations that share no prefix with each other, or with those of another label.

    They all open at once. Their later turns come one at a time in a shuffled order or, with overlap, each as soon as
    the conversation has its last answer.
    """
    chats = [_Chat(model, label, number) for number in range(conversations)]

    async def hold_all() -> None:
        async with gateway.async_client() as client:
            if overlap:
                await asyncio.gather(*(chat.advance(client, turns) for chat in chats))
                return
            await asyncio.gather(*(chat.advance(client, 1) for chat in chats))
            later = chats * (turns - 1)
            random.Random(1).shuffle(later)
            for chat in later:
                await chat.advance(client, 1)

    asyncio.run(hold_all())
    return [chat.turns for chat in chats]


class _Chat:
    """Questions about a shop's stock. Every other turn is streamed."""

    def __init__(self, model: str, label: str, number: int) -> None:
        self.turns: list[Turn] = []
        self._model = model
        self._number = number
        self._rng = random.Random(number)
        ledger = " ".join(f"Shelf {n} holds {self._goods()}." for n in range(LEDGER_LINES))
        self._messages = [{"role": "system", "content": f"Shop {number}, {label}. You keep its ledger. {ledger}"}]

    async def advance(self, client: openai.AsyncOpenAI, turns: int) -> None:
        for _ in range(turns):
            question = f"A customer wants {self._goods()} by Friday. Which shelf do I go to?"
            self._messages.append({"role": "user", "content": question})
            stream = (self._number + len(self.turns)) % 2 == 0
            reply, turn = await _ask(client, self._model, self._messages, stream)
            self._messages.append({"role": "assistant", "content": reply})
            self.turns.append(turn)

    def _goods(self) -> str:
        return f"{self._rng.randrange(2, 99)} {self._rng.choice(GOODS)}"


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
