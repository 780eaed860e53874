package events_test

import (
	"context"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/tests/rig"
)

// script publishes what a test says, for an engine that publishes nothing itself.
type script struct {
	*kvevent.Publisher
	engine *engine
	kvevent.Encoder
}

func startScript(t *testing.T, options ...option) *script {
	p, err := kvevent.NewPublisher(kvevent.PublisherConfig{Endpoint: freePort(), ReplayEndpoint: freePort()})
	rig.Must(t, err)
	rig.Background(t, func(ctx context.Context) error {
		p.Run(ctx)
		return nil
	})
	s := &script{Publisher: p, engine: startEngine(t, append(options, withoutEvents)...)}
	s.engine.sockets = config.KVEvents{Endpoint: p.Config().Endpoint.String(), ReplayEndpoint: p.Config().ReplayEndpoint.String()}
	return s
}

// follow starts a gateway whose first replica is the script's, and returns once all its targets are exact.
func (s *script) follow(adjust func(*config.Config), others ...*engine) *gateway {
	t := s.engine.t
	g := startGateway(t, adjust, append([]*engine{s.engine}, others...)...)
	g.awaitExact()
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	rig.Must(t, s.AwaitSubscribers(ctx, 1))
	return g
}

func (s *script) payload(events ...kvevent.Event) []byte {
	return s.Append(nil, &kvevent.Batch{Time: 1, Events: events})
}

func (s *script) say(events ...kvevent.Event) { s.Publish(s.payload(events...)) }

// stored announces a prompt's whole blocks from its start, with the ids from firstID on.
func stored(medium string, r request, size int, firstID uint64) kvevent.Event {
	n := len(r.tokens) / size
	return kvevent.Event{
		Type: kvevent.Stored, Medium: medium, Hashes: ids(firstID, n), Tokens: r.tokens[:n*size], BlockSize: size,
		GroupKind: "full_attention",
	}
}

// placeholder is the store of vLLM's offloading.
func placeholder(medium string, id uint64) kvevent.Event {
	return kvevent.Event{Type: kvevent.Stored, Medium: medium, Hashes: []uint64{id}, NoExtraKeys: true}
}

func removed(medium string, ids ...uint64) kvevent.Event {
	return kvevent.Event{Type: kvevent.Removed, Medium: medium, Hashes: ids}
}

func inGroup(group int, kind string, e kvevent.Event) kvevent.Event {
	if e.Group = group; e.Type == kvevent.Stored {
		e.GroupKind = kind
	}
	return e
}

func ids(first uint64, n int) (all []uint64) {
	for i := range n {
		all = append(all, first+uint64(i))
	}
	return all
}
