package field_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/tests/rig"
)

// inLockStep has the engine send each piece only once the client has read the one before, so that a byte which the
// gateway kept back would stop the stream.
func inLockStep(t *testing.T, g *gateway, f fleet, encoding string, pieces []string) {
	t.Helper()
	taken := make(chan struct{}, len(pieces))
	f.set(doing(func(c *call) {
		if encoding != "" {
			c.w.Header().Set("Content-Encoding", encoding)
		}
		c.head()
		for _, piece := range pieces {
			c.send(piece)
			c.waitFor(taken)
		}
	}))
	resp, err := g.open(g.clients, chat("stream", streamed).with("Accept-Encoding", "gzip"))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	defer time.AfterFunc(rig.Patience, func() { resp.Body.Close() }).Stop()
	for i, piece := range pieces {
		if got, err := readString(resp.Body, len(piece)); got != piece {
			t.Fatalf("piece %d is %.100q (%v), want %.100q", i, got, err, piece)
		}
		taken <- struct{}{}
	}
	if rest := rig.Read(resp, nil); rest.Body != "" || rest.Err != nil || rest.Header.Get("Content-Encoding") != encoding {
		t.Errorf("the stream ended with %v, in the encoding %q", rest, rest.Header.Get("Content-Encoding"))
	}
}

func bytewise(s string) (pieces []string) {
	for i := range len(s) {
		pieces = append(pieces, s[i:i+1])
	}
	return pieces
}

func TestEveryByteOfAStreamIsFlushedAtOnce(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		f := newFleet(t, 1)
		g := start(t, f, protocol)
		// The first event goes in one piece, since the gateway waits to see whether it is an error.
		for _, end := range []string{"\n", "\r\n", "\r"} {
			lines := func(s string) string { return strings.ReplaceAll(s, "\n", end) }
			rest := comment + "event: x\nid: 7\ndata:{\"content\":\"é😀\"}\n\n" + doneEvent
			inLockStep(t, g, f, "", append([]string{lines(comment + tokenEvent)}, bytewise(lines(rest))...))
		}
		line := `data: {"content":"` + strings.Repeat(text("long", 1<<17), 4)
		inLockStep(t, g, f, "", []string{line, "\"}\n\n", line + "\"}\n\n", doneEvent})

		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		fmt.Fprint(zip, tokenEvent, doneEvent)
		must(zip.Close())
		inLockStep(t, g, f, "gzip", bytewise(packed.String()))
	})
}

func TestACutStreamLooksBrokenAndIsNotReplayed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		for name, sent := range map[string]string{"between events": tokenEvent, "within one": tokenEvent + tokenEvent[:25]} {
			for how, die := range map[string]func(*call){"drop": (*call).drop, "reset": (*call).reset, "death": func(c *call) { c.engine.kill() }} {
				read := newGate()
				f := newFleet(t, 2, doing(func(c *call) {
					c.send(sent)
					c.waitFor(read.opened)
					die(c)
				}))
				g := start(t, f, protocol)
				resp, err := g.open(g.clients, chat("cut", streamed))
				if err != nil {
					t.Fatal(err)
				}
				got, _ := readString(resp.Body, len(sent))
				read.open()
				if rest := rig.Read(resp, nil); got != sent || rest.Body != "" || rest.Err == nil {
					t.Errorf("%s %s: got %q and then %v", how, name, got, rest)
				}
				g.AwaitIdle()
				f.only("cut")
				g.Stop()
			}
		}
	})
}

// With no chunked framing the end of the connection is the end of the body, and only half an event gives a death away.
func TestAnUnframedStreamThatEndsWithinAnEventLooksBroken(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, doing(func(c *call) {
		fmt.Fprint(c.socket, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n", tokenEvent, tokenEvent[:25])
		c.drop()
	}))
	if got := start(t, f).do(chat("cut", streamed)); got.Err == nil || got.Body != tokenEvent+tokenEvent[:25] {
		t.Errorf("got %v", got)
	}
}

func TestAClientThatStopsReadingHoldsBackItsEngineAndIsDropped(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		hurried(t, dnsFactor, func(t testing.TB, factor float64) {
			// The kernel's buffers on the two connections take some MiB whatever the gateway does.
			const bound = 48 << 20
			var sent atomic.Int64
			events := strings.Repeat(tokenEvent, 1000)
			f := newFleet(t, 1, doing(func(c *call) {
				for c.stream && sent.Add(int64(len(events))) < bound {
					c.send(events)
				}
				c.answer()
			}))
			g := start(t, f, protocol, faster(factor))
			began := time.Now()
			resp, err := g.open(g.clients, chat("stalled", streamed))
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			g.serveMany("beside", 5)
			v := f.only("stalled")
			rig.Eventually(t, "the stream ends", func() bool { return closed(v.ended) })
			if waited := time.Since(began); !v.hungUp.Load() || waited < g.Config.Server.ClientWriteTimeout/2 {
				t.Errorf("it ended after %v and %d bytes", waited, sent.Load())
			}
			if _, err := io.Copy(io.Discard, resp.Body); err == nil {
				t.Error("the stream ended cleanly")
			}
			g.AwaitIdle()
			g.ejectedNobody()
		})
	})
}

func TestARefusalAfterTheHeadIsOutReachesTheClientAndEjectsNobody(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	f := newFleet(t, 2)
	f[1].set(doing(refusing(http.StatusBadRequest)))
	g := start(t, f)
	for i := range g.Config.Health.UnhealthyThreshold + 1 {
		fail := newGate()
		f[0].set(doing(func(c *call) {
			c.send(strings.Repeat(comment, 8000)) // too much to hold back, so the head goes out as it would after 30 s
			c.waitFor(fail.opened)
			c.failWithin(http.StatusServiceUnavailable)
		}))
		var resp *http.Response
		var err error
		if g.through("e0", func() { resp, err = g.open(g.clients, chat(named(i), streamed)) }); err != nil {
			t.Fatal(err)
		}
		fail.open()
		got := rig.Read(resp, nil)
		got.Body = strings.ReplaceAll(got.Body, comment, "")
		if !strings.Contains(got.Body, "the engine's own words") || !strings.HasSuffix(got.Body, `"code":400}}`+"\n\n") || len(f.attempts(named(i))) != 2 {
			t.Errorf("got %v after %d attempts", got, len(f.attempts(named(i))))
		}
	}
	g.ejectedNobody()
}
