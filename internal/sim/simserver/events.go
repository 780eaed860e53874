package simserver

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
)

// content is what events say of a request's blocks.
type content struct {
	tokens []uint32 // of the prompt and the output, with placeholders for the images
	images []imageSpan
	salt   string
}

// announcer writes one rank's events. The driver's lock guards it.
type announcer struct {
	publisher      *kvevent.Publisher
	encoder        kvevent.Encoder
	manner         Manner
	blockSize      int
	selfDescribing bool

	batch   kvevent.Batch
	ids     []uint64 // backs the batch's hashes
	payload []byte
}

func newAnnouncer(config Config, rank int, publisher *kvevent.Publisher) *announcer {
	events := config.KVEvents
	return &announcer{
		publisher: publisher, encoder: kvevent.Encoder{Form: events.form(config.Manner), DigestHashes: events.DigestHashes},
		manner: config.Manner, blockSize: config.Engine.BlockSize, selfDescribing: events.SelfDescribing,
		batch: kvevent.Batch{Rank: rank},
	}
}

// announce publishes a step's events, if it has any.
func (a *announcer) announce(events []engine.Event, faults Fault) {
	a.batch.Events, a.ids = a.batch.Events[:0], a.ids[:0]
	for i := range events {
		a.add(&events[i])
	}
	if len(a.batch.Events) == 0 {
		return
	}
	a.batch.Time = unixSeconds(time.Now())
	a.payload = a.encoder.Append(a.payload[:0], &a.batch)
	clear(a.batch.Events)
	payload := slices.Clone(a.payload)
	if faults.has(CorruptEvents) {
		payload = payload[:len(payload)/2]
	}
	switch {
	case faults.has(SilentEvents):
	case faults.has(DropEvents):
		a.publisher.Withhold(payload)
	default:
		a.publisher.Publish(payload)
	}
}

func (a *announcer) add(e *engine.Event) {
	if a.manner == SGLang && e.Tier == kv.Disk {
		return // which it never announces
	}
	first := len(a.ids)
	a.ids = engine.AppendEventIDs(a.ids, e.Blocks)
	event := kvevent.Event{Type: kvevent.Removed, Hashes: a.ids[first:], Medium: a.medium(e.Tier)}
	switch {
	case e.Kind == kv.Cleared:
		a.batch.Events = append(a.batch.Events, kvevent.Event{Type: kvevent.Cleared})
	case e.Kind == kv.Removed:
		a.batch.Events = append(a.batch.Events, event)
	case e.Tier == kv.GPU || a.manner == SGLang:
		a.batch.Events = append(a.batch.Events, a.describe(event, e, 0, len(e.Blocks)))
	default:
		// vLLM's offloading has a store for each block, and none of them has extra keys.
		for i := range e.Blocks {
			one := kvevent.Event{Type: kvevent.Stored, Hashes: event.Hashes[i : i+1], Medium: event.Medium}
			if a.selfDescribing {
				one = a.describe(event, e, i, i+1)
			}
			one.NoExtraKeys = true
			a.batch.Events = append(a.batch.Events, one)
		}
	}
}

func (a *announcer) medium(tier kv.Tier) string {
	if a.manner == SGLang && tier == kv.CPU {
		return "CPU_PINNED"
	}
	return [...]string{kv.GPU: "GPU", kv.CPU: "CPU", kv.Disk: "STORAGE"}[tier]
}

// describe makes event the store of a range of e's blocks.
func (a *announcer) describe(event kvevent.Event, e *engine.Event, from, to int) kvevent.Event {
	g, _ := e.Request.Owner.(*generation)
	first := e.First + from
	event.Type, event.Hashes, event.GroupKind = kvevent.Stored, event.Hashes[from:to], "full_attention"
	event.Tokens, event.BlockSize = g.content.tokens[first*a.blockSize:(e.First+to)*a.blockSize], a.blockSize
	if event.HasParent = first > 0; event.HasParent {
		event.Parent = engine.EventID(e.Request.Blocks[first-1])
	}
	event.Salt = g.content.salt
	if a.manner == SGLang {
		return event // in which neither an adapter nor an image shows
	}
	if g.model.isAdapter() {
		event.LoRAName, event.HasLoRAID, event.LoRAID = g.model.Name, true, int64(kv.Root(g.model.Name).Lo>>33)+1
	}
	for _, image := range g.content.images {
		for block := max(image.start/a.blockSize, first); block <= min((image.end-1)/a.blockSize, e.First+to-1); block++ {
			if event.Extra == nil {
				event.Extra = make([]uint64, to-from)
			}
			event.Extra[block-first] = kv.Mix(event.Extra[block-first] ^ image.id)
		}
	}
	return event
}
