package kvevent_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/wire/kvevent"
)

// drawEvent draws an event with only the fields that form can carry.
func drawEvent(t *rapid.T, form kvevent.Form) kvevent.Event {
	e := kvevent.Event{Type: kvevent.Type(rapid.IntRange(0, 3).Draw(t, "type")), Group: -1}
	if e.Type == kvevent.Cleared || e.Type == kvevent.Unknown {
		return e
	}
	text := func(label string) string { return rapid.StringN(0, 40, -1).Draw(t, label) }
	vllmMaps := form == kvevent.VLLM || form == kvevent.VLLMShortMaps
	groups := vllmMaps || form == kvevent.VLLMArrays
	sglang := form == kvevent.SGLang || form == kvevent.SGLangArrays

	hash := rapid.OneOf(rapid.Uint64(), rapid.Map(rapid.Int64(), func(v int64) uint64 { return uint64(v) }))
	e.Hashes = rapid.SliceOfN(hash, 0, 20).Draw(t, "hashes")
	if form != kvevent.VLLMFirst {
		e.Medium = text("medium")
	}
	if groups {
		e.Group = rapid.IntRange(-1, 300).Draw(t, "group")
	}
	if vllmMaps || form == kvevent.SGLang {
		e.Owner = text("owner")
	}
	e.Remote = vllmMaps && rapid.Bool().Draw(t, "remote")
	if e.Type == kvevent.Removed {
		return e
	}

	e.Tokens = rapid.SliceOfN(rapid.Uint32(), 0, 40).Draw(t, "tokens")
	e.BlockSize = rapid.IntRange(0, 70000).Draw(t, "block size")
	if e.HasParent = rapid.Bool().Draw(t, "has parent"); e.HasParent {
		e.Parent = hash.Draw(t, "parent")
	}
	if e.HasLoRAID = rapid.Bool().Draw(t, "has adapter id"); e.HasLoRAID {
		e.LoRAID = rapid.Int64().Draw(t, "adapter id")
	}
	if groups || form == kvevent.SGLang {
		e.LoRAName = text("adapter")
	}
	if groups {
		e.GroupKind, e.Window = text("kind"), rapid.IntRange(0, 1<<20).Draw(t, "window")
	}
	e.NoExtraKeys = !groups || rapid.Bool().Draw(t, "no extra keys")
	if sglang || !e.NoExtraKeys && !e.HasParent && len(e.Hashes) > 0 {
		e.Salt = rapid.SampledFrom([]string{text("salt"), e.LoRAName}).Draw(t, "salt or the adapter's name")
	}
	return e
}

func TestEveryFormSurvivesEncodingAndDecoding(t *testing.T) {
	var reused kvevent.Decoder
	rapid.Check(t, func(t *rapid.T) {
		enc := kvevent.Encoder{
			Form:         kvevent.Form(rapid.IntRange(0, int(kvevent.SGLangArrays)).Draw(t, "form")),
			DigestHashes: rapid.Bool().Draw(t, "digests"),
		}
		want := kvevent.Batch{Time: rapid.Float64().Draw(t, "time"), Rank: -1}
		if enc.Form != kvevent.VLLMFirst {
			want.Rank = rapid.IntRange(-1, 200).Draw(t, "rank")
		}
		for range rapid.IntRange(1, 18).Draw(t, "events") {
			want.Events = append(want.Events, drawEvent(t, enc.Form))
		}
		payload := enc.Append(nil, &want)

		got, err := reused.Decode(payload)
		if err != nil || !reflect.DeepEqual(*got, want) {
			t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
		}
		got, err = (&kvevent.Decoder{KeepVerbatim: true}).Decode(payload)
		if err != nil || !bytes.Equal(kvevent.Encoder{Form: enc.Form}.Append(nil, got), payload) {
			t.Fatalf("encoding again changes the payload (%v)", err)
		}
		if _, err := reused.Decode(payload[:rapid.IntRange(0, len(payload)-1).Draw(t, "cut")]); err == nil {
			t.Fatal("a truncated payload was accepted")
		}
	})
}

func TestEncodedMediaKeepBlocksApart(t *testing.T) {
	store := kvevent.Event{Hashes: []uint64{1, 2, 3, 4}, Extra: []uint64{7, 0, 7, 8}, LoRAName: "sql", Salt: "s"}
	e := decode(t, kvevent.Encoder{}.Append(nil, &kvevent.Batch{Events: []kvevent.Event{store}})).Events[0]
	if x := e.Extra; len(x) != 4 || x[0] == 0 || x[1] != 0 || x[2] != x[0] || x[3] == x[0] || x[3] == 0 || e.Salt != "s" {
		t.Errorf("got %+v", e)
	}
}

func decode(t *testing.T, payload []byte) *kvevent.Batch {
	t.Helper()
	b, err := new(kvevent.Decoder).Decode(payload)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// stores is a step's worth of blocks in events of the given length. Token ids are as skewed as a language's, so that
// their widths mix unpredictably.
func stores(rng *rand.Rand, blocks, perEvent, blockSize int) *kvevent.Batch {
	b := new(kvevent.Batch)
	for range blocks / perEvent {
		e := kvevent.Event{HasParent: true, Parent: rng.Uint64(), BlockSize: blockSize, Medium: "GPU", GroupKind: "full_attention"}
		for range perEvent {
			e.Hashes = append(e.Hashes, rng.Uint64())
		}
		for range perEvent * blockSize {
			e.Tokens = append(e.Tokens, uint32(10*math.Pow(15_000, rng.Float64())))
		}
		b.Events = append(b.Events, e)
	}
	return b
}

func removals(rng *rand.Rand, n int) *kvevent.Batch {
	b := new(kvevent.Batch)
	for range n {
		b.Events = append(b.Events, kvevent.Event{Type: kvevent.Removed, Hashes: []uint64{rng.Uint64()}, Medium: "GPU"})
	}
	return b
}
