"""Measures Inferrail's tokenizer beside Hugging Face `tokenizers` and `fastokens`, cold and on one thread.

Cold: each measurement is a new process that loads the tokenizer and encodes each text once. Inferrail's piece cache is
off, and no library's word cache has seen anything. Times are the CPU time of the whole process. A library whose ids
differ from Hugging Face's gets no figure.

The prose is Newton's Opticks, as Go ships it. The code is Go's net/http and Python's asyncio, in equal parts.

A second table gives the time that Inferrail takes on huge messages and unbroken runs.
"""

import argparse
import asyncio
import gzip
import json
import os
import re
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
MODELS = ["qwen3", "llama3_1", "deepseek_v3", "gptoss", "gemma3", "llama2"]
LIBRARIES = ["inferrail", "tokenizers", "fastokens"]
TEXT_CHARS = 4096  # a long message; Hugging Face's SentencePiece-style models slow down on longer ones
TARGET_RATIO = 5
ONE_THREAD = {"GOMAXPROCS": "1", "RAYON_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

Result = dict[str, Any]


def write_texts(work: Path) -> dict[str, int]:
    """Writes prose.json and code.json, and returns their texts' sizes in bytes."""
    go = Path(subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()) / "src"

    def joined(folder: Path, glob: str) -> str:
        files = [file for file in sorted(folder.glob(glob)) if not file.stem.endswith(("_test", "_bundle"))]
        return "".join(file.read_text(encoding="utf-8") for file in files)[:400_000]

    kinds = {
        "prose": (go / "testdata/Isaac.Newton-Opticks.txt").read_text(encoding="utf-8"),
        "code": joined(go / "net/http", "*.go") + joined(Path(asyncio.__file__).parent, "*.py"),
    }
    for kind, text in kinds.items():
        texts = [text[at : at + TEXT_CHARS] for at in range(0, len(text), TEXT_CHARS)]
        (work / f"{kind}.json").write_text(json.dumps(texts))
    return {kind: len(text.encode()) for kind, text in kinds.items()}


def write_awkward_texts(work: Path) -> list[str]:
    """Writes awkward.json, and returns its texts' names."""
    prose, mebibyte = "".join(json.loads((work / "prose.json").read_text())), 1 << 20
    letters = re.sub("[^a-z]", "", prose)
    runs = {"letters": letters, "spaces": " ", "digits": "7", "emoji": "🙂", "marks": "\u0301\u0323"}

    def fill(unit: str, size: int) -> str:
        return (unit * (size // len(unit) + 1)).encode()[:size].decode(errors="ignore")

    texts = {f"1 MiB of {name}": fill(unit, mebibyte) for name, unit in runs.items()}
    texts["4 MiB of prose"] = fill(prose, 4 * mebibyte)
    texts["four 1 MiB words"] = " ".join([fill(letters, mebibyte)] * 4)
    (work / "awkward.json").write_text(json.dumps(list(texts.values())))
    return list(texts)


def unpack(source: Path, target: Path) -> None:
    """Copies a model directory, and saves the pipeline that transformers builds from it as built.json."""
    from transformers import AutoTokenizer

    target.mkdir()
    for file in source.iterdir():
        data = file.read_bytes()
        (target / file.name.removesuffix(".gz")).write_bytes(gzip.decompress(data) if file.suffix == ".gz" else data)
    AutoTokenizer.from_pretrained(target).backend_tokenizer.save(str(target / "built.json"))


def time_peer(library: str, model: Path, texts_file: Path) -> Result:
    """Uses each library's quickest call, and leaves turning the ids into Python lists out of the time."""
    module, texts = __import__(library), json.loads(texts_file.read_text())
    start = time.process_time()
    tokenizer = module.Tokenizer.from_file(str(model / "built.json"))
    loaded = time.process_time()
    if library == "tokenizers":
        encodings = [tokenizer.encode_batch_fast([text], add_special_tokens=False)[0] for text in texts]
    else:
        encodings = [tokenizer.encode(text, add_special_tokens=False) for text in texts]
    end = time.process_time()
    ids = [token for encoding in encodings for token in encoding.ids]
    return {"load": loaded - start, "encode": end - loaded, "crc": zlib.crc32(struct.pack(f"<{len(ids)}I", *ids))}


def measure(library: str, model: Path, texts_file: Path) -> Result | None:
    """Returns None if fastokens is missing or cannot load the model."""
    program = [model.parent / "encode"] if library == "inferrail" else [sys.executable, __file__, "--peer", library]
    done = subprocess.run([*program, model, texts_file], env=os.environ | ONE_THREAD, capture_output=True, text=True)
    if done.returncode == 0:
        return json.loads(done.stdout)
    if library != "fastokens":
        sys.exit(f"{library} failed on {model.name}: {done.stderr}")
    print(f"fastokens on {model.name}: {done.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
    return None


def compare(model: Path, kind: str, size: int, rounds: int) -> float:
    """Prints a row of the table and returns its ratio. The libraries take turns, and each one's median counts."""
    runs: dict[str, list[Result]] = {library: [] for library in LIBRARIES}
    for turn in range(rounds):
        for library, results in runs.items():
            if len(results) == turn and (result := measure(library, model, model.parent / f"{kind}.json")):
                results.append(result)
    exact = {name for name, results in runs.items() if {r["crc"] for r in results} == {runs["tokenizers"][0]["crc"]}}
    if "inferrail" not in exact:
        sys.exit(f"{model.name}, {kind}: Inferrail's ids differ from Hugging Face's")
    speed = {name: size / 1e6 / statistics.median(r["encode"] for r in runs[name]) for name in exact}
    ratio, load = speed["inferrail"] / speed["tokenizers"], statistics.median(r["load"] for r in runs["inferrail"])
    cells = [f"{speed[name]:.1f}" if name in exact else "other ids" if runs[name] else "failed" for name in LIBRARIES]
    print(f"| {model.name} | {kind} | {' | '.join(cells)} | {ratio:.1f} | {load:.2f} |", flush=True)
    return ratio


def main() -> None:
    if sys.argv[1:2] == ["--peer"]:
        print(json.dumps(time_peer(sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))))
        return
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds a directory for each model")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if missing := [name for name in args.models if not (args.folder / name).is_dir()]:
        parser.error(f"{args.folder} lacks {', '.join(missing)}")
    ratios = []
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        build = ["go", "build", "-tags", "bench", "-o", work / "encode", "./tests/tokenizers/encode"]
        subprocess.run(build, cwd=ROOT, check=True)
        sizes = write_texts(work)
        print(", ".join(f"{kind}: {size:,} bytes" for kind, size in sizes.items()), end="\n\n")
        print("| Tokenizer | Text | Inferrail MB/s | tokenizers MB/s | fastokens MB/s | Times tokenizers | Load s |")
        print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
        for name in args.models:
            unpack(args.folder / name, work / name)
            ratios += [compare(work / name, kind, size, args.rounds) for kind, size in sizes.items()]
        print(f"\nThe lowest ratio is {min(ratios):.1f}; the target is {TARGET_RATIO}.\n")
        awkward = write_awkward_texts(work)
        print(f"| CPU ms | {' | '.join(awkward)} |\n| --- |{' ---: |' * len(awkward)}")
        for name in args.models:
            if result := measure("inferrail", work / name, work / "awkward.json"):
                print(f"| {name} | {' | '.join(f'{seconds * 1000:.0f}' for seconds in result['each'])} |", flush=True)


if __name__ == "__main__":
    main()
