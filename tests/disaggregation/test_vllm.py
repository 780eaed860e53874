"""vLLM's request classes read both legs, and its NIXL scheduler makes and takes the transfer object."""

import asyncio
from types import SimpleNamespace
from unittest import mock

import pytest
from engine_code import load
from pydantic import ValidationError
from recorders import MESSAGES, PROMPT, Pair, Recorder

CLASSES = {
    "/v1/chat/completions": ("openai.chat_completion", "ChatCompletionRequest"),
    "/v1/completions": ("openai.completion", "CompletionRequest"),
    "/v1/responses": ("openai.responses", "ResponsesRequest"),
    "/v1/messages": ("anthropic", "AnthropicMessagesRequest"),
}
STREAMED = {"stream": True, "stream_options": {"include_usage": True}, "min_tokens": 20}
THINKING = {"type": "enabled", "budget_tokens": 1024}
# Each has fields that vLLM would refuse in a whole answer of one token, or that would have it generate more.
REQUESTS = [
    ("/v1/chat/completions", {"messages": MESSAGES}),
    ("/v1/chat/completions", {"messages": MESSAGES, "max_completion_tokens": 50, **STREAMED}),
    ("/v1/completions", {"prompt": PROMPT, "max_tokens": 50, **STREAMED}),
    ("/v1/responses", {"input": PROMPT, "max_output_tokens": 50, "stream": True}),
    ("/v1/responses", {"input": PROMPT, "background": True}),
    ("/v1/messages", {"messages": MESSAGES, "max_tokens": 2000, "thinking": THINKING, "stream": True}),
]


def read(path, body):
    package, name = CLASSES[path]
    request = getattr(load(f"vllm.entrypoints.{package}.protocol"), name).model_validate(body)
    assert not request.model_extra, "vLLM would ignore these"
    assert request.model_fields_set >= set(body)
    return request


def connector():
    """The scheduler's side of NixlConnector, without its constructor, which needs a whole engine."""
    scheduler = load("vllm.distributed.kv_transfer.kv_connector.v1.nixl.pull_scheduler")
    scheduler.kv_lease_extension = lambda secs: secs
    state = mock.MagicMock(
        engine_id="p0", side_channel_host="127.0.0.1", side_channel_port=5600, transfer_tp_size=1,
        is_bidirectional_kv_xfer_enabled=False, use_host_buffer=False, _TRANSFER_MODE="pull", _kv_lease_duration=30,
        _registration_generation=2**63 - 1, _reqs_need_recv={}, _reqs_need_send={},
        vllm_config=SimpleNamespace(
            parallel_config=SimpleNamespace(decode_context_parallel_size=1, pipeline_parallel_size=1)
        ),
        get_exchange_clipped_blocks=lambda blocks: blocks,
    )  # fmt: skip
    return scheduler.NixlPullConnectorScheduler, state


def finish_prefill(params):
    """Returns whether the blocks stay pinned, and the object that the engine answers with."""
    scheduler, state = connector()
    with mock.patch("vllm.v1.request.RequestStatus", SimpleNamespace(FINISHED_LENGTH_CAPPED=1, FINISHED_STOPPED=2)):
        request = mock.Mock(kv_transfer_params=params, request_id="cmpl-1", status=1, num_computed_tokens=40)
        return scheduler.request_finished(state, request, [[7, 8, 9]])


@pytest.fixture(scope="module")
def running_pair(launch_shared, tmp_path_factory):
    return Pair(launch_shared, tmp_path_factory.mktemp("vllm"), Recorder("vllm"), Recorder("vllm"))


@pytest.fixture
def pair(running_pair):
    pair = running_pair
    pair.offered, pair.decode.answer = [], lambda _: (200, {})

    def prefill(visit):
        pair.offered.append(finish_prefill(visit.body["kv_transfer_params"])[1])
        return 200, {"kv_transfer_params": pair.offered[-1]}

    connector()  # so that no two threads import it at once
    pair.prefill.answer = prefill
    return pair


@pytest.mark.parametrize(("path", "fields"), REQUESTS)
def test_both_legs(pair, path, fields):
    body = {"model": "m", **fields}
    assert pair.post(path, body) == 200
    first, second = pair.prefill.next_visit(), pair.decode.next_visit()
    assert first.path == second.path == path

    prefill = read(path, first.body)
    assert not prefill.stream
    assert finish_prefill(prefill.kv_transfer_params)[0]
    if path == "/v1/messages":
        assert prefill.max_tokens == 1
    elif path == "/v1/responses":
        assert (prefill.to_sampling_params(1000).max_tokens, prefill.store, prefill.background) == (1, False, False)
    else:
        assert (getattr(prefill, "max_completion_tokens", None) or prefill.max_tokens) == 1
        assert prefill.to_sampling_params(1, {}).extra_args["kv_transfer_params"]["do_remote_decode"]

    assert second.body == {**body, "kv_transfer_params": pair.offered[0]}
    scheduler, state = connector()
    request = mock.Mock(kv_transfer_params=read(path, second.body).kv_transfer_params, request_id="cmpl-2")
    scheduler.update_state_after_alloc(state, request, mock.MagicMock(), 40)
    assert "cmpl-2" in state._reqs_need_recv, "vLLM would not pull"


@pytest.mark.parametrize(("path", "fields"), [REQUESTS[1], REQUESTS[2], REQUESTS[4], REQUESTS[5]])
def test_the_classes_refuse_a_prefill_leg_that_is_only_shortened(path, fields):
    refusals = (ValidationError, load("vllm.exceptions").VLLMValidationError)
    shortened = {"store": False} if path == "/v1/responses" else {"max_tokens": 1}
    with pytest.raises(refusals, match=r"[Ss]tream|background|budget_tokens"):
        read(path, {"model": "m", **fields, "stream": False, **shortened})


def test_a_release_reaches_the_code_that_frees_the_blocks(pair):
    pair.decode.answer = lambda _: (401, {})
    assert pair.post("/v1/completions", {"model": "m", "prompt": PROMPT}) == 401
    _, release = pair.decode.next_visit(), pair.decode.next_visit()
    request = read(release.path, release.body)
    assert request.model != "m"

    serving = load("vllm.entrypoints.generate.base.serving")
    state = mock.Mock(has_kv_connector=True, engine_client=mock.AsyncMock())
    unknown_model = mock.AsyncMock(return_value=serving.ErrorResponse.model_construct())
    asyncio.run(serving.GenerateBaseServing._with_kv_transfer_rejection_cleanup(state, unknown_model(), request, None))
    assert state.engine_client.notify_kv_transfer_request_rejected.await_args.args[1] == pair.offered[0]
