"""Answers requests with the token ids that SGLang's own handlers prepare for its scheduler.

SGLang has no render server, so this stands in for the tokenizer manager and stops each request there. It reads one
{"model": directory, "api": name, "body": request} a line, and writes {"tokens": ids} or {"error": text} for each.
"""

import asyncio
import json
import sys
from functools import cache
from types import SimpleNamespace
from typing import Any, NoReturn

from sglang.srt import runtime_context
from sglang.srt.entrypoints.anthropic.protocol import AnthropicMessagesRequest
from sglang.srt.entrypoints.anthropic.serving import AnthropicServing
from sglang.srt.entrypoints.openai.protocol import ChatCompletionRequest, CompletionRequest, ResponsesRequest
from sglang.srt.entrypoints.openai.serving_chat import OpenAIServingChat
from sglang.srt.entrypoints.openai.serving_completions import OpenAIServingCompletion
from sglang.srt.entrypoints.openai.serving_responses import OpenAIServingResponses
from transformers import AutoConfig, AutoTokenizer


class Prepared(BaseException):
    """Carries a prepared request out past the handlers' own except clauses."""


class Manager:
    """What the handlers ask of the tokenizer manager."""

    def __init__(self, model: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.model_config = SimpleNamespace(
            hf_config=AutoConfig.from_pretrained(model),
            is_multimodal=False,
            context_len=32768,
            vocab_size=len(self.tokenizer),
            get_default_sampling_params=dict,
        )
        # A model that thinks is served with a reasoning parser.
        self.flags = {"reasoning_parser": "qwen3"} if "enable_thinking" in self.tokenizer.chat_template else {}
        self.server_args = self.processor = self.mm_processor = self.lora_registry = None
        self.request_logger = SimpleNamespace(log_requests=False)
        self.served_model_name, self.num_reserved_tokens = "m", 0

    def config_value(self, name: str) -> str | None:
        return self.flags.get(name)

    def create_abort_task(self, _request: object) -> None:
        pass

    def generate_request(self, request: object, *_args: object, **_kwargs: object) -> NoReturn:
        raise Prepared(request)


@cache
def handlers(model: str) -> tuple[Manager, dict[str, Any]]:
    # The real tokenizer manager imports the GPU kernels, and the template manager imports it for its name alone.
    sys.modules["sglang.srt.managers.tokenizer_manager"] = SimpleNamespace(TokenizerManager=Manager)
    from sglang.srt.parser.template_manager import TemplateManager

    manager, templates = Manager(model), TemplateManager()
    templates.initialize_templates(manager, "m")
    chat = OpenAIServingChat(manager, templates)
    return manager, {
        "chat": (ChatCompletionRequest, chat.handle_request),
        "completions": (CompletionRequest, OpenAIServingCompletion(manager, templates).handle_request),
        "messages": (AnthropicMessagesRequest, AnthropicServing(chat).handle_messages),
        "responses": (ResponsesRequest, OpenAIServingResponses(manager, templates).create_responses),
    }


async def answer(model: str, api: str, body: dict[str, Any]) -> dict[str, object]:
    manager, by_api = handlers(model)
    schema, handle = by_api[api]
    try:
        request = schema(**body)
    except ValueError as refusal:
        return {"error": str(refusal)}
    try:
        refusal = await handle(request, SimpleNamespace(headers={}, state=SimpleNamespace()))
    except Prepared as prepared:
        (request,) = prepared.args
        ids = request.input_ids if request.input_ids is not None else manager.tokenizer(request.text)["input_ids"]
        ids = ids[0] if ids and isinstance(ids[0], list) else ids
        return {"tokens": ids, "text": manager.tokenizer.decode(ids)}
    except KeyError as fault:  # a keyword given twice, which the server would answer with a 500
        return {"error": repr(fault)}
    return {"error": refusal.body.decode()}


async def main() -> None:
    out, sys.stdout = sys.stdout, sys.stderr
    with runtime_context.get_context().override_server_args():
        for line in sys.stdin:
            print(json.dumps(await answer(**json.loads(line))), file=out, flush=True)


if __name__ == "__main__":
    asyncio.run(main())
