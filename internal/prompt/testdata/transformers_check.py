"""Holds the tokenizer to transformers 5.17.0.

transformers_check.py fixtures                      trains the small models in models/ and records their ids
transformers_check.py compare BINARY MODEL [JINJA]  compares `inferrail tokenize` with transformers on a model
"""

# ruff: noqa: RUF001 (the test texts hold look-alike characters on purpose)

import gzip
import json
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerBase

PROSE = """The router reads each request, counts its tokens and sends it where the most of them are cached.
It's quick: we've seen 1234 or 56789 prompts, and they'll all share one long system text.

    def route(prompt):\treturn min(replicas, key=cost)  # café, naïve, Größe, привет мир, 你好，世界。한국어 🙂
"""
ATOMS = [
    *PROSE.split(" "),
    *"    \n\n\r\t\v\x00\x1c\x85\xa0\u2028\u3000\u200b\ufeff'''.,/<|>-_09²Ⅷ٣aZſǅʰ",
    *"\u0301\u0323\u0338\u0344\u034f\u0958\u0b47\u0b3e\u1100\u1161\u11a8\uac00\u212b\u2000\u07fd\u1c89\U00010041",
    *["'s", "'LL", "'ve", "'Re", "'ſ", "\r\n", "  ", " \n ", "\u0301" * 35, "ab" * 40, " " * 60, "1" * 7],
    *["<|im_start|>", "<|im_end|>", "<|im_", "<|endoftext|>", "<|eot_id|>", "<think>", "<think>>", "[x]", "in to"],
]
TEMPLATE = (
    "{{ bos_token or '' }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def text(rng: random.Random, atoms: int) -> str:
    """Strings together awkward pieces, and now and then any code point at all."""

    def atom() -> str:
        if rng.random() < 0.1:
            point = rng.randrange(rng.choice([0x400, 0x3100, 0x20000]))
            return "?" if 0xD800 <= point < 0xE000 else chr(point)
        return rng.choice(ATOMS)

    return "".join(atom() for _ in range(rng.randint(1, atoms)))


def chat(rng: random.Random) -> dict[str, Any]:
    """Makes a chat that an engine hands to its template unchanged, but for the tool calls' arguments."""
    body: dict[str, Any] = {"messages": [{"role": "system", "content": text(rng, 2000)}] if rng.random() < 0.5 else []}
    if rng.random() < 0.5:
        schema = {"type": "object", "properties": {"q": {"type": "string", "description": text(rng, 9)}}}
        function = {"name": "find", "description": text(rng, 9), "parameters": schema}
        body["tools"] = [{"type": "function", "function": function}]
    for _ in range(rng.randrange(3)):
        body["messages"].append({"role": "user", "content": text(rng, 40)})
        if "tools" in body:
            call = {"name": "find", "arguments": json.dumps({"q": text(rng, 9)})}
            calls = [{"id": "c", "type": "function", "function": call}]
            body["messages"].append({"role": "assistant", "content": "", "tool_calls": calls})
            body["messages"].append({"role": "tool", "content": text(rng, 20), "tool_call_id": "c"})
        body["messages"].append({"role": "assistant", "content": text(rng, 40)})
    body["messages"].append({"role": "user", "content": text(rng, 40)})
    return body


def expected(tokenizer: PreTrainedTokenizerBase, body: dict[str, Any], template: str | None) -> list[int]:
    if "prompt" in body:
        return tokenizer(body["prompt"])["input_ids"]
    messages = json.loads(json.dumps(body["messages"]))
    for call in (call for message in messages for call in message.get("tool_calls", [])):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return tokenizer.apply_chat_template(
        messages, tools=body.get("tools"), chat_template=template, add_generation_prompt=True, return_dict=False
    )


def compare(binary: str, model: str, jinja: str | None = None) -> None:
    rng, tokenizer = random.Random(2), AutoTokenizer.from_pretrained(model)
    bodies = [{"prompt": text(rng, 12)} for _ in range(10_000)] + [{"prompt": text(rng, 3000)} for _ in range(30)]
    bodies += [chat(rng) for _ in range(200)] if jinja or tokenizer.chat_template else []
    command = [binary, "tokenize", "--tokenizer", model, *(["--chat-template", jinja] if jinja else [])]
    lines = "".join(json.dumps(body) + "\n" for body in bodies).encode()
    answers = subprocess.run(command, input=lines, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    template = Path(jinja).read_text() if jinja else None
    wrong = [
        (body, answer)
        for body, answer in zip(bodies, answers, strict=True)
        if json.loads(answer).get("tokens") != expected(tokenizer, body, template)
    ]
    for body, answer in wrong[:3]:
        print(json.dumps(body)[:200], answer[:200])
    chats = sum("messages" in body for body, _ in wrong)
    print(f"{model}: of {len(bodies)} requests, {len(wrong) - chats} completions and {chats} chats differ")
    sys.exit(1 if wrong else 0)


def train(all_bytes: bool) -> Tokenizer:
    """Trains without a split, so that merges cross the boundaries of words and a wrong split changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet() if all_bytes else []
    rng = random.Random(0)
    samples = [f" {word}" for word in PROSE.split()] * 20 + [rng.choice(ATOMS) + rng.choice(ATOMS) for _ in range(4000)]
    trainer = trainers.BpeTrainer(vocab_size=1200, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(samples, trainer)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=True), AddedToken("<think>>", normalized=False), "[x]"])
    return tokenizer


def save(name: str, tokenizer: Tokenizer, config: dict[str, Any]) -> None:
    folder = Path(__file__).parent / "models" / name
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "config.json").write_text(json.dumps({"model_type": name}) + "\n")
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=1) + "\n")
    rng, built = random.Random(1), AutoTokenizer.from_pretrained(folder)
    texts = ["", PROSE, PROSE * 30, text(rng, 1500), *(text(rng, 12) for _ in range(500))]
    cases = [
        {"text": t, "ids": built.encode(t, add_special_tokens=False), "ids_special": built.encode(t)} for t in texts
    ]
    bodies = [chat(rng) for _ in range(4)] if built.chat_template else []
    chats = [{"body": body, "ids": expected(built, body, None)} for body in bodies]
    for file, rows in [("texts", cases), ("chats", chats)]:
        if rows:
            data = "".join(json.dumps(row) + "\n" for row in rows).encode()
            (folder / f"{file}.jsonl.gz").write_bytes(gzip.compress(data, mtime=0))


def fixtures() -> None:
    # Named classes replace the file's pipeline. Qwen's also gains a token that only the config names.
    qwen = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>", "pad_token": "<|eot_id|>"}
    save("qwen3", train(all_bytes=True), qwen | {"chat_template": TEMPLATE})

    # The config's list replaces the file's added tokens, and some bytes have no token.
    listed = {"9000": {"content": "in to", "normalized": True}, "8000": {"content": "<|im_end|>", "special": True}}
    save("gpt2", train(all_bytes=False), {"tokenizer_class": "GPT2Tokenizer", "added_tokens_decoder": listed})

    llama = train(all_bytes=True)
    llama.model.ignore_merges = True
    llama.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(LLAMA3), "isolated"), llama.pre_tokenizer]
    )
    start = ("<|endoftext|>", llama.token_to_id("<|endoftext|>"))
    llama.post_processor = processors.TemplateProcessing(single="<|endoftext|> $A", special_tokens=[start])
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": start[0], "eos_token": "<|im_end|>"}
    save("llama", llama, config | {"chat_template": TEMPLATE})


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["fixtures"]:
            fixtures()
        case ["compare", *args] if len(args) in (2, 3):
            compare(*args)
        case _:
            sys.exit(__doc__)
