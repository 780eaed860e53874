"""The gateway between a real vLLM prefill engine and a real decode engine, which move KV with NIXL over loopback."""

import json
import uuid

import openai
import pytest

from harness.process import wait_for

pytestmark = pytest.mark.timeout(1800)

TOKENS = 8


@pytest.fixture(scope="module")
def gateway(launch_shared, tmp_path_factory, split_engines):
    config = tmp_path_factory.mktemp("split") / "inferrail.yaml"
    replicas = [{"id": role, "role": role, "url": engine.url} for role, engine in split_engines.items()]
    config.write_text(json.dumps({"replicas": replicas, "routing": {"min_split_tokens": 64}}))
    return launch_shared.gateway("--config", config)


@pytest.fixture(scope="module")
def model(gateway):
    return gateway.client().models.list().data[0].id


@pytest.fixture
def prompt():
    return f"Ledger {uuid.uuid4()}. " + " ".join(f"Shelf {n} holds {7 * n} jars." for n in range(10)) + " Shelf 10"


def received(engine):
    page = engine.get("/metrics").splitlines()
    (line,) = (s for s in page if s.startswith("vllm:prompt_tokens_by_source_total") and "external_kv_transfer" in s)
    return float(line.split()[-1])


def await_nothing_pinned(engine):
    wait_for("the blocks to be freed", lambda: engine.metric("vllm:kv_cache_usage_perc") == 0)
    assert engine.metric("vllm:nixl_num_kv_expired_reqs_total") == 0


def test_a_split_completion_is_what_one_engine_generates(gateway, split_engines, model, prompt):
    request = {"model": model, "prompt": prompt, "max_tokens": TOKENS, "temperature": 0}
    before = received(split_engines["decode"])
    response = gateway.client().completions.with_raw_response.create(**request)
    split = response.parse()
    assert response.headers["x-inferrail-prefill-replica"] == "prefill"
    assert received(split_engines["decode"]) - before >= split.usage.prompt_tokens - 1
    assert split.choices[0].text == split_engines["prefill"].client().completions.create(**request).choices[0].text
    await_nothing_pinned(split_engines["prefill"])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_each_api_decodes_from_the_transfer(gateway, split_engines, model, prompt, api, stream):
    messages, before = [{"role": "user", "content": prompt}], received(split_engines["decode"])
    if api == "chat":
        options = {"stream_options": {"include_usage": True}} if stream else {}
        create = gateway.client().chat.completions.create
        fields = {"messages": messages, "max_completion_tokens": TOKENS, "extra_body": {"min_tokens": 4}, **options}
    elif api == "responses":
        create, fields = gateway.client().responses.create, {"input": messages, "max_output_tokens": TOKENS}
    else:
        create, fields = gateway.anthropic_client().messages.create, {"messages": messages, "max_tokens": TOKENS}
    generated = split_engines["decode"].metric("vllm:generation_tokens_total")
    answer = create(model=model, stream=stream, **fields)
    assert list(answer)
    assert split_engines["decode"].metric("vllm:generation_tokens_total") > generated + 1
    assert received(split_engines["decode"]) - before > 100
    await_nothing_pinned(split_engines["prefill"])


def test_a_request_that_only_decode_refuses_leaves_no_block_pinned(gateway, split_engines, model, prompt):
    """The schema refuses it before the code that would free the blocks, so only the gateway's release does."""
    computed = split_engines["prefill"].metric("vllm:prompt_tokens_total")
    with pytest.raises(openai.BadRequestError, match="Stream options"):
        gateway.client().completions.create(model=model, prompt=prompt, stream_options={"include_usage": True})
    assert split_engines["prefill"].metric("vllm:prompt_tokens_total") > computed
    await_nothing_pinned(split_engines["prefill"])
