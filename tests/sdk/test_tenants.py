"""Keys and limits, as the SDKs meet them."""

import contextlib
import hashlib
import json
import subprocess

import anthropic
import openai
import pytest

from harness import HELLO, SIM_MODEL

LIMITS = {
    "plain": {},
    "other": {"models": ["another-model"]},
    "paced": {"requests_per_minute": 60, "burst_requests": 1},
    "spent": {"requests_per_minute": 1},
    "small": {"tokens_per_minute": 100},
}


@pytest.fixture(scope="module")
def keys(binary):
    printed = {name: subprocess.check_output([binary, "keygen"], text=True).split() for name in LIMITS}
    assert all(hashlib.sha256(key.encode()).hexdigest() == digest for _, key, _, digest in printed.values())
    return {name: words[1] for name, words in printed.items()}


@pytest.fixture(scope="module")
def keyed(launch_shared, simulators, keys, tmp_path_factory):
    tenants = [
        {"name": name, "keys_sha256": [hashlib.sha256(keys[name].encode()).hexdigest()], **limits}
        for name, limits in LIMITS.items()
    ]
    path = tmp_path_factory.mktemp("config") / "inferrail.yaml"
    path.write_text(json.dumps({"tenants": tenants}))
    return launch_shared.gateway("--config", path, *(simulator.url for simulator in simulators))


def chat(gateway, key, retries=0, max_tokens=2):
    with gateway.client() as client:
        completions = client.with_options(api_key=key, max_retries=retries).chat.completions
        return completions.with_raw_response.create(model=SIM_MODEL, messages=HELLO, max_tokens=max_tokens)


def message(gateway, key):
    with gateway.anthropic_client() as client:
        return client.with_options(api_key=key).messages.create(model=SIM_MODEL, messages=HELLO, max_tokens=2)


def test_each_sdk_sends_its_key_in_its_own_header(keyed, keys):
    assert chat(keyed, keys["plain"]).parse().usage.completion_tokens == 2
    assert message(keyed, keys["plain"]).usage.output_tokens == 2


@pytest.mark.parametrize(("sdk", "ask"), [(openai, chat), (anthropic, message)])
def test_refusals_are_the_sdks_own_exceptions(keyed, keys, sdk, ask):
    with pytest.raises(sdk.AuthenticationError, match="API key"):
        ask(keyed, "sk-wrong")
    with pytest.raises(sdk.PermissionDeniedError, match="another-model"):
        ask(keyed, keys["other"])
    with contextlib.suppress(sdk.RateLimitError):  # the other SDK's turn may have spent it
        ask(keyed, keys["spent"])
    with pytest.raises(sdk.RateLimitError, match="requests_per_minute"):
        ask(keyed, keys["spent"])


def test_the_sdk_backs_off_by_itself(keyed, keys):
    # Its own first pause is under half a second, so one retry is enough only if it waits as it is told.
    answers = [chat(keyed, keys["paced"], retries=1) for _ in range(3)]

    assert sum(answer.retries_taken for answer in answers) > 0
    assert answers[0].headers["x-ratelimit-limit-requests"] == "60"


def test_a_request_over_the_whole_limit_is_not_retried(keyed, keys):
    with pytest.raises(openai.APIStatusError, match="never be served") as raised:
        chat(keyed, keys["small"], retries=2, max_tokens=200)

    assert raised.value.request.headers["x-stainless-retry-count"] == "0"


def test_a_stored_response_is_its_tenants(keyed, keys):
    with keyed.client() as client:
        own, other = (client.with_options(api_key=keys[name]).responses for name in ("plain", "small"))
        made = own.create(model=SIM_MODEL, input="Hello", max_output_tokens=16)

        assert own.retrieve(made.id).output_text == made.output_text
        with pytest.raises(openai.NotFoundError):
            other.retrieve(made.id)
