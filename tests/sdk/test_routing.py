"""What the gateway adds: aliases, request ids, its headers, and a conversation's way back to its cache."""

from itertools import pairwise

import pytest

from harness import ALIAS, HELLO, SIM_MODEL
from harness.conversation import converse


def chat(client, **options):
    return client.chat.completions.with_raw_response.create(
        **{"model": SIM_MODEL, "messages": HELLO, "max_tokens": 2, **options}
    )


def test_an_alias_is_listed_after_its_model(gateway_client):
    assert [card.id for card in gateway_client.models.list()] == [SIM_MODEL, ALIAS]


def test_an_alias_reaches_the_engine_as_the_models_name(gateway_client):
    assert chat(gateway_client, model=ALIAS).parse().model == SIM_MODEL


def test_each_request_gets_an_id_that_the_engine_uses(gateway_client):
    answers = [chat(gateway_client).parse() for _ in range(3)]

    assert len({answer._request_id for answer in answers}) == 3
    assert [answer.id for answer in answers] == [f"chatcmpl-{answer._request_id}" for answer in answers]


def test_the_clients_own_request_id_is_kept(gateway_client):
    response = chat(gateway_client, extra_headers={"x-request-id": "order-17"})

    assert response.headers.get_list("x-request-id") == ["order-17"]
    assert response.parse().id == "chatcmpl-order-17"


@pytest.mark.parametrize("stream", [False, True])
def test_headers_name_the_policy_and_the_replica_that_did_the_work(gateway_client, simulators, stream):
    def prompt_tokens():
        return {f"sim-{n}": simulator.metric("vllm:prompt_tokens_total") for n, simulator in enumerate(simulators)}

    expected = prompt_tokens()
    response = chat(gateway_client, stream=stream)
    response.http_response.read()

    assert response.headers["x-inferrail-policy"] == "fleet_cost"
    expected[response.headers["x-inferrail-replica"]] += int(response.headers["x-inferrail-prompt-tokens"])
    assert prompt_tokens() == expected


def test_a_conversation_returns_to_its_cache_and_the_headers_predict_it(gateway):
    (conversation,) = converse(gateway, ALIAS, label="tokens", conversations=1, turns=8)

    assert [turn.predicted_prompt_tokens for turn in conversation] == [turn.prompt_tokens for turn in conversation]
    for earlier, later in pairwise(conversation):
        assert later.replica == earlier.replica
        assert 0 < later.predicted_cached_tokens <= later.cached_tokens


def test_a_conversation_returns_to_its_cache_without_a_tokenizer(launch, simulators):
    gateway = launch.gateway(*(simulator.url for simulator in simulators), "--tokenizer", "builtin:text")

    (conversation,) = converse(gateway, SIM_MODEL, label="text", conversations=1, turns=8)

    assert {(turn.predicted_prompt_tokens, turn.predicted_cached_tokens) for turn in conversation} == {(None, None)}
    for earlier, later in pairwise(conversation):
        assert later.replica == earlier.replica
        assert later.cached_tokens > 0
