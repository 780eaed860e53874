package events_test

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
	"github.com/inferrail/inferrail/tests/rig"
)

// routesOn checks that conversations are served and keep their cache, and that the last replica is still exact.
func routesOn(t *testing.T, g *gateway) {
	t.Helper()
	for _, r := range texts(8000, 4, 10) {
		g.send(r)
		rig.Equal(t, "a second turn's hit", g.send(r.then(1, 1)).cached, 10*block)
	}
	index := g.index()
	if last := index[len(index)-1]; !isExact(last) || last.Events.Faults > 0 {
		t.Errorf("the sound replica has suffered: %+v", last)
	}
}

func TestABadFrameCostsOneTargetItsExactMode(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*script){
		"cut short":    func(s *script) { s.Publish(s.payload(stored("GPU", text(2, 4), block, 100))[:90]) },
		"not msgpack":  func(s *script) { s.Publish([]byte(`{"events":[]}`)) },
		"empty":        func(s *script) { s.Publish(nil) },
		"a false size": func(s *script) { s.Publish([]byte("\x93\x01\xdd\xff\xff\xff\xff")) },
		"deep":         func(s *script) { s.Publish(bytes.Repeat([]byte{0x91}, 1<<20)) },
		"two frames":   func(s *script) { s.PublishFrames(nil, s.payload()) },
		"a bad number": func(s *script) { s.PublishFrames(nil, []byte{1}, s.payload()) },
		"oversized":    func(s *script) { s.Publish(make([]byte, zmtp.DefaultMaxMessageBytes+1)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startScript(t)
			g, r := s.follow(nil, startEngine(t)), text(1, 10)
			s.say(stored("GPU", r, block, 1))
			g.believes(0, r, match{GPU: 10 * block})
			spoil(s)
			g.await(0, "to count the fault", func(t target) bool { return t.Events.Faults > 0 && !isExact(t) && t.Reason != "" })
			g.believes(0, r, match{})
			routesOn(t, g)

			// A reset leaves nothing unknown, so the stream is whole again.
			rig.Eventually(t, "the target is exact again", func() bool {
				// It is repeated, since no replay gets past an oversized batch to what a reconnection has missed.
				s.say(kvevent.Event{Type: kvevent.Cleared}, stored("GPU", r, block, 1))
				return isExact(g.index()[0])
			})
			g.believes(0, r, match{GPU: 10 * block})
		})
	}
}

func TestCorruptBatchesAreWarnedOfOnceAndOutlived(t *testing.T) {
	t.Parallel()
	e, g := followed(t)
	g.awaitExact()
	e.Enable(simserver.CorruptEvents)
	prompts := texts(0, 50, 10)
	for _, r := range prompts[:20] {
		g.send(r)
	}
	g.await(0, "to count them", func(t target) bool { return t.Events.Faults == 20 && !isExact(t) })
	g.believes(0, prompts[19], match{GPU: 10 * block})
	e.Disable(simserver.CorruptEvents)
	e.send(0, prompts[20:]...)
	g.mirrorsAll(prompts...)
	rig.Equal(t, "warnings", g.Logged("level=WARN"), 1)
}

// peer serves each connection as told, and then holds it open.
func peer(t *testing.T, greeting string) string {
	l := rig.Listen(t, rig.AnyPort)
	rig.Background(t, func(ctx context.Context) error {
		var conns sync.WaitGroup
		defer conns.Wait()
		context.AfterFunc(ctx, func() { l.Close() })
		for {
			conn, err := l.Accept()
			if err != nil {
				return nil //nolint:nilerr // the test has ended
			}
			conns.Go(func() {
				defer conn.Close()
				_, _ = (&net.Buffers{[]byte(greeting)}).WriteTo(conn)
				<-ctx.Done()
			})
		}
	})
	return freePort().Bound(l).String()
}

func TestASocketThatIsNotAPublisherStallsNothing(t *testing.T) {
	t.Parallel()
	for name, sockets := range map[string]func(t *testing.T, bound kvevent.PublisherConfig) config.KVEvents{
		"silent": func(t *testing.T, _ kvevent.PublisherConfig) config.KVEvents {
			return config.KVEvents{Endpoint: peer(t, "")}
		},
		"HTTP": func(t *testing.T, _ kvevent.PublisherConfig) config.KVEvents {
			return config.KVEvents{Endpoint: peer(t, "HTTP/1.1 400 Bad Request\r\n\r\n"+strings.Repeat(" ", 64))}
		},
		"the two swapped": func(_ *testing.T, bound kvevent.PublisherConfig) config.KVEvents {
			return config.KVEvents{Endpoint: bound.ReplayEndpoint.String(), ReplayEndpoint: bound.Endpoint.String()}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := startEngine(t)
			e.sockets = sockets(t, e.Publisher(0).Config())
			g := startGateway(t, nil, e, startEngine(t))
			g.await(1, "to be exact", isExact)
			routesOn(t, g)
			g.await(0, "to say so", func(t target) bool { return !isExact(t) && strings.Contains(t.Reason, "connect") })
		})
	}
}

func TestAReplaySocketThatIsDownLeavesTheLiveStream(t *testing.T) {
	t.Parallel()
	e := startEngine(t)
	e.sockets = config.KVEvents{Endpoint: e.Publisher(0).Config().Endpoint.String(), ReplayEndpoint: peer(t, strings.Repeat("?", 64))}
	g, prompts := startGateway(t, nil, e), texts(0, 30, 10)
	e.awaitSubscriber()
	e.send(0, prompts...)
	g.mirrorsAll(prompts...)
}
