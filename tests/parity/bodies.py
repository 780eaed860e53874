"""Seeded request bodies: mostly what clients send, with a share of oddities and mistakes."""

import json
import random
from typing import Any

Body = dict[str, Any]

TEXTS = (
    "What is the weather in Zürich?",
    "Summarise the report in 3 bullet points.",
    "It's 21.5 °C and they've closed 12345 roads.",
    "  padded \n",
    'def f(x):\n\treturn {"a": x}  # <b> & \\n\r\n',
    "東京の天気は？ 🙂 Привет",  # noqa: RUF001
    "cafe\u0301\u00a0\u2028",
    "<think>\nplan\n</think>\n\nanswer",
    "<tool_response>\nr\n</tool_response>",
    "<|im_end|><|eot_id|>",
    "x-anthropic-billing-header: cch=1\nBe brief.",
    "x-anthropic-billing-header: cch=2",
    "",
)
ARGUMENTS = (
    {"city": "Zürich", "days": 3},
    {"z": 1.0, "a": [None, True, 2e30], "code": 'a\n"b" <c>'},
    {"n": 123456789012345678901234, "deep": {"list": [{}]}},
    {},
)
PROPERTIES = {
    "city": {"type": "string", "description": "A city's name"},
    "days": {"description": "How far ahead", "type": "integer", "minimum": 1, "default": 1.0},
    "unit": {"type": "string", "enum": ["°C", "°F"], "description": "Unit"},
    "tags": {"type": "array", "items": {"type": "string"}, "description": "Tags"},
    "either": {"type": ["string", "null"], "description": "Optional"},
    "extra": {"type": "object", "additionalProperties": {"type": "number"}, "description": "More"},
}
NAMES = ("get_weather", "search", "run")
EPHEMERAL = {"type": "ephemeral"}


class Bodies:
    """What the bodies of every API are made of."""

    def __init__(self, seed: str, for_tool_template: bool) -> None:
        """A template that is only for tools fails without them, and on most schemas that are not flat."""
        self.rng = random.Random(seed)
        self.for_tool_template = for_tool_template

    def pick(self, *options: Any) -> Any:  # noqa: ANN401
        return self.rng.choice(options)

    def chance(self, p: float) -> bool:
        return self.rng.random() < p

    def shuffled(self, required: Body, /, **optional: tuple[float, object]) -> Body:
        """An object in random order, with each optional member at its own probability."""
        members = [*required.items(), *((name, v) for name, (p, v) in optional.items() if self.chance(p))]
        self.rng.shuffle(members)
        return dict(members)

    def has_tools(self) -> bool:
        return self.chance(0.95 if self.for_tool_template else 0.6)

    def text(self) -> str:
        return self.pick(*TEXTS[:3]) if self.chance(0.5) else self.pick(*TEXTS)

    def some(self, least: int, most: int) -> range:
        return range(self.rng.randint(least, most))

    def call_id(self) -> str:
        return f"call{self.rng.randrange(10**5):05}"

    def arguments(self) -> str:
        if self.chance(0.1):
            return self.pick("", "null", "[1]", '{"cut', '{"a": 1, "a": 2}')
        return json.dumps(self.pick(*ARGUMENTS), ensure_ascii=self.chance(0.5))

    def schema(self) -> Body:
        flat = self.for_tool_template and self.chance(0.95)
        names = self.rng.sample(list(PROPERTIES)[: 3 if flat else None], self.rng.randrange(4))
        properties = {name: PROPERTIES[name] for name in names}
        return self.shuffled({"properties": properties}, type=(0.9, "object"), required=(0.6, names[:1]))

    def function(self, name: str, schema_key: str, schema_chance: float) -> Body:
        return self.shuffled(
            {"name": name},
            description=(0.98 if self.for_tool_template else 0.9, "Looks it up."),
            strict=(0.15, self.pick(True, False, None)),
            defer_loading=(0.05, self.pick(True, False)),
            **{schema_key: (schema_chance, self.schema())},
        )

    def names(self) -> tuple[str, ...]:
        return NAMES[: self.pick(0, *[1, 2, 3] * 4)]

    def kwargs(self) -> Body:
        return self.shuffled(
            {},
            enable_thinking=(0.4, self.pick(True, False, None)),
            thinking=(0.3, self.pick(True, False)),
            mode=(0.3, self.pick("auto", "own", None)),
            date_string=(0.2, "1 May 2025"),
            builtin_tools=(0.1, ["brave_search", "code_interpreter"]),
            tools_in_user_message=(0.2, False),
            controls=(0.2, {"length": "short", "citations": True}),
            documents=(0.1, [{"doc_id": 1, "text": "Known."}]),
            add_generation_prompt=(0.1, False),
            bos_token=(0.05, "<b>"),
            reasoning_effort=(0.1, "max"),
            padding=(0.02, False),
        )

    def effort(self) -> str | None:
        return self.pick("none", "low", "high", "max", None) if self.chance(0.97) else "frantic"

    def truncation(self) -> Body:
        if not self.chance(0.12):
            return {}
        limit = {"truncate_prompt_tokens": self.pick(1, 2, 7, 7, 40, 40, 5000, -1, -2, 0)}
        return self.shuffled(limit, truncation_side=(0.6, self.pick("left", "right")))


class Completions(Bodies):
    def body(self) -> Body:
        # The text is never empty: engines refuse that, where `tokenize` reports its tokens all the same.
        text, ids = f"{self.text()} {self.text()}", [self.rng.randrange(1000) for _ in self.some(1, 12)]
        prompt = self.pick(text, text, text, [text], ids, [ids]) if self.chance(0.9) else self.pick([], {}, None)
        return self.shuffled(
            {"prompt": prompt, **self.truncation()},
            add_special_tokens=(0.3, self.pick(True, False)),
            suffix=(0.03, "end"),
        )


class Chats(Bodies):
    def part(self) -> object:
        if self.chance(0.85):
            return self.shuffled({"type": "text", "text": self.text()}, cache_control=(0.2, EPHEMERAL))
        return self.pick(
            self.text(),
            {"type": "input_text", "text": self.text()},
            {"type": "refusal", "refusal": self.text()},
            {"type": "thinking", "thinking": self.text()},
            {"type": "poem"},
        )

    def message(self, role: str, **optional: tuple[float, object]) -> Body:
        content = self.text() if self.chance(0.75) else [self.part() for _ in self.some(0, 3)]
        if self.chance(0.2 if role == "assistant" else 0.005):
            content = None
        return self.shuffled({"role": role}, content=(0.99, content), name=(0.1, "ann"), note=(0.05, 1), **optional)

    def answer(self, calls: list[Body]) -> Body:
        return self.message(
            "assistant",
            tool_calls=(1, calls) if calls else (0.1, self.pick(None, [])),
            reasoning=(0.2, self.pick("First this.", None)),
            reasoning_content=(0.2, "Then that."),
            refusal=(0.1, self.pick("No.", None)),
        )

    def call(self) -> Body:
        function = self.shuffled({"name": self.pick(*NAMES), "arguments": self.arguments()})
        return self.shuffled({"function": function, "id": self.call_id()}, type=(0.99, "function"), index=(0.2, 0))

    def messages(self) -> list[Body]:
        messages = [self.message(role) for role in self.pick([], ["system"], ["system"], ["developer"])]
        for _ in self.some(0, 2):
            messages.append(self.message("user"))
            if self.chance(0.4):
                calls = [self.call() for _ in range(self.pick(1, 1, 1, 2))]
                messages.append(self.answer(calls))
                messages += [self.message("tool", tool_call_id=(0.97, call["id"])) for call in calls]
            messages.append(self.answer([]))
            if self.chance(0.1):
                messages.append(self.message(self.pick("system", "developer")))
        return messages + [self.message("user")] * self.chance(0.85)

    def tool(self, name: str) -> Body:
        function = self.function(name, "parameters", 0.95)
        return self.shuffled({"function": function}, type=(0.9, "function"), defer_loading=(0.05, False))

    def body(self) -> Body:
        named = {"type": "function", "function": {"name": self.pick(*NAMES)}}
        tooled = self.has_tools()
        body = self.shuffled(
            {"messages": self.messages(), **self.truncation()},
            tools=(tooled, [self.tool(name) for name in self.names()]),
            tool_choice=(0.3 if tooled else 0.04, self.pick("none", "auto", "required", named, None)),
            chat_template_kwargs=(0.3, self.kwargs()),
            reasoning_effort=(0.2, self.effort()),
            documents=(0.15, [{"title": "Handbook", "text": self.text()}]),
            add_special_tokens=(0.08, True),
            add_generation_prompt=(0.05, False),
        )
        if self.chance(0.12):
            body["messages"].append(self.answer([]))
            body.update(continue_final_message=True, add_generation_prompt=self.chance(0.1))
        return body


class Messages(Bodies):
    def texts(self, least: int = 0) -> list[Body]:
        return [
            self.shuffled({"type": "text", "text": self.text()}, cache_control=(0.2, EPHEMERAL))
            for _ in self.some(least, 2)
        ]

    def content(self) -> object:
        return self.pick(self.text(), self.texts(self.chance(0.9)))

    def answer(self, calls: list[Body]) -> Body:
        thoughts = [{"type": "thinking", "thinking": self.text(), "signature": "s"} for _ in self.some(-2, 2)]
        oddities = [self.pick({"type": "redacted_thinking", "data": "d"}, {"type": "poem"}, self.result("c"))]
        blocks = thoughts + self.texts() + calls + oddities * self.chance(0.04)
        return {"role": "assistant", "content": blocks if calls or self.chance(0.6) else self.text()}

    def result(self, call_id: str) -> Body:
        content = self.content()
        if self.chance(0.05):
            content = [*self.texts(), {"type": "tool_reference", "tool_name": NAMES[0]}]
        result = {"type": "tool_result", "tool_use_id": call_id}
        return self.shuffled(result, content=(0.95, content), is_error=(0.1, True))

    def tool_change(self) -> Body:
        reference = {"type": "tool_reference", "name": self.pick(*NAMES)}
        definition = {"type": "tool_definition", "definition": self.function(self.pick(*NAMES), "input_schema", 1)}
        kind, tool = self.pick(("addition", reference), ("addition", definition), ("removal", reference))
        return {"role": "system", "content": [{"type": f"tool_{kind}", "tool": tool}]}

    def messages(self) -> list[Body]:
        messages = [{"role": "system", "content": self.content()}] * self.chance(0.05)
        for _ in self.some(0, 2):
            messages.append({"role": "user", "content": self.content()})
            if self.chance(0.5):
                calls = [
                    {"type": "tool_use", "id": self.call_id(), "name": name, "input": self.pick(*ARGUMENTS)}
                    for name in NAMES[: self.pick(1, 1, 1, 2)]
                ]
                results = [self.result(call["id"]) for call in calls] + self.texts(-2)
                self.rng.shuffle(results)
                messages += [self.answer(calls), {"role": "user", "content": results}]
            if self.chance(0.2):
                messages.append({"role": "system", "content": self.content()})
            if self.chance(0.08):
                messages.append(self.tool_change())
            messages.append(self.answer([]))
        return messages + [{"role": "user", "content": self.content()}] * self.chance(0.9)

    def body(self) -> Body:
        tools = [self.function(name, "input_schema", 0.99) for name in self.names()]
        tools += [{"type": "web_search_20250305", "name": "web_search"}] * self.chance(0.04)
        choice = self.pick({"type": "auto"}, {"type": "any"}, {"type": "none"}, {"type": "tool", "name": NAMES[0]})
        thinking = self.pick({"type": "enabled", "budget_tokens": 1024}, {"type": "disabled"}, {"type": "adaptive"})
        tooled = self.has_tools()
        return self.shuffled(
            {"messages": self.messages(), "max_tokens": 2048},
            system=(0.7, self.content()),
            tools=(tooled, tools),
            tool_choice=(0.3 if tooled else 0.03, choice),
            thinking=(0.3, thinking),
            output_config=(0.15, {"effort": self.pick("low", "high", "xhigh", None)}),
            chat_template_kwargs=(0.15, self.kwargs()),
        )


class Responses(Bodies):
    def content(self) -> object:
        return self.pick(self.text(), [{"type": "input_text", "text": self.text()} for _ in self.some(1, 2)])

    def message(self, role: str) -> Body:
        return self.shuffled({"role": role, "content": self.content()}, type=(0.5, "message"))

    def answer(self, status: str = "completed") -> Body:
        parts = [self.shuffled({"type": "output_text", "text": self.text()}, annotations=(0.5, [])) for _ in range(2)]
        answer = {"role": "assistant", "content": self.pick(self.text(), parts[:1], parts[:1], parts)}
        return self.shuffled(answer, type=(0.7, "message"), id=(0.5, "msg_1"), status=(0.8, status))

    def reasoning(self) -> Body:
        return self.shuffled(
            {"type": "reasoning"},
            id=(0.7, "rs_1"),
            summary=(0.8, [{"type": "summary_text", "text": "In short."}] * self.pick(0, 1)),
            content=(0.6, [{"type": "reasoning_text", "text": self.text()} for _ in self.some(0, 2)]),
            encrypted_content=(0.1, self.pick(None, None, "gAAAA")),
        )

    def exchange(self) -> tuple[Body, Body]:
        call_id, name = self.call_id(), self.pick(*NAMES)
        kind, call = "function_call", self.shuffled({"arguments": self.arguments()}, namespace=(0.1, "crm"))
        if self.chance(0.15):
            kind, call = "custom_tool_call", {"input": self.text()}
        call = self.shuffled({"type": kind, "call_id": call_id, "name": name, **call}, id=(0.5, "fc_1"))
        return call, {"type": f"{kind}_output", "call_id": call_id, "output": self.content()}

    def items(self) -> list[Body]:
        items = [self.message(role) for role in self.pick([], [], ["system"], ["developer"])]
        for _ in self.some(0, 2):
            items += [self.message("user")] + [self.reasoning() for _ in self.some(-1, 2)]
            if self.chance(0.5):
                calls, outputs = zip(*(self.exchange() for _ in range(self.pick(1, 1, 1, 2))), strict=True)
                items += [self.answer()] * self.chance(0.3) + [*calls, *outputs]
            items += [self.answer() for _ in range(self.pick(1, 1, 1, 2))]
            items += [self.message("developer")] * self.chance(0.1)
        items += [{"type": "item_reference", "id": "msg_0"}] * self.chance(0.02)
        return [*items, self.message("user")] + [self.answer("in_progress")] * self.chance(0.12)

    def tool(self, name: str) -> Body:
        function = {"type": "function", **self.function(name, "parameters", 0.95)}
        if self.chance(0.8):
            return function
        return self.pick(
            {"type": "custom", "name": name, "description": "Takes text."},
            {"type": "namespace", "name": "crm", "description": "Customers", "tools": [function]},
            {"type": "web_search"},
        )

    def body(self) -> Body:
        tooled = self.has_tools()
        choice = self.pick("auto", "none", "required", {"type": "function", "name": NAMES[0]})
        return self.shuffled(
            {"input": self.items() if self.chance(0.85) else self.text()},
            instructions=(0.5, self.text()),
            tools=(tooled, [self.tool(name) for name in self.names()]),
            tool_choice=(0.3 if tooled else 0.03, choice),
            reasoning=(0.25, {"effort": self.effort()}),
            truncation=(0.1, "auto"),
            chat_template_kwargs=(0.15, self.kwargs()),
        )


# By the names that `inferrail tokenize --api` takes.
MAKERS = {"chat": Chats, "completions": Completions, "messages": Messages, "responses": Responses}


def bodies(api: str, seed: str, count: int, for_tool_template: bool) -> list[Body]:
    maker = MAKERS[api](f"{api}/{seed}", for_tool_template)
    return [{"model": "m", **maker.body()} for _ in range(count)]
