"""The gateway finds a real engine's event sockets, and then predicts its cached_tokens while it evicts."""

import json
import random
from dataclasses import dataclass, field
from urllib.request import urlopen

import pytest

from harness.process import PATIENCE_SECS, wait_for

pytestmark = pytest.mark.timeout(1800)

# Together the conversations outgrow the engine's 2,560 tokens of cache.
CONVERSATIONS, TURNS = 8, 5
BLOCK_TOKENS, REPLY_TOKENS = 32, 8


@dataclass
class Chat:
    messages: list[dict[str, str]]
    salt: str | None
    # The prompt tokens, and the cached ones as the gateway predicted and as the engine counted them.
    turns: list[tuple[int, int, int]] = field(default_factory=list)

    def advance(self, gateway, rng):
        self.messages.append({"role": "user", "content": f"Is there room for {rng.randrange(999)} more crates?"})
        with gateway.client() as client:
            (model,) = client.models.list()
            response = client.chat.completions.with_raw_response.create(
                model=model.id,
                messages=self.messages,
                max_tokens=REPLY_TOKENS,
                temperature=0,
                extra_body={"cache_salt": self.salt} if self.salt else {},
            )
        answer, predicted = response.parse(), int(response.headers["x-inferrail-cached-tokens"])
        self.messages.append({"role": "assistant", "content": answer.choices[0].message.content})
        self.turns.append((answer.usage.prompt_tokens, predicted, answer.usage.prompt_tokens_details.cached_tokens))


def hold(gateway, label):
    """Holds the same shuffled conversations for any label. Each pair opens alike, and every fourth has a salt."""
    rng, chats = random.Random(1), []
    for number in range(CONVERSATIONS):
        stock = " ".join(f"Bay {bay} has {number // 2 + bay} crates." for bay in range(36))
        system = {"role": "system", "content": f"Depot {label}{number // 2}. {stock}"}
        chats.append(Chat([system], salt=f"salt-{number}" if number % 4 == 3 else None))
    order = chats * TURNS
    rng.shuffle(order)
    for chat in order:
        chat.advance(gateway, rng)
    return chats


def index_of(gateway):
    admin = gateway.process.wait_for_line(gateway.process.stderr, r"listening.* admin=(\S+)")[1]
    with urlopen(admin + "/admin/index", timeout=PATIENCE_SECS) as response:
        (target,) = json.load(response)["replicas"]
    return target


def exact_share(name, turns):
    equal = sum(predicted == cached for _, predicted, cached in turns)
    print(f"\n{name}: {equal} of {len(turns)} predictions equal the engine's count")
    print("  wrong (prompt, predicted, cached):", [turn for turn in turns if turn[1] != turn[2]])
    return equal / len(turns)


def all_turns(chats):
    return [turn for chat in chats for turn in chat.turns]


@pytest.fixture(scope="module")
def follower(engines, launch_shared):
    gateway = launch_shared.gateway(engines[0].url)
    wait_for("exact mode", lambda: index_of(gateway)["mode"] == "exact")
    return gateway


@pytest.fixture(scope="module")
def chats(follower):
    return hold(follower, "A")


def test_predictions_equal_the_engines_count_while_it_evicts(follower, chats):
    assert exact_share("with events", all_turns(chats)) >= 0.99
    later = [(before[0], after[2]) for chat in chats for before, after in zip(chat.turns, chat.turns[1:], strict=False)]
    evicted = sum(cached < earlier_prompt - BLOCK_TOKENS for earlier_prompt, cached in later)
    index = index_of(follower)
    print(f"  {evicted} of {len(later)} later turns had lost blocks; {index}")
    assert 0 < evicted < len(later)
    assert index["mode"] == "exact"
    assert [index["events"][count] for count in ("gaps", "faults", "skipped", "orphans")] == [0, 0, 0, 0]


def test_a_late_gateway_replays_what_it_missed(engines, launch, follower, chats):
    late = launch.gateway(engines[0].url)
    wait_for("the replay", lambda: index_of(late)["events"]["batches"] == index_of(follower)["events"]["batches"])
    assert index_of(late)["blocks"] == index_of(follower)["blocks"] > 0
    rng, again = random.Random(2), [Chat(list(chat.messages), chat.salt) for chat in chats]
    for chat in again:
        chat.advance(late, rng)
    assert exact_share("a late gateway", all_turns(again)) == 1
    # The second of a pair may be told by the gateway's own record. The first can only be by the replay.
    assert any(cached > 0 for _, _, cached in all_turns(again[::2]))


def test_events_predict_better_than_the_approximate_index(engines, launch, chats, tmp_path):
    config = tmp_path / "inferrail.yaml"
    config.write_text("index: {kv_events: false}\n")
    gateway = launch.gateway(engines[0].url, "--config", config)
    approximate = exact_share("without events", all_turns(hold(gateway, "B")))
    assert index_of(gateway)["mode"] == "approximate"
    assert approximate < exact_share("with events", all_turns(chats))
