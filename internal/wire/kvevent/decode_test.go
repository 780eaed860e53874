package kvevent_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tinylib/msgp/msgp"

	"github.com/inferrail/inferrail/internal/wire/kvevent"
)

type (
	list   = []any
	object []any  // keys and values in turn
	raw    []byte // msgpack already
)

func pack(out []byte, v any) []byte {
	var items []any
	switch v := v.(type) {
	case raw:
		return append(out, v...)
	case list:
		out, items = msgp.AppendArrayHeader(out, uint32(len(v))), v
	case object:
		out, items = msgp.AppendMapHeader(out, uint32(len(v)/2)), v
	default:
		return must(msgp.AppendIntf(out, v))
	}
	for _, item := range items {
		out = pack(out, item)
	}
	return out
}

func batchOf(events ...any) []byte { return pack(nil, list{1.5, events, 0}) }

func store(fields ...any) object {
	return append(object{"type", "BlockStored", "block_hashes", list{1}}, fields...)
}

func repeated(n int, item ...byte) raw {
	return append(msgp.AppendArrayHeader(nil, uint32(n)), bytes.Repeat(item, n)...)
}

var oddEvents = map[string]struct {
	event any
	want  kvevent.Event
}{
	"hashes of every width": {
		list{"BlockRemoved", list{1, -1, uint8(200), -200, 1 << 20, -1 << 40, uint64(1 << 63), []byte{1, 2}, []byte("abcdefgh\x00\x00\x00\x00\x00\x00\x01\x03")}},
		kvevent.Event{Type: kvevent.Removed, Group: -1, Hashes: []uint64{1, 1<<64 - 1, 200, 1<<64 - 200, 1 << 20, 1<<64 - 1<<40, 1 << 63, 258, 259}},
	},
	"the type last, and unknown keys": {
		object{"new", object{"a", list{1.5, true}}, "medium", "CPU", "block_hashes", list{7}, "type", "BlockRemoved"},
		kvevent.Event{Type: kvevent.Removed, Group: -1, Hashes: []uint64{7}, Medium: "CPU"},
	},
	"an array with more fields than we know": {
		list{"BlockRemoved", list{7}, "CPU", 2, "REMOTE", "fs", list{"new"}, 3},
		kvevent.Event{Type: kvevent.Removed, Group: 2, Hashes: []uint64{7}, Medium: "CPU", Remote: true, Owner: "fs"},
	},
	"an unknown type with familiar keys": {
		object{"block_hashes", "none", "type", "BlockMoved", "medium", 3},
		kvevent.Event{Type: kvevent.Unknown, Group: -1},
	},
	"an unknown type in an array": {list{"BlockMoved", 1, 2}, kvevent.Event{Type: kvevent.Unknown, Group: -1}},
	"pairs and placeholders": {
		store("token_ids", list{list{5, 6}, list{6, 7}, 300, -1, 1 << 40, 9}),
		kvevent.Event{Group: -1, NoExtraKeys: true, Hashes: []uint64{1}, Tokens: []uint32{5, 6, 300, kvevent.NoToken, kvevent.NoToken, 9}},
	},
	"extra keys ahead of the adapter's name": {
		store("extra_keys", list{list{"sql", "pepper"}}, "lora_name", "sql"),
		kvevent.Event{Group: -1, Hashes: []uint64{1}, LoRAName: "sql", Salt: "pepper"},
	},
	"SGLang's metadata with more in it": {
		list{"BlockStored", list{1}, nil, nil, 1, nil, nil, object{"x", 1, "cache_salt", "s"}, "new"},
		kvevent.Event{Group: -1, NoExtraKeys: true, Hashes: []uint64{1}, BlockSize: 1, Salt: "s"},
	},
}

func TestDecodeToleratesWhatEnginesMayAdd(t *testing.T) {
	for name, c := range oddEvents {
		b := decode(t, pack(nil, list{3, list{c.event, c.event}, nil, "a fourth part"}))
		if want := (&kvevent.Batch{Time: 3, Rank: -1, Events: []kvevent.Event{c.want, c.want}}); !reflect.DeepEqual(b, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, b, want)
		}
	}
}

func TestOnlyAPromptsFirstBlockHasASalt(t *testing.T) {
	image := list{"image", 0}
	for _, c := range []struct {
		parent any
		keys   list
		salt   string
		extra  bool
	}{
		{nil, list{"s"}, "s", false},
		{nil, list{image, "s", []byte("embedding")}, "s", true},
		{nil, list{"bare image", "s"}, "s", true},
		{nil, list{image}, "", true},
		{5, list{"bare image"}, "", true},
	} {
		e := decode(t, batchOf(store("parent_block_hash", c.parent, "extra_keys", list{c.keys}))).Events[0]
		if e.Salt != c.salt || (len(e.Extra) > 0) != c.extra {
			t.Errorf("%+v: got the salt %q and the extra %v", c, e.Salt, e.Extra)
		}
	}
}

func TestEventsThatLookAlikeAreToldApart(t *testing.T) {
	events := []kvevent.Event{
		{Hashes: []uint64{1 << 60}, Medium: "GPU"},
		{Hashes: []uint64{3}, Medium: "GPU"},
		{Hashes: []uint64{1 << 61}, Medium: "GPU", Group: 1},
		{Hashes: []uint64{1 << 62}, Medium: "CPU", Group: 1},
		{Hashes: []uint64{1 << 62, 4}, Medium: "CPU", Group: 1},
		{Hashes: []uint64{1 << 62}, Medium: "CPU", Group: 1, Remote: true},
	}
	want := kvevent.Batch{}
	for _, e := range events {
		e.Type = kvevent.Removed
		want.Events = append(want.Events, e, e)
	}
	want.Events = append(want.Events,
		kvevent.Event{Hashes: []uint64{1}, Tokens: []uint32{1, 2}, Parent: 9, HasParent: true},
		kvevent.Event{Hashes: []uint64{2}, Tokens: []uint32{300}},
		kvevent.Event{Hashes: []uint64{3}, Tokens: []uint32{}, Salt: "s"},
		kvevent.Event{Hashes: []uint64{4}, Tokens: []uint32{4}, Salt: "s"},
		kvevent.Event{Hashes: []uint64{5}, Tokens: []uint32{5}},
		kvevent.Event{Hashes: []uint64{6}, Tokens: []uint32{6}, LoRAName: "sql"},
	)
	if got := decode(t, kvevent.Encoder{}.Append(nil, &want)); !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestDecodeNamesTheFault(t *testing.T) {
	good := batchOf(list{"AllBlocksCleared"})
	half := list{"BlockRemoved", repeated(kvevent.MaxHashes/2+1, 1)}
	var d kvevent.Decoder
	for want, payload := range map[string][]byte{
		"ends too soon":                        nil,
		"want an array, found int":             []byte(`{"secret":1}`),
		"want an array of a time and events":   pack(nil, list{1.5}),
		"want a time, found str":               pack(nil, list{"secret words", list{}}),
		"1 bytes follow its end":               append(slices.Clone(good), 0),
		"event 0: it has no type":              batchOf(object{"a", "secret"}),
		"event 1: it has no type":              batchOf(store(), list{}),
		"want a map, found str":                batchOf("secret"),
		"a BlockRemoved has no block_hashes":   batchOf(list{"BlockRemoved", nil}),
		"token_ids: want an integer, found":    batchOf(store("token_ids", list{"secret"})),
		"token_ids: a token is an empty array": batchOf(store("token_ids", list{list{}, 1})),
		"token_ids: the payload ends too soon": batchOf(store("token_ids", raw{0xdd, 0xff, 0xff, 0xff, 0xff})),
		"block_size: want an integer from 0":   batchOf(store("block_size", -16)),
		"medium: want a string, found int":     batchOf(store("medium", 1)),
		"extra_keys: 2 entries for 1 hashes":   batchOf(store("extra_keys", list{nil, list{"secret"}})),
		"an unknown field: want a value":       batchOf(store("x", raw{0xc1})),
		"over a limit: values nest":            batchOf(store("x", raw(append(bytes.Repeat([]byte{0x91}, kvevent.MaxDepth+1), 0)))),
		"over a limit: more than 262144":       pack(nil, list{1.5, repeated(kvevent.MaxEvents+1, 0x91, 0xa0)}),
		"over a limit: more than 4194304":      batchOf(half, half),
		"over a limit: more than 16777216":     batchOf(store("token_ids", repeated(kvevent.MaxTokens+1, 1))),
	} {
		_, err := d.Decode(payload)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") ||
			errors.Is(err, kvevent.ErrLimit) != strings.HasPrefix(want, "over a limit") {
			t.Errorf("got %v, want %q", err, want)
		}
		if b, err := d.Decode(good); err != nil || len(b.Events) != 1 {
			t.Errorf("after %q: %v", want, err)
		}
	}
}

func TestDecodeMakesNoGarbage(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	b := stores(rng, 64, 4, 16)
	for i := range b.Events {
		b.Events[i].LoRAName, b.Events[i].Extra = fmt.Sprint("adapter", i%3), []uint64{0, 1, 1, 0}
	}
	b.Events = append(b.Events, removals(rng, 64).Events...)
	for _, enc := range []kvevent.Encoder{{}, {DigestHashes: true}, {Form: kvevent.VLLMArrays}, {Form: kvevent.SGLang}} {
		var d kvevent.Decoder
		payload := enc.Append(nil, b)
		if n := testing.AllocsPerRun(20, func() { must(d.Decode(payload)) }); n != 0 {
			t.Errorf("%+v: %v allocations", enc, n)
		}
	}
}

func TestDecoderLetsGoOfHugeBatchesAndManySalts(t *testing.T) {
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	var d kvevent.Decoder
	before := heap()
	must(d.Decode(batchOf(store(), store("token_ids", repeated(4<<20, 1)))))
	for i := range 30_000 {
		must(d.Decode(batchOf(store("cache_salt", fmt.Sprintf("%0200d", i)))))
	}
	if kept := heap() - before; kept > 2<<20 {
		t.Errorf("the decoder keeps %d bytes", kept)
	}
	runtime.KeepAlive(&d)
}

// FuzzDecode checks that nothing but msgpack is accepted, that a decoder's past has no effect, and that an accepted
// event means the same when it stands alone.
func FuzzDecode(f *testing.F) {
	for _, c := range oddEvents {
		f.Add(batchOf(c.event))
	}
	rng := rand.New(rand.NewPCG(1, 2))
	sample := stores(rng, 2, 2, 2)
	sample.Events = append(sample.Events, kvevent.Event{Hashes: []uint64{1}, Extra: []uint64{2}, LoRAName: "a", Salt: "s"})
	sample.Events = slices.Concat(sample.Events, stores(rng, 2, 1, 2).Events, removals(rng, 3).Events)
	for form := range kvevent.SGLangArrays + 1 {
		f.Add(kvevent.Encoder{Form: form, DigestHashes: form == kvevent.VLLMShortMaps}.Append(nil, sample))
	}
	past := kvevent.Encoder{}.Append(nil, sample)

	f.Fuzz(func(t *testing.T, payload []byte) {
		var used kvevent.Decoder
		must(used.Decode(past))
		b, err := used.Decode(payload)
		fresh, freshErr := new(kvevent.Decoder).Decode(payload)
		if fmt.Sprint(b, err) != fmt.Sprint(fresh, freshErr) {
			t.Fatalf("a used decoder gives %v, %v and a new one %v, %v", b, err, fresh, freshErr)
		}
		if err != nil {
			return
		}
		if rest, err := msgp.Skip(payload); err != nil || len(rest) > 0 {
			t.Fatalf("accepted what msgp does not: %v, %d bytes over", err, len(rest))
		}
		_, rest, _ := msgp.ReadArrayHeaderBytes(payload)
		_, rest, _ = msgp.ReadArrayHeaderBytes(must(msgp.Skip(rest)))
		for i, e := range b.Events {
			after := must(msgp.Skip(rest))
			if alone := decode(t, batchOf(raw(rest[:len(rest)-len(after)]))).Events[0]; !reflect.DeepEqual(e, alone) {
				t.Fatalf("event %d is %+v, and alone %+v", i, e, alone)
			}
			if len(e.Extra) != 0 && len(e.Extra) != len(e.Hashes) {
				t.Fatalf("event %d has %d extras for %d hashes", i, len(e.Extra), len(e.Hashes))
			}
			rest = after
		}
		if again := decode(t, kvevent.Encoder{}.Append(nil, b)); len(again.Events) != len(b.Events) {
			t.Fatalf("%d events became %d", len(b.Events), len(again.Events))
		}
	})
}
