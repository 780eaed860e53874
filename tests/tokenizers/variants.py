"""Records what transformers makes of many small tokenizers, for the tokenizer package's tests to compare with.

The variants cover each class, split pattern, normalizer, fallback and added-token flag. The output is gzipped JSON:
the texts, the vocabularies, and for each variant its files and a CRC-32 of each text's ids.
"""

# ruff: noqa: RUF001 (the test texts hold look-alike characters on purpose)

import argparse
import gzip
import json
import random
import struct
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

Json = dict[str, Any]

WORDS = (
    "the router reads each request and counts tokens HTTPServer camelCase café Größe привет 你好 かな カナ 한국어 🙂"
)
ADDED = [
    "<s>",
    "</s>",
    "<unk>",
    "<|end|>",
    "<b>",
    "<b>>",
    "[x]",
    "the",
    "in to",
    "\n\n",
    "▁▁",
    " <s",
    "s>\n",
    "  ",
    "é",
]
ATOMS = [
    *WORDS.split(),
    *(f" {word}" for word in WORDS.split()),
    *"      \n\n\n\r\t\v\x00\x1c\x85\xa0\u2028\u3000\u200b\u200d\ufeff'''..,//<|>-_$+。©09²Ⅷ٣aAZſKǅʰ▁▁",
    *"\u0301\u0323\u0338\u0344\u0958\u0b47\u0b3e\u1100\u1161\u11a8\u212b\u2000\u3040\u30ff\u9fa5\u9fa6\U00010041",
    *[
        "'s",
        "'LL",
        "'ve",
        "'Re",
        "'ſ",
        "\r\n",
        " \n ",
        "e\u0301",
        "ab" * 40,
        " " * 70,
        "1" * 7,
        "<0x41>",
        *ADDED,
        *ADDED,
    ],
]

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SIGNS = r" ?[^\s\p{L}\p{N}]+"
PATTERNS = {
    "llama3": [rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SIGNS}[\r\n]*|{SPACES}"],
    "tekken": [rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SIGNS}[\r\n/]*|{SPACES}"],
    "o200k": [
        rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"
        rf"|\p{{N}}{{1,3}}|{SIGNS}[\r\n/]*|{SPACES}"
    ],
    "deepseek": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
        "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
    "digits-only": [r"\p{N}{1,3}"],
    "regex-possessive": [rf"'(?i:[sdmt]|ll|ve|re)|{LEAD}+\p{{L}}+|\p{{N}}|{SIGNS}+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"],
    "regex-chain": ["[\r\n]", r"\s?[A-Za-zÀ-ÖØ-öЀ-ӿ]+", r"\s?[!-/:-~、-。]+", r"\s+$", r"(\d\d)+?|\P{Lu}.\p{S}"],
    "regex-groups": [rf"{CONTRACTION}|(?:\p{{L}}\p{{M}}*(?: \p{{L}}\p{{M}}*)*)+|\p{{Nd}}{{2,}}|[\t\v\f-]"],
}


def text(rng: random.Random, atoms: int) -> str:
    """Strings together awkward pieces, and now and then any code point at all."""

    def atom() -> str:
        if rng.random() < 0.05:
            point = rng.randrange(rng.choice([0x400, 0x3100, 0x20000]))
            return "?" if 0xD800 <= point < 0xE000 else chr(point)
        return rng.choice(ATOMS)

    return "".join(atom() for _ in range(rng.randint(1 + atoms // 50, atoms)))


def train(byte_level: bool) -> Json:
    """Trains without a split, so that merges cross the boundaries of words and a wrong split changes the ids."""
    rng, tokenizer = random.Random(0), Tokenizer(models.BPE())
    unseen = set("4" if byte_level else "<\t\u3000好🙂")  # so that no merge involves a fallback token
    atoms = [atom for atom in ATOMS if not set(atom) & unseen]
    samples = [f" {word}" for word in WORDS.split()] * 20 + [
        rng.choice(atoms) + rng.choice(atoms) for _ in range(20000)
    ]
    options: Json = {"special_tokens": ["<unk>", "<s>", "</s>"], "show_progress": False}
    if byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        options |= {"vocab_size": 4000, "initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    else:
        samples, options["vocab_size"] = [sample.replace(" ", "▁") for sample in samples], 700
    tokenizer.train_from_iterator(samples, trainers.BpeTrainer(**options))
    model = json.loads(tokenizer.to_str())["model"]
    return {"vocab": model["vocab"], "merges": model["merges"]}


def vocabularies() -> dict[str, Json]:
    chars = train(byte_level=False)

    def with_bytes(count: int) -> Json:
        return chars | {"vocab": chars["vocab"] | {f"<0x{c:02X}>": len(chars["vocab"]) + c for c in range(count)}}

    return {"bytes": train(byte_level=True), "chars": with_bytes(256), "gaps": with_bytes(0xE4)}


def variant(name: str, vocabulary: str, config: Json | None = None, model_type: str = "llama", **file: object) -> Json:
    frame = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
        "pair": [],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
    }
    model = {"type": "BPE", "vocab": "@vocab", "merges": "@merges"} | file.pop("model", {})
    tokenizer = {"added_tokens": [added(1, "<s>"), added(2, "</s>")], "post_processor": frame, "model": model} | file
    files = {
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": config or {},
        "config.json": {"model_type": model_type},
    }
    return {"name": name, "vocabulary": vocabulary, "files": {k: json.dumps(v) for k, v in files.items()}}


def added(number: int, content: str, **flags: bool) -> Json:
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return {"id": number, "content": content} | plain | flags


def byte_level(*before: Json, use_regex: bool = False, prefix: bool = False) -> Json:
    last = {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "Sequence", "pretokenizers": [*before, last]}


def split(regex: str, behavior: str = "Isolated") -> Json:
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": behavior == "Removed"}


def pipelines() -> Iterator[tuple[str, str, Json]]:
    """Yields a name, a vocabulary and the parts of a tokenizer.json."""
    for name, regexes in PATTERNS.items():
        yield name, "bytes", {"pre_tokenizer": byte_level(*map(split, regexes))}
    for name in ["o200k", "regex-groups"]:
        yield f"{name}-removed", "bytes", {"pre_tokenizer": byte_level(split(PATTERNS[name][0], "Removed"))}
    yield "prefix-space", "bytes", {"pre_tokenizer": byte_level(use_regex=True, prefix=True)}
    yield "unsplit", "bytes", {"pre_tokenizer": byte_level()}
    yield "nfc", "bytes", {"pre_tokenizer": byte_level(split(PATTERNS["tekken"][0])), "normalizer": {"type": "NFC"}}
    for individual in [True, False]:
        digits = {"type": "Digits", "individual_digits": individual}
        yield f"digits-{individual}", "bytes", {"pre_tokenizer": byte_level(digits, use_regex=True)}

    fallback = {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    replace = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    prepend = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace]}
    yield "prepend", "chars", {"normalizer": prepend, "model": fallback}
    yield "replace", "chars", {"normalizer": replace, "model": fallback}
    metaspace = {"type": "Metaspace", "replacement": "▁"}
    for scheme in ["always", "first", "never"]:
        for splits in [True, False]:
            step = metaspace | {"prepend_scheme": scheme, "split": splits}
            yield f"metaspace-{scheme}-{splits}", "chars", {"pre_tokenizer": step, "model": fallback}
    yield "metaspace-nfc", "chars", {"pre_tokenizer": metaspace, "normalizer": {"type": "NFC"}, "model": fallback}
    for name, change in [("fused", {}), ("unfused", {"fuse_unk": False}), ("dropped", {"unk_token": None})]:
        yield f"unknown-{name}", "gaps", {"normalizer": prepend, "model": fallback | change}
    yield "no-fallback", "chars", {"pre_tokenizer": metaspace, "model": fallback | {"byte_fallback": False}}


def classes() -> Iterator[Json]:
    for name in ["Qwen2Tokenizer", "Qwen3_5Tokenizer", "GPT2TokenizerFast", "GPTNeoXTokenizer", "CohereTokenizerFast"]:
        yield variant(name, "bytes", {"tokenizer_class": name})
    yield variant("GPT2-prefix", "bytes", {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True})
    llama = {"tokenizer_class": "LlamaTokenizer"}
    for name, options in [("plain", {}), ("legacy", {"legacy": True}), ("bare", {"add_prefix_space": False})]:
        yield variant(f"Llama-{name}", "chars", llama | options)
    yield variant("Llama-gaps", "gaps", llama)
    yield variant("Llama-on-bytes", "bytes", llama)
    yield variant("Llama-as-deepseek", "bytes", llama, "deepseek_v3", pre_tokenizer=byte_level(use_regex=True))
    for model_type in ["qwen3_5", "qwen3_vl", "olmoe", "cohere2"]:
        yield variant(f"type-{model_type}", "bytes", model_type=model_type)
    yield variant("type-gemma3", "gaps", model_type="gemma3")


def variants(rng: random.Random, mixes: int) -> Iterator[Json]:
    yield from classes()
    every = list(pipelines())
    for name, vocabulary, file in every:
        yield variant(name, vocabulary, **file)
    for mix in range(mixes):
        name, vocabulary, file = every[mix % len(every)]
        flagged, tokens = rng.choice([0, 0, 0.3]), []
        # Two tokens that are normalised to the same text are declined, and stripping both sides of white space panics.
        for number, content in enumerate(rng.sample([token for token in ADDED if token != "  "], 5), 9000):
            flags = {flag: rng.random() < flagged for flag in ["lstrip", "rstrip", "single_word"]}
            flags["lstrip"] &= not content.isspace()
            tokens.append(added(number, content, normalized=rng.random() < 0.3, special=rng.random() < 0.5, **flags))
        yield variant(f"{name}-added-{mix}", vocabulary, added_tokens=tokens, **file)


def record(entry: Json, vocabulary: Json, texts: list[str]) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in entry["files"].items():
            for key, value in vocabulary.items():
                content = content.replace(f'"@{key}"', json.dumps(value))
            (Path(folder) / name).write_text(content, encoding="utf-8")
        tokenizer = AutoTokenizer.from_pretrained(folder)
    encodings = tokenizer.backend_tokenizer.encode_batch_fast(texts)
    return entry | {"sums": [zlib.crc32(struct.pack(f"<{len(e.ids)}I", *e.ids)) for e in encodings]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--texts", type=int, default=150)
    parser.add_argument("--mixes", type=int, default=56, help="how many variants get random added tokens")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", type=Path, action="append", default=[], help="a model directory to record as well")
    args = parser.parse_args()
    rng, trained = random.Random(args.seed), vocabularies()
    texts = ["", *(text(rng, 1500 if i % 50 == 0 else 16) for i in range(args.texts))]
    entries = list(variants(rng, args.mixes))
    for folder in args.model:
        files = {file.name: file.read_text(encoding="utf-8") for file in folder.glob("*.json")}
        entries.append({"name": str(folder), "vocabulary": "", "files": files})
    recorded = [record(entry, trained.get(entry["vocabulary"], {}), texts) for entry in entries]
    data = json.dumps({"texts": texts, "vocabularies": trained, "variants": recorded})
    args.out.write_bytes(gzip.compress(data.encode(), mtime=0))
    print(f"{args.out}: {len(recorded)} variants, {len(texts)} texts")


if __name__ == "__main__":
    main()
