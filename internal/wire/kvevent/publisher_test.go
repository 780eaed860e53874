package kvevent_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop"), goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

var anyPort = zmtp.Endpoint{Network: "tcp", Host: "127.0.0.1"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func run(t *testing.T, config kvevent.PublisherConfig) *kvevent.Publisher {
	p := must(kvevent.NewPublisher(config))
	var wg sync.WaitGroup
	wg.Go(func() { p.Run(t.Context()) })
	t.Cleanup(wg.Wait)
	return p
}

// join subscribes conn, and waits until it is the nth subscriber.
func join(t *testing.T, p *kvevent.Publisher, conn *zmtp.Conn, topic string, n int) *zmtp.Conn {
	t.Helper()
	t.Cleanup(func() { conn.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := errors.Join(conn.SetDeadline(time.Now().Add(time.Minute)), conn.Subscribe(topic), p.AwaitSubscribers(ctx, n)); err != nil {
		t.Fatal(err)
	}
	return conn
}

func dial(t *testing.T, p *kvevent.Publisher) *zmtp.Conn {
	return must(zmtp.Dial(t.Context(), p.Config().Endpoint, zmtp.Sub, zmtp.Options{}))
}

func expect(t *testing.T, conn *zmtp.Conn, wantSeq uint64, want string) {
	t.Helper()
	seq, payload, err := kvevent.ParseMessage(must(conn.Recv()))
	if err != nil || seq != wantSeq || string(payload) != want {
		t.Fatalf("got %d %.20q, %v; want %d %.20q", seq, payload, err, wantSeq, want)
	}
}

func TestSubscribersGetTheirTopicAndSeeGaps(t *testing.T) {
	p := run(t, kvevent.PublisherConfig{Endpoint: anyPort, Topic: "kv@a"})
	p.Publish([]byte("before anyone listens"))
	all, some := join(t, p, dial(t, p), "", 1), join(t, p, dial(t, p), "kv@", 2)
	p.PublishFrames([]byte("other"), []byte("odd"))
	p.Withhold([]byte("lost"))
	p.Publish([]byte("live"))

	if _, _, err := kvevent.ParseMessage(must(all.Recv())); err == nil || !strings.Contains(err.Error(), "2 frames") {
		t.Errorf("a message of two frames gave %v", err)
	}
	expect(t, all, 2, "live")
	expect(t, some, 2, "live")
}

func TestPublisherConnectsOutAndComesBack(t *testing.T) {
	l := must(zmtp.Listen(anyPort))
	defer l.Close()
	p := run(t, kvevent.PublisherConfig{Endpoint: anyPort.Bound(l)})
	for seq := range uint64(3) {
		conn := join(t, p, must(zmtp.Handshake(t.Context(), must(l.Accept()), zmtp.Sub, zmtp.Options{})), "", 1)
		p.Publish([]byte("x"))
		expect(t, conn, seq, "x")
		p.Disconnect()
		if _, err := conn.Recv(); !errors.Is(err, io.EOF) {
			t.Fatalf("after Disconnect: %v", err)
		}
	}
}

func TestBindsFollowsVLLM(t *testing.T) {
	for endpoint, want := range map[string]bool{
		"tcp://*:5557": true, "tcp://[::]:5557": true, "tcp://[::1]:5557": true, "ipc:///run/kv": true,
		"tcp://127.0.0.1:0": true, "tcp://0.0.0.0:5557": false, "tcp://gateway:5557": false,
	} {
		if got := kvevent.Binds(must(zmtp.ParseEndpoint(endpoint))); got != want {
			t.Errorf("Binds(%s) = %v", endpoint, got)
		}
	}
}

func TestASlowSubscriberLosesBatchesAndHoldsUpNobody(t *testing.T) {
	p := run(t, kvevent.PublisherConfig{Endpoint: anyPort, HighWaterMark: 4})
	slow, quick := join(t, p, dial(t, p), "", 1), join(t, p, dial(t, p), "", 2)
	const batches = 400 // 100 MiB, more than sockets buffer
	payload := strings.Repeat("x", 256<<10)
	for seq := range uint64(batches) {
		p.Publish([]byte(payload))
		expect(t, quick, seq, payload)
	}
	dropped := p.Dropped()
	if dropped == 0 {
		t.Fatal("nothing was dropped")
	}
	for range batches - dropped {
		must(slow.Recv())
	}
	p.Publish([]byte("caught up"))
	expect(t, slow, batches, "caught up")
}

func TestReplayBringsWhatTheBufferHolds(t *testing.T) {
	for _, withoutTopic := range []bool{false, true} {
		p := run(t, kvevent.PublisherConfig{
			Endpoint: anyPort, ReplayEndpoint: anyPort, Topic: "kv", BufferSteps: 3, ReplayWithoutTopic: withoutTopic,
		})
		for _, payload := range []string{"a", "b", "c", "d"} {
			p.Publish([]byte(payload))
		}
		p.Withhold([]byte("e"))
		for from, want := range map[uint64][]string{0: {"2c", "3d", "4e"}, 3: {"3d", "4e"}, 5: nil, 1 << 63: nil} {
			var got []string
			err := kvevent.Replay(t.Context(), p.Config().ReplayEndpoint, from, func(seq uint64, payload []byte) error {
				got = append(got, fmt.Sprintf("%d%s", seq, payload))
				return nil
			})
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("without topic %v, from %d: got %v, %v; want %v", withoutTopic, from, got, err, want)
			}
		}
	}
}

func TestReplayStopsWhenItsCallerDoes(t *testing.T) {
	p := run(t, kvevent.PublisherConfig{Endpoint: anyPort, ReplayEndpoint: anyPort})
	for range 10 {
		p.Publish(nil)
	}
	enough := errors.New("enough")
	if err := kvevent.Replay(t.Context(), p.Config().ReplayEndpoint, 0, func(uint64, []byte) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("got %v, want the callback's error", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	calls := 0
	err := kvevent.Replay(ctx, p.Config().ReplayEndpoint, 0, func(uint64, []byte) error {
		calls++
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) || calls != 1 {
		t.Errorf("got %v after %d batches", err, calls)
	}
}

func TestReplayNamesAnEnginesFault(t *testing.T) {
	for want, answer := range map[string]func(*zmtp.Conn) error{
		"no message for 2s":           func(*zmtp.Conn) error { return nil },
		"EOF":                         (*zmtp.Conn).Close,
		"has 1 frames":                func(c *zmtp.Conn) error { return c.Send(nil) },
		"sequence number of 3 bytes;": func(c *zmtp.Conn) error { return c.Send(nil, []byte("abc"), nil) },
	} {
		t.Run(want, func(t *testing.T) {
			l := must(zmtp.Listen(anyPort))
			defer l.Close()
			done := make(chan error)
			go func() {
				done <- kvevent.Replay(t.Context(), anyPort.Bound(l), 0, func(uint64, []byte) error { return nil })
			}()
			conn := must(zmtp.Handshake(t.Context(), must(l.Accept()), zmtp.Router, zmtp.Options{}))
			defer conn.Close()
			must(conn.Recv())
			if err := answer(conn); err != nil {
				t.Fatal(err)
			}
			err := <-done
			if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, os.ErrDeadlineExceeded) != strings.HasPrefix(want, "no message") {
				t.Errorf("got %v", err)
			}
		})
	}
}
