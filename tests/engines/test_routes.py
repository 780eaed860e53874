"""Responses, Messages and count_tokens reach a real engine, and the gateway reads their prompts as it does."""

import pytest

pytestmark = pytest.mark.timeout(1800)

RULES = " ".join(f"Rule {number}: answer briefly." for number in range(10))


@pytest.fixture(scope="module")
def gateway(engines, launch_shared):
    return launch_shared.gateway(*(engine.url for engine in engines))


@pytest.fixture(scope="module")
def model(gateway):
    with gateway.client() as client:
        (card,) = client.models.list()
    return card.id


def counts(response):
    return tuple(int(response.headers[f"x-inferrail-{name}-tokens"]) for name in ("prompt", "cached"))


def test_responses(gateway, model):
    request = {"model": model, "instructions": f"Responses. {RULES}", "input": "Name a colour.", "max_output_tokens": 4}
    with gateway.client() as client:
        *_, last = client.responses.create(**request, stream=True)
        again = client.responses.with_raw_response.create(**request)
    usage = again.parse().usage
    assert last.response.usage.input_tokens == usage.input_tokens
    assert counts(again) == (usage.input_tokens, usage.input_tokens_details.cached_tokens)
    assert usage.input_tokens_details.cached_tokens > 0


def test_messages_and_their_count(gateway, model):
    request = {
        "model": model,
        "system": f"Messages. {RULES}",
        "messages": [{"role": "user", "content": "Name a fruit."}],
    }
    with gateway.anthropic_client() as client:
        counted = client.messages.count_tokens(**request).input_tokens
        with client.messages.stream(**request, max_tokens=4) as stream:
            assert stream.get_final_text()
        again = client.messages.with_raw_response.create(**request, max_tokens=4)
        cached = again.parse().usage.cache_read_input_tokens
    assert counts(again) == (counted, cached)
    assert cached > 0
