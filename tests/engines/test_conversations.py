"""`inferrail serve URL URL`, with no config, keeps conversations where real engines have them cached."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import pytest

from harness.conversation import Turn, converse
from harness.process import wait_for

pytestmark = pytest.mark.timeout(1800)

CONVERSATIONS, TURNS = 6, 4
BLOCK_TOKENS = 32  # the engines' --block-size, which the gateway has to learn
FLAGS = {
    "tokens": [],
    "text": ["--tokenizer", "builtin:text"],
    "round_robin": ["--policy", "round_robin"],
    # Here the router may give up a short prefix to avoid a busy engine, so only its counts are asserted.
    "overlapping": [],
}
COUNTERS = ("vllm:prefix_cache_queries_total", "vllm:prefix_cache_hits_total")

cache_aware = pytest.mark.parametrize("mode", ["tokens", "text"])
tokenized = pytest.mark.parametrize("mode", ["tokens", "overlapping"])


@dataclass(frozen=True)
class Run:
    conversations: list[list[Turn]]
    counters: list[tuple[int, int]]  # what the run added to each engine's COUNTERS

    @property
    def turns(self):
        return [turn for conversation in self.conversations for turn in conversation]

    @property
    def hit_rate(self):
        return sum(hits for _, hits in self.counters) / sum(queries for queries, _ in self.counters)


def drive(engines, gateway, mode):
    def read(name):
        return [int(engine.metric(name)) for engine in engines]

    with gateway.client() as client:
        (model,) = client.models.list()
    finished = sum(read("vllm:request_success_total"))
    before = [read(name) for name in COUNTERS]
    conversations = converse(gateway, model.id, mode, CONVERSATIONS, TURNS, overlap=mode == "overlapping")
    # An engine updates its counters after it has sent the answer.
    wait_for("the counters", lambda: sum(read("vllm:request_success_total")) >= finished + CONVERSATIONS * TURNS)
    after = [read(name) for name in COUNTERS]
    return Run(conversations, [(after[0][n] - before[0][n], after[1][n] - before[1][n]) for n in range(len(engines))])


def report(mode, run):
    print(f"\n{mode}: replica cached/prompt tokens (predicted), a conversation a line")
    for conversation in run.conversations:
        cells = (f"{t.replica} {t.cached_tokens}/{t.prompt_tokens} ({t.predicted_cached_tokens})" for t in conversation)
        print("".join(f"  {cell:32}" for cell in cells).rstrip())
    stayed = sum(turn.replica == first.replica for first, *later in run.conversations for turn in later)
    print(f"  later turns on the first turn's replica: {stayed} of {CONVERSATIONS * (TURNS - 1)}")
    exact = sum(turn.predicted_prompt_tokens == turn.prompt_tokens for turn in run.turns)
    print(f"  prompt lengths predicted exactly: {exact} of {len(run.turns)}")
    print(f"  engines' counters (queried, hit): {run.counters}, hit rate {run.hit_rate:.3f}")


@pytest.fixture(scope="module")
def runs(engines, launch_shared):
    runs = {}
    for mode, flags in FLAGS.items():
        gateway = launch_shared.gateway(*(engine.url for engine in engines), *flags)
        runs[mode] = drive(engines, gateway, mode)
        gateway.process.stop()
        report(mode, runs[mode])
    return runs


@cache_aware
def test_later_turns_land_on_the_replica_of_the_first(runs, mode):
    for conversation in runs[mode].conversations:
        assert [turn.replica for turn in conversation] == [conversation[0].replica] * TURNS


@cache_aware
def test_later_turns_are_served_from_the_engines_cache(runs, mode):
    for conversation in runs[mode].conversations:
        assert conversation[0].cached_tokens == 0
        for earlier, later in pairwise(conversation):
            # All of the earlier prompt, less its unfinished block.
            assert later.cached_tokens >= earlier.prompt_tokens - BLOCK_TOKENS > 0


@cache_aware
def test_both_engines_worked_and_their_counters_agree_with_the_answers(runs, mode):
    queried, hit = Counter(), Counter()
    for turn in runs[mode].turns:
        queried[turn.replica] += turn.prompt_tokens
        hit[turn.replica] += turn.cached_tokens
    assert len(queried) == 2
    assert sorted(runs[mode].counters) == sorted((queried[replica], hit[replica]) for replica in queried)


@cache_aware
def test_the_hit_rate_is_above_round_robins(runs, mode):
    assert runs[mode].hit_rate > runs["round_robin"].hit_rate


@tokenized
def test_the_tokenizer_is_found_from_the_models_root(runs, mode):
    turns = runs[mode].turns
    assert [turn.predicted_prompt_tokens for turn in turns] == [turn.prompt_tokens for turn in turns]


@tokenized
def test_predictions_never_exceed_the_engines_count(runs, mode):
    assert [turn for turn in runs[mode].turns if turn.predicted_cached_tokens > turn.cached_tokens] == []


def test_predictions_cover_the_earlier_prompt(runs):
    for conversation in runs["tokens"].conversations:
        for earlier, later in pairwise(conversation):
            assert later.predicted_cached_tokens >= earlier.prompt_tokens - BLOCK_TOKENS


def test_no_token_counts_are_claimed_without_a_tokenizer(runs):
    assert {(t.predicted_prompt_tokens, t.predicted_cached_tokens) for t in runs["text"].turns} == {(None, None)}
