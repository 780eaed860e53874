"""Batches that msgspec encodes from the engines' own classes mean the same to us, and encode to the same bytes."""

import random

import msgspec
import pytest

STORED, REMOVED, CLEARED = range(3)
EDGES = [0, 127, 128, 255, 256, 65_535, 65_536, 2**32 - 1]


class Batches:
    """Draws batches, and what each event should decode to.

    Plain ones hold only what a kvevent.Event has fields for. The others add media, whole digests and the like.
    """

    def __init__(self, engine, *, plain, digests=False):
        self.m, self.plain, self.digests = engine.module, plain, digests
        self.sglang = engine.form.startswith("SGLang")
        self.signed = self.sglang or engine.form == "VLLMFirst"
        self.rng = random.Random(1)
        self.drawn = set()

    def maybe(self, *values):
        return self.rng.choice([None, *values])

    def rich(self, *values):
        return None if self.plain else self.maybe(*values)

    def hash(self):
        bits = self.rng.choice([*EDGES, 2**64 - 1, 2**64 - 33, 2**64 - 40_000, *[self.rng.getrandbits(64)] * 20])
        if self.digests:
            return (bytes(24) if self.plain else self.rng.randbytes(24)) + bits.to_bytes(8, "big")
        return bits - 2**64 if self.signed and bits >= 2**63 else bits

    def build(self, cls, **values):
        assert set(cls.__struct_fields__) <= set(values), "the engine has a field that this test lacks"
        self.drawn |= {name for name in cls.__struct_fields__ if values[name] is not None}
        return cls(**{name: values[name] for name in cls.__struct_fields__})

    def common(self):
        return {
            "block_hashes": [self.hash() for _ in range(self.rng.choice([0, 1, 1, 1, 3, 16]))],
            "medium": self.maybe("GPU", "GPU", "CPU", *(self.m.StorageMedium if self.sglang else [])),
            "group_idx": self.maybe(0, 0, 200),
            "locality": self.maybe("REMOTE") or self.rich("LOCAL"),
            "ownership": self.maybe("fs"),
        }

    def store(self):
        v, rng = self.common(), self.rng
        blocks, size = len(v["block_hashes"]), rng.choice([0, 1, 16, 576])
        tokens = [rng.choice(EDGES) if rng.random() < 0.2 else rng.randrange(150_000) for _ in range(blocks * size)]
        parent, adapter = self.maybe(self.hash()), self.maybe("sql", "é" * 40)
        salt = self.maybe("sql", "s" * 300) if self.sglang or (parent is None and blocks) else None
        media = [self.rich([("image", 3)], [("a", -5), ("b", 9)]) or [] for _ in range(blocks)]
        embeddings = [self.rich(b"e" * 32) for _ in range(blocks)]
        keys = [
            tuple(filter(None, [adapter, *media[i], salt if i == 0 else None, embeddings[i]])) or None
            for i in range(blocks)
        ]
        v |= {
            "parent_block_hash": parent,
            "token_ids": [(t, 7) for t in tokens] if self.sglang and self.rich(True) else tokens,
            "block_size": size,
            "lora_id": self.maybe(1, 70_000),
            "lora_name": adapter,
            "extra_keys": self.maybe(keys, keys, keys),
            "kv_cache_spec_kind": self.maybe("full_attention", "mamba"),
            "kv_cache_spec_sliding_window": self.maybe(4096),
            "session_id": self.rich("chat"),
            "lookahead_token_ids": self.rich([[1]] * blocks),
            "cache_salt": salt,
            "mm_routing_spans": self.rich([[(0, 2, "label")]] * blocks),
            "request_cache_salt": msgspec.UNSET if self.plain else self.maybe("r", msgspec.UNSET),
        }
        if salt and hasattr(self.m, "BlockStoredWithMetadata"):
            event = self.build(self.m.BlockStoredWithMetadata, **v, metadata=self.m.BlockStoredMetadata(salt))
        else:
            event = self.build(self.m.BlockStored, **v)
        keyed = getattr(event, "extra_keys", None) is not None
        extra = [(tuple(m), e) if m or e else None for m, e in zip(media, embeddings, strict=True)]
        return event, meaning(STORED, event) | {
            "Tokens": tokens,
            "Salt": (salt or "") if keyed or self.sglang else "",
            "NoExtraKeys": not keyed,
            "Extra": pattern(extra) if keyed and any(extra) else [],
        }

    def sibling(self, event, want):
        """Another block like the one stored, as a decoding step gives for each of its requests."""
        parent = event.parent_block_hash if want["Salt"] else self.maybe(self.hash())
        tokens = [self.rng.randrange(150_000) for _ in range(16)]
        event = msgspec.structs.replace(event, block_hashes=[self.hash()], parent_block_hash=parent, token_ids=tokens)
        changed = {key: meaning(STORED, event)[key] for key in ("Hashes", "HasParent", "Parent")}
        return event, want | changed | {"Tokens": tokens}

    def batch(self):
        events = []
        for kind in self.rng.choices([STORED, REMOVED, CLEARED], [4, 4, 1], k=self.rng.choice([0, 1, 5, 20])):
            if kind == STORED:
                events.append(self.store())
                while len(events[-1][1]["Hashes"]) == 1 and self.rng.random() < 0.6:
                    events.append(self.sibling(*events[-1]))
            elif kind == CLEARED:
                events.append((self.m.AllBlocksCleared(), meaning(CLEARED, None)))
            else:
                values = self.common()
                for _ in range(self.rng.choice([1, 4])):
                    values["block_hashes"] = [self.hash() for _ in values["block_hashes"]]
                    event = self.build(self.m.BlockRemoved, **values)
                    events.append((event, meaning(REMOVED, event)))
        ts, rank = (
            self.rng.uniform(0, 2e9),
            self.maybe(0, 130) if len(self.m.KVEventBatch.__struct_fields__) > 2 else None,
        )
        batch = self.m.KVEventBatch(ts, [event for event, _ in events], *([] if rank is None else [rank]))
        return batch, {"Time": ts, "Events": [want for _, want in events], "Rank": -1 if rank is None else rank}


def meaning(kind, event):
    def get(name, default=None):
        value = getattr(event, name, None)
        return default if value is None else value

    def bits(h):
        return int.from_bytes(h[-8:], "big") if isinstance(h, bytes) else h % 2**64

    return {
        "Type": kind,
        "Hashes": [bits(h) for h in get("block_hashes", [])],
        "HasParent": get("parent_block_hash") is not None,
        "Parent": bits(get("parent_block_hash", 0)),
        "BlockSize": get("block_size", 0),
        "HasLoRAID": get("lora_id") is not None,
        "LoRAID": get("lora_id", 0),
        "LoRAName": get("lora_name", ""),
        "Medium": get("medium", ""),
        "Owner": get("ownership", ""),
        "Group": get("group_idx", -1),
        "GroupKind": get("kv_cache_spec_kind", ""),
        "Window": get("kv_cache_spec_sliding_window", 0),
        "Remote": get("locality") == "REMOTE",
        "Lookahead": get("lookahead_token_ids") is not None,
        "Tokens": [],
        "Salt": "",
        "NoExtraKeys": False,
        "Extra": [],
    }


def pattern(values):
    """Says which values are empty and which are equal."""
    return [values.index(value) if value else None for value in values]


def check(ours, batches, *encodings):
    for _ in range(100):
        batch, want = batches.batch()
        payload = msgspec.msgpack.encode(batch).hex()
        answer = ours.ask(payload)
        got = answer["batch"]
        got["Events"] = [
            e | {"Hashes": e["Hashes"] or [], "Tokens": e["Tokens"] or [], "Extra": pattern(e["Extra"] or [])}
            for e in got["Events"] or []
        ]
        assert got == want
        for encoding in encodings:
            same = answer[encoding] == payload
            assert same, f"{encoding} changes {batch!r:.2000}"


@pytest.mark.parametrize("digests", [False, True], ids=["integers", "digests"])
def test_our_fields_alone_give_the_engines_bytes(peer, engine, digests):
    batches = Batches(engine, plain=True, digests=digests)
    check(peer("recode", engine.form), batches, "with_digests" if digests else "from_fields", "verbatim")


@pytest.mark.parametrize("digests", [False, True], ids=["integers", "digests"])
def test_every_field_survives_decoding_and_encoding(peer, engine, digests):
    batches = Batches(engine, plain=False, digests=digests)
    check(peer("recode", engine.form), batches, "verbatim")
    assert batches.drawn >= set(engine.module.BlockStored.__struct_fields__)
