"""`inferrail tokenize` gives the ids that an engine's own code gives, and refuses what that refuses."""

import gzip
import json
import subprocess
from collections import Counter

import pytest
from bodies import bodies
from references import ECHO_TEMPLATES

# Requests for each model.
COUNTS = {"chat": 200, "completions": 20, "messages": 70, "responses": 70}
RECORDED = 40
# A request that we decline is routed without tokens, which is safe but should be rare. For SGLang that is also
# every one with thinking that the template has no variable for.
MOST_DECLINED = {"vllm": 0.01, "sglang": 0.2}
# So that agreement is not mostly on refusals.
LEAST_SERVED = 0.2


def tokenize(binary, model, dialect, api, requests):
    command = [binary, "tokenize", "--tokenizer", model, "--dialect", dialect, "--api", api, "--text"]
    lines = "".join(json.dumps(body) + "\n" for body in requests).encode()
    answers = subprocess.run(command, input=lines, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in answers.splitlines()]


def outcome(ours, theirs):
    if ours.get("tokens") == theirs.get("tokens"):
        return "same ids" if "tokens" in ours else "both refuse"
    return "declined" if ours.get("error", "").startswith("unsupported request") else "differ"


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("dialect", ["vllm", "sglang"])
def test_tokens_are_the_engines(request, binary, model, dialect):
    ask, seed = request.getfixturevalue(dialect), request.config.getoption("--seed")
    outcomes, differences, agreed = Counter(), [], []
    for api, count in COUNTS.items():
        requests = bodies(api, f"{model.name}/{seed}", count, for_tool_template=model.name == "hermes2pro")
        for i, (body, ours) in enumerate(zip(requests, tokenize(binary, model, dialect, api, requests), strict=True)):
            theirs = ask(api, body)
            outcomes[api, result := outcome(ours, theirs)] += 1
            if result == "differ":
                shown = (answer.get("error") or answer.get("text") for answer in (ours, theirs))
                differences.append("{} {}\n  ours   {!r}\n  theirs {!r}".format(api, json.dumps(body), *shown))
            elif result != "declined" and api != "completions" and i < RECORDED and "truncat" not in "".join(body):
                agreed.append({"api": api, "body": body, "text": ours.get("text")})

    totals = Counter(result for _, result in outcomes.elements())
    print(f"\n{dialect} {model.name}: {dict(sorted(totals.items()))}")
    assert not differences, f"{len(differences)} requests differ, such as\n" + "\n".join(differences[:3])
    assert totals["declined"] <= MOST_DECLINED[dialect] * totals.total()
    for api, count in COUNTS.items():
        assert outcomes[api, "same ids"] >= LEAST_SERVED * count, f"too few {api} requests were served"
    if request.config.getoption("--record") and model.name.startswith("echo"):
        lines = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in agreed)
        (ECHO_TEMPLATES / f"{model.name}.{dialect}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))
