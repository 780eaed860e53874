"""The SDK reads every kind of answer, from a simulator and through the gateway alike."""

import asyncio

import pytest

from harness import HELLO, SIM_MODEL

TOKENS = 7
# The simulator may end an answer early, as a model would, unless it is told not to.
EXACTLY = {"model": SIM_MODEL, "extra_body": {"ignore_eos": True}}

routes = pytest.mark.parametrize("route", ["chat", "completion"])


def create(client, route, **options):
    options = {**EXACTLY, "max_tokens": TOKENS, "temperature": 0, **options}
    if route == "chat":
        return client.chat.completions.create(messages=HELLO, **options)
    return client.completions.create(prompt="Once upon a time", **options)


def text(answer):
    """The text of a whole answer or of one chunk."""
    match answer.object:
        case "chat.completion":
            return answer.choices[0].message.content
        case "chat.completion.chunk":
            return "".join(choice.delta.content or "" for choice in answer.choices)
        case "text_completion":
            return "".join(choice.text for choice in answer.choices)
    raise AssertionError(f"unknown object {answer.object!r}")


@pytest.fixture(params=["sync", "async"])
def ask(request, server):
    """Sends one request with either client. It returns the answer, or the list of a stream's chunks."""

    def ask_sync(route, **options):
        with server.client() as client:
            answer = create(client, route, **options)
            return list(answer) if options.get("stream") else answer

    async def ask_async(route, **options):
        async with server.async_client() as client:
            answer = await create(client, route, **options)
            return [chunk async for chunk in answer] if options.get("stream") else answer

    if request.param == "sync":
        return ask_sync
    return lambda route, **options: asyncio.run(ask_async(route, **options))


@routes
def test_a_whole_answer(ask, route):
    answer = ask(route)

    # The SDK builds its objects without checking them, so its schema is applied here.
    type(answer).model_validate(answer.to_dict())
    assert answer.model == SIM_MODEL
    assert text(answer)
    assert answer.choices[0].finish_reason == "length"
    assert answer.usage.completion_tokens == TOKENS
    assert answer.usage.total_tokens == answer.usage.prompt_tokens + TOKENS > TOKENS


@routes
def test_a_stream_adds_up_to_the_whole_answer(ask, route):
    chunks = ask(route, stream=True)

    assert "".join(map(text, chunks)) == text(ask(route))
    assert len({chunk.id for chunk in chunks}) == 1
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["length"]
    assert [chunk.usage for chunk in chunks] == [None] * len(chunks)


@routes
def test_a_stream_ends_with_usage_when_asked(ask, route):
    *chunks, last = ask(route, stream=True, stream_options={"include_usage": True})

    assert chunks[-1].choices[0].finish_reason == "length"
    assert last.choices == []
    assert last.usage.completion_tokens == TOKENS
    assert last.usage.prompt_tokens == ask(route).usage.prompt_tokens


def test_the_sdks_stream_helper_assembles_a_message(client):
    with client.chat.completions.stream(messages=HELLO, max_tokens=TOKENS, temperature=0, **EXACTLY) as stream:
        message = stream.until_done().current_completion_snapshot.choices[0].message

    assert (message.role, message.content) == ("assistant", text(create(client, "chat")))


def test_the_model_list_carries_the_engines_card(client):
    cards = {card.id: card for card in client.models.list()}

    assert cards[SIM_MODEL].object == "model"
    assert cards[SIM_MODEL].max_model_len == 32768


def test_concurrent_streams_each_get_their_own_answer(server):
    lengths = range(1, 101)

    async def stream(client, length):
        options = {"stream_options": {"include_usage": True}, "extra_headers": {"x-request-id": f"stream-{length}"}}
        chunks = [chunk async for chunk in await create(client, "chat", max_tokens=length, stream=True, **options)]
        return {chunk.id for chunk in chunks}, chunks[-1].usage.completion_tokens

    async def stream_all():
        async with server.async_client() as client:
            return await asyncio.gather(*(stream(client, length) for length in lengths))

    assert asyncio.run(stream_all()) == [({f"chatcmpl-stream-{length}"}, length) for length in lengths]
