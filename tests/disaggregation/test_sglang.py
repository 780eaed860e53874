"""SGLang's request classes read the body of both legs, and its own normalization gives each prompt its room."""

import threading

import pytest
from engine_code import load
from recorders import MESSAGES, PREFILL_RANKS, PROMPT, Pair, Recorder

from harness.process import PATIENCE_SECS

CLASSES = {
    "/v1/chat/completions": ("openai", "ChatCompletionRequest"),
    "/v1/completions": ("openai", "CompletionRequest"),
    "/v1/responses": ("openai", "ResponsesRequest"),
    "/v1/messages": ("anthropic", "AnthropicMessagesRequest"),
}
METRICS = "".join(
    f'sglang:{name}{{dp_rank="{rank}",tp_rank="0"}} 0\n'
    for name in ("num_running_reqs", "num_queue_reqs", "token_usage")
    for rank in range(PREFILL_RANKS)
)


@pytest.fixture(scope="module")
def pair(launch_shared, tmp_path_factory):
    pair = Pair(launch_shared, tmp_path_factory.mktemp("sglang"), Recorder("sglang", METRICS), Recorder("sglang"))
    both = threading.Barrier(2)

    def meet(_):
        both.wait(PATIENCE_SECS)  # as the engines do, so legs that were sent in turn would fail
        return 200, {}

    pair.prefill.answer = pair.decode.answer = meet
    process = pair.gateway.process
    process.wait_for_line(process.stderr, "each data-parallel rank")
    return pair


def prompts_of(request):
    """Builds the scheduler's input as SGLang's routes do, and returns it prompt by prompt."""
    prompt = getattr(request, "prompt", PROMPT)
    is_text = isinstance(prompt, str) or isinstance(prompt[0], str)
    batch = load("sglang.srt.managers.io_struct").GenerateReqInput(
        **{"text" if is_text else "input_ids": prompt}, **request.pd_routing_kwargs()
    )
    batch.normalize_batch_and_arguments()
    return [batch] if batch.is_single else [batch[i] for i in range(batch.batch_size)]


@pytest.mark.parametrize(
    ("path", "fields", "prompts"),
    [
        ("/v1/chat/completions", {"messages": MESSAGES, "stream": True, "stream_options": {"include_usage": True}}, 1),
        ("/v1/completions", {"prompt": PROMPT}, 1),
        ("/v1/completions", {"prompt": [PROMPT]}, 1),
        ("/v1/completions", {"prompt": [1, 2, 3]}, 1),
        ("/v1/completions", {"prompt": [PROMPT, "Another", "A third", "A fourth"]}, 4),
        ("/v1/completions", {"prompt": [[1, 2], [3]]}, 2),
        ("/v1/responses", {"input": PROMPT}, 1),
        ("/v1/messages", {"messages": MESSAGES, "max_tokens": 50}, 1),
    ],
)
def test_each_prompt_gets_a_new_room_on_the_chosen_rank(pair, path, fields, prompts):
    package, name = CLASSES[path]
    body, rooms = {"model": "m", **fields}, set()
    for _ in range(4):
        assert pair.post(path, body) == 200
        prefill, decode = pair.prefill.next_visit(), pair.decode.next_visit()
        assert prefill.body == decode.body
        assert {key: value for key, value in decode.body.items() if not key.startswith("bootstrap_")} == body

        request = getattr(load(f"sglang.srt.entrypoints.{package}.protocol"), name).model_validate(decode.body)
        for prompt in prompts_of(request):
            assert (prompt.bootstrap_host, prompt.bootstrap_port) == ("127.0.0.1", 8998)
            assert 0 < prompt.bootstrap_room < 2**63
            assert prompt.bootstrap_room % PREFILL_RANKS == int(prefill.headers["X-Data-Parallel-Rank"])
            rooms.add(prompt.bootstrap_room)
    assert len(rooms) == 4 * prompts
