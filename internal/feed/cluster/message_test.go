package cluster

import (
	"bytes"
	"encoding/hex"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/tenant"
)

// sample has something in every field that travels.
func sample() *message {
	target := kv.Root("a").Lo
	return &message{
		sender: "gateway-0",
		beat: beat{
			serial: 300, whole: true,
			loads:   []router.PeerLoad{{Target: target, InFlight: 5, Prefilling: 3, Pending: 2, Waiting: 1, WaitingPrice: time.Second, TurnIn: time.Hour, Newest: 1<<32 - 1, Open: 1<<63 | 1}},
			reports: []tenant.Report{{Tenant: "search", InFlight: 4, Buckets: [2]tenant.Balance{{Spent: 1, Lacks: 7}, {Spent: -900, Lacks: 12000}}}},
		},
		placements: []placement{{
			Placement: router.Placement{Target: target, Serial: 9, Tokens: 1060, BlockTokens: 16, Price: 9 * time.Millisecond, Age: time.Millisecond},
			blocks:    chain{segments: 2, last: 64, rest: []uint64{65, 66}}, outline: chain{rest: []uint64{1 << 63}},
		}},
		ownerships: []ownership{{kv.Root("resp_1"), "a", "search"}},
	}
}

// The file is what released gateways write. A change that breaks this test needs a new version, not a new file.
func TestTheFormatIsReadAndWrittenAsReleased(t *testing.T) {
	text, err := os.ReadFile("testdata/version2.hex")
	released, hexErr := hex.DecodeString(strings.Join(strings.Fields(string(text)), ""))
	if err != nil || hexErr != nil || !bytes.HasPrefix(sample().encode(), released) {
		t.Fatalf("wrote %x (%v, %v)", sample().encode(), err, hexErr)
	}
	for _, data := range [][]byte{released, append(slices.Clone(released), "a later release's part"...)} {
		if m, err := decode(data); err != nil || !reflect.DeepEqual(m, sample()) {
			t.Errorf("read %+v (%v)", m, err)
		}
	}
	for n := range released {
		if m, err := decode(released[:n]); !errors.Is(err, errMalformed) {
			t.Errorf("its first %d bytes read as %+v (%v)", n, m, err)
		}
	}
	released[len(magic)]++
	if _, err := decode(released); !errors.Is(err, errVersion) {
		t.Errorf("the next version: %v", err)
	}
}

func TestEveryFieldOfTheRoutersNewsTravels(t *testing.T) {
	m, err := decode(sample().encode())
	if err != nil {
		t.Fatal(err)
	}
	p := m.placements[0]
	p.Blocks, p.Outline = p.blocks.rest, p.outline.rest
	for _, value := range []any{m.beat.loads[0], p.Placement} {
		for field, v := range reflect.ValueOf(value).Fields() {
			if v.IsZero() {
				t.Errorf("%T.%s is missing from the format, or from its sample", value, field.Name)
			}
		}
	}
}

func TestTheLargestMessagesThatAreWrittenCanBeRead(t *testing.T) {
	t.Parallel()
	var queue placementQueue
	longest := router.Placement{Blocks: hashes(1, router.MaxPlacementBlocks), Outline: hashes(2, router.MaxPlacementBlocks)}
	queue.push(time.Now(), slices.Repeat([]router.Placement{longest}, 20))
	name, huge := strings.Repeat("n", maxTextBytes), tenant.Balance{Spent: 1 << 62, Lacks: 1 << 62}
	for _, m := range []message{
		{placements: queue.next(time.Now(), new(dictionary))},
		{ownerships: slices.Repeat([]ownership{{replica: name, tenant: name}}, maxOwnerships)},
		{beat: beat{
			loads:   slices.Repeat([]router.PeerLoad{{InFlight: 1 << 20, Prefilling: 1 << 20, Pending: 1 << 20, Waiting: 1 << 20, WaitingPrice: 1 << 62, TurnIn: 1 << 62, Newest: 1 << 31}}, maxLoads),
			reports: slices.Repeat([]tenant.Report{{Tenant: name[:128], InFlight: 1 << 20, Buckets: [2]tenant.Balance{huge, huge}}}, maxReports),
		}},
	} {
		m.sender = name[:maxSenderBytes]
		if _, err := decode(m.encode()); err != nil {
			t.Errorf("%d bytes: %v", len(m.encode()), err)
		}
	}
}

// Prompts branch from one another, the stream moves on by any amount, and the writer may not have read all of it.
func TestAChainExpandsToItsHashesForAReaderThatIsAhead(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var writer, reader dictionary
		reader.advance(rapid.IntRange(0, generationBytes).Draw(t, "read before the writer joined"))
		lag := rapid.IntRange(0, generationBytes-reachBytes).Draw(t, "lag")
		prompts := [][]uint64{nil}
		for i := range rapid.IntRange(1, 30).Draw(t, "prompts") {
			parent := rapid.SampledFrom(prompts).Draw(t, "parent")
			prompt := slices.Concat(parent[:len(parent)-rapid.IntRange(0, len(parent)).Draw(t, "cut")], hashes(i, rapid.IntRange(0, 200).Draw(t, "added")))
			prompts = append(prompts, prompt)
			c, ahead := writer.shorten(prompt), reader
			ahead.advance(lag)
			if got, ok := ahead.expand(c); !ok || !slices.Equal(got, prompt) {
				t.Fatalf("%d segments and %d hashes expand to %d of %d", c.segments, len(c.rest), len(got), len(prompt))
			}
			others := rapid.IntRange(0, reachBytes/2).Draw(t, "bytes of others")
			for _, d := range []*dictionary{&writer, &reader} {
				d.learn(c)
				d.advance(others)
			}
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(sample().encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if read, err := decode(data); err == nil {
			if again, err := decode(read.encode()); err != nil || !reflect.DeepEqual(again, read) {
				t.Fatalf("%+v is written as %+v (%v)", read, again, err)
			}
		}
	})
}

// FuzzMessages puts two entries in every stream. Whatever they are, a gateway goes on routing, and on hearing others.
func FuzzMessages(f *testing.F) {
	odd := sample()
	odd.placements[0].blocks = chain{rest: slices.Repeat([]uint64{64}, 2*segmentHashes)}
	odd.placements[0].outline = chain{rest: []uint64{1, 2, 3, 1, 2, 4, 2}}
	f.Add(sample().encode(), []byte(magic))
	f.Add(odd.encode(), sample().encode())
	f.Add(odd.encode(), odd.encode())
	f.Fuzz(func(t *testing.T, first, second []byte) {
		store := new(memory)
		m, other := newMember(t, store), newMember(t, store)
		for _, data := range [][]byte{first, second} {
			req := new(request)
			for s := range req.streams {
				req.streams[s].add = data
			}
			store.transact(req)
			m.turn(t.Context(), false)
		}
		m.send([]uint64{1, 2, 64, 64})()
		for name := range m.peers {
			m.Dispatcher.Forget(name)
		}
		other.Dispatcher.Join(other.self)
		other.turn(t.Context(), false)
		other.send(hashes(1, 40))()
		other.turn(t.Context(), false)
		m.turn(t.Context(), false)
		if m.peers[other.self] == nil {
			t.Errorf("a sound gateway is no longer heard: %+v", m.Status())
		}
	})
}
