"""Records what vLLM's own code makes of seeded chat requests. Needs vLLM, but no model and no GPU.

    python generate.py 150 echo_text.jinja echo_parts.jinja > vllm.jsonl

For a wider check, give it a larger count and any templates, and name its output in INFERRAIL_VLLM_CASES.
"""

import json
import logging
import os
import random
import sys
from pathlib import Path
from types import SimpleNamespace

os.environ["VLLM_LOGGING_STREAM"] = "ext://sys.stderr"

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.renderers import hf
from vllm.renderers.chat_utils import parse_chat_messages
from vllm.renderers.params import merge_kwargs

logging.disable(logging.CRITICAL)
rng = random.Random(1)


def pick(*options: object) -> object:
    return rng.choice(options)


def shuffled(required: dict, **optional: tuple[float, object]) -> dict:
    """An object in random order, with each optional member at its own probability."""
    members = list(required.items()) + [(k, v) for k, (chance, v) in optional.items() if rng.random() < chance]
    rng.shuffle(members)
    return dict(members)


def text() -> str:
    return pick(
        "Hi",
        "Hi",
        " a b \n",
        "",
        'é "q" 🙂',
        "<think>x</think>y",
        "x-anthropic-billing-header: 1\nrest",
        "x-anthropic-billing-header: 2",
    )


def part() -> object:
    if rng.random() < 0.7:
        return shuffled({"type": "text", "text": text()}, cache_control=(0.2, {"type": "ephemeral"}))
    return pick(
        text(),
        {"type": "input_text", "text": text()},
        {"type": "output_text", "text": text()},
        {"type": "refusal", "refusal": text()},
        {"type": "thinking", "thinking": text(), "closed": True},
        {"type": "text", "text": None},
        {"type": "tool_reference", "name": "f"},
        {"type": "poem"},
    )


def content(role: str) -> object:
    if rng.random() < (0.3 if role == "assistant" else 0.01):
        return None
    return pick(text(), text(), [part() for _ in range(rng.randrange(3))])


def tool_call() -> dict:
    arguments = pick(
        '{"b": 1.0, "a": [null, "é"], "b": 2e30}', '{"n": 123456789012345678901234}', "", "null", "[1]", "{"
    )
    if rng.random() < 0.03:
        arguments = pick(None, {"a": 1})
    function = shuffled({"name": "f"}, arguments=(0.98, arguments), note=(0.1, 1))
    return shuffled({"function": function}, id=(0.98, "call00001"), type=(0.98, "function"), index=(0.2, 0))


def tool() -> dict:
    schema = {"type": "object", "properties": {"z": {"type": "string", "description": "Z"}}, "required": ["z"]}
    function = shuffled(
        {"name": "f"},
        description=(0.8, "Finds"),
        parameters=(0.8, schema),
        strict=(0.2, pick(True, None)),
        note=(0.1, 1),
    )
    return shuffled({"function": function}, type=(0.9, "function"), defer_loading=(0.1, False), note=(0.1, 1))


def message(role: str) -> dict:
    optional = {"content": (0.97, content(role)), "name": (0.1, "ann"), "note": (0.1, 1), "task": (0.05, "query")}
    if role == "assistant":
        optional.update(
            tool_calls=(0.5, pick(None, [], [tool_call()], [tool_call()], [tool_call(), tool_call()])),
            reasoning=(0.2, pick("Hm", None)),
            reasoning_content=(0.2, "So"),
            refusal=(0.1, pick("No", None)),
        )
    if role == "tool":
        optional.update(tool_call_id=(0.9, "call00001"))
    if role == "developer":
        optional.update(tools=(0.1, [tool()]))
    return shuffled({"role": role}, **optional)


def request() -> dict:
    roles = pick(
        ["user"],
        ["system", "user"],
        ["developer", "user"],
        ["user", "assistant"],
        ["user", "assistant", "user"],
        ["user", "assistant", "tool"],
        ["system", "user", "developer", "user"],
    )
    kwargs = shuffled(
        {},
        enable_thinking=(0.4, pick(True, False, None)),
        mode=(0.4, pick("auto", "own", None)),
        documents=(0.1, [{"text": "k"}]),
        add_generation_prompt=(0.1, False),
        bos_token=(0.1, "<b>"),
        reasoning_effort=(0.2, "max"),
    )
    body = shuffled(
        {"messages": [message(role) for role in roles]},
        tools=(0.35, pick([], [tool()], [tool(), tool()])),
        tool_choice=(0.06, pick("none", "auto", "required", {"type": "function", "function": {"name": "f"}})),
        chat_template_kwargs=(0.3, kwargs),
        reasoning_effort=(0.2, pick("none", "low", None)),
        documents=(0.1, [{"title": "T", "text": "D"}]),
    )
    if rng.random() < 0.2:
        body.update(continue_final_message=True, add_generation_prompt=rng.random() < 0.1)
    return body


DEFAULTS = {"mode": "server", "enable_thinking": True}
TOKENIZER = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>")
MODEL = SimpleNamespace(
    multimodal_config=None,
    enable_prompt_embeds=False,
    is_multimodal_model=False,
    allowed_local_media_path="",
    allowed_media_domains=None,
)


def prompt(template: str, body: dict) -> str:
    """The steps of vLLM's preprocess_chat and render_messages."""
    parsed = ChatCompletionRequest(**body)
    tools = parsed.tools and [t.model_dump() for t in parsed.tools]
    params = parsed.build_chat_params(template, "auto").with_defaults(
        merge_kwargs(DEFAULTS, {"tools": tools, "tokenize": False})
    )
    conversation, _, _ = parse_chat_messages(
        parsed.messages, MODEL, hf._detect_content_format(template, default="string")
    )
    return hf.safe_apply_chat_template(MODEL, TOKENIZER, conversation, **params.get_apply_chat_template_kwargs())


for i in range(int(sys.argv[1])):
    path = sys.argv[2 + i % len(sys.argv[2:])]
    case = {"template": path, "body": request()}
    try:
        case["text"] = prompt(Path(path).read_text(encoding="utf-8"), json.loads(json.dumps(case["body"])))
    except Exception as e:
        case["error"] = type(e).__name__
    print(json.dumps(case, ensure_ascii=False, separators=(",", ":")))
