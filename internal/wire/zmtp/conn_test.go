package zmtp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

func TestHandshakeAcceptsOnlyMatchingSockets(t *testing.T) {
	for kind, valid := range map[zmtp.Kind]string{
		zmtp.Pub: "SUB XSUB", zmtp.Sub: "PUB XPUB", zmtp.Router: "DEALER REQ ROUTER", zmtp.Dealer: "DEALER REP ROUTER",
	} {
		for peer := range strings.FieldsSeq("PUB XPUB SUB XSUB REQ REP DEALER ROUTER PUSH PAIR") {
			_, _, err := scripted(kind, zmtp.Options{}, strings.NewReader(hello(peer)))
			if (err == nil) != slices.Contains(strings.Fields(valid), peer) {
				t.Errorf("%s with %s: %v", kind, peer, err)
			}
		}
	}
}

func TestHandshakeNamesTheFault(t *testing.T) {
	v31 := greeting(3, 1, "NULL")
	for want, says := range map[string]string{
		"not a ZeroMQ socket":      "HTTP/1.1 400 Bad Request\r\n",
		"does not speak ZMTP 3":    greeting(1, 0, "")[:11],
		`wants "CURVE" security`:   greeting(3, 1, "CURVE"),
		"message came before":      v31 + short(0, "x"),
		`"PING" came before READY`: v31 + command("PING", "\x00\x00"),
		`reports "go away"`:        v31 + command("ERROR", "\x07go away"),
		"READY is malformed":       v31 + command("READY", "\x0bSocket-Type\xff\xff\xff\xffPUB"),
		"needs PUB or XPUB":        hello("ROUTER"),
	} {
		_, peer, err := scripted(zmtp.Sub, zmtp.Options{}, strings.NewReader(says))
		if !errors.Is(err, zmtp.ErrProtocol) || !strings.Contains(err.Error(), want) || !peer.closed {
			t.Errorf("got %v (closed: %v), want %q", err, peer.closed, want)
		}
	}
}

func TestHandshakeGivesUpOnASilentPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, patience := range []time.Duration{time.Second, time.Hour} {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			ours, _ := net.Pipe()
			start := time.Now()
			_, err := zmtp.Handshake(ctx, ours, zmtp.Sub, zmtp.Options{})
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != min(patience, zmtp.HandshakeTimeout) {
				t.Errorf("got %v after %s of virtual time", err, time.Since(start))
			}
		}
	})
}

func TestSubscribeFollowsThePeersVersion(t *testing.T) {
	for minor, want := range []string{short(0, "\x01kv"), command("SUBSCRIBE", "kv")} {
		c, peer, err := scripted(zmtp.Sub, zmtp.Options{}, strings.NewReader(greeting(3, byte(minor), "NULL")+ready("PUB")))
		check(t, err)
		check(t, c.Subscribe("kv"))
		if peer.heard.String() != want {
			t.Errorf("a 3.%d peer heard %q", minor, peer.heard.String())
		}
	}
}

// drain returns the messages up to the first error.
func drain(c *zmtp.Conn) (string, error) {
	var all strings.Builder
	for {
		frames, err := c.Recv()
		if err != nil {
			return all.String(), err
		}
		fmt.Fprintf(&all, "%q", frames)
	}
}

func TestRecvTakesBothSubscriptionFormsAndAnswersPings(t *testing.T) {
	c, peer, err := scripted(zmtp.Pub, zmtp.Options{}, strings.NewReader(hello("SUB")+
		short(0, "\x01a")+command("SUBSCRIBE", "b")+command("NEW", "x")+command("CANCEL", "b")+
		short(1, "c")+command("PING", "\x00\x0aecho")+longHeader(0, 1)+"d"))
	check(t, err)
	if got, err := drain(c); got != `["\x01a"]["\x01b"]["\x00b"]["c" "d"]` || !errors.Is(err, io.EOF) {
		t.Errorf("got %s, %v", got, err)
	}
	if peer.heard.String() != command("PONG", "echo") {
		t.Errorf("the peer heard %q", peer.heard.String())
	}
}

func TestRecvRefusesForGood(t *testing.T) {
	for name, c := range map[string]struct {
		says string
		want error
	}{
		"a frame over the limit": {longHeader(0, 11), zmtp.ErrTooLarge},
		"a size beyond int":      {longHeader(0, 1<<64-1), zmtp.ErrTooLarge},
		"frames that add up":     {short(1, "123456") + short(0, "12345"), zmtp.ErrTooLarge},
		"endless empty frames":   {strings.Repeat(short(1, ""), zmtp.MaxFrames+1), zmtp.ErrTooLarge},
		"a huge command":         {longHeader(4, zmtp.MaxCommandBytes+1), zmtp.ErrTooLarge},
		"reserved flags":         {short(8, ""), zmtp.ErrProtocol},
		"a command in parts":     {short(5, "\x01X"), zmtp.ErrProtocol},
		"a command's cut name":   {short(4, "\x09X"), zmtp.ErrProtocol},
		"a bare PING":            {command("PING", ""), zmtp.ErrProtocol},
		"an end within a frame":  {longHeader(0, 5), io.ErrUnexpectedEOF},
		"an end between frames":  {short(1, "x"), io.ErrUnexpectedEOF},
	} {
		conn, _, err := scripted(zmtp.Sub, zmtp.Options{MaxMessageBytes: 10}, strings.NewReader(hello("PUB")+short(0, "0123456789")+c.says))
		check(t, err)
		got, err := drain(conn)
		if _, again := conn.Recv(); got != `["0123456789"]` || !errors.Is(err, c.want) || !errors.Is(again, c.want) {
			t.Errorf("%s: got %s, %v and then %v", name, got, err, again)
		}
	}
}

func TestMessagesCrossASocketUnchanged(t *testing.T) {
	dealer, router := pair(t)
	size := rapid.OneOf(rapid.IntRange(0, 3), rapid.IntRange(254, 257), rapid.IntRange(0, 200_000))
	rapid.Check(t, func(t *rapid.T) {
		var want [][]byte
		for i, n := range rapid.SliceOfN(size, 1, 6).Draw(t, "sizes") {
			want = append(want, bytes.Repeat([]byte{byte(i), 1, 2, 3, 4, 5, 6}, n/7+1)[:n])
		}
		sent := make(chan error, 1)
		go func() { sent <- dealer.Send(want...) }()
		got, err := router.Recv()
		if err := errors.Join(err, <-sent); err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("the message changed (%v)", err)
		}
	})
}

func TestADeadlineBetweenMessagesIsHarmlessAndCloseUnblocks(t *testing.T) {
	dealer, router := pair(t)
	check(t, router.SetDeadline(time.Unix(1, 0)))
	if _, err := router.Recv(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	check(t, router.SetDeadline(time.Time{}))
	check(t, dealer.Send([]byte("x")))
	go func() {
		must(dealer.Recv())
		router.Close()
	}()
	check(t, router.Send(must(router.Recv())...))
	if _, err := router.Recv(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestSendAndRecvMakeNoGarbage(t *testing.T) {
	dealer, router := pair(t)
	message := [][]byte{nil, make([]byte, 8), make([]byte, 10_000)}
	if n := testing.AllocsPerRun(50, func() {
		check(t, dealer.Send(message...))
		must(router.Recv())
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func memory() (live, allocated int) {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc), int(m.TotalAlloc)
}

func TestMemoryFollowsWhatArrives(t *testing.T) {
	const huge = 16 << 20
	says := hello("PUB") + short(1, "") + longHeader(0, huge) + strings.Repeat("x", huge) +
		short(0, "small") + longHeader(0, zmtp.DefaultMaxMessageBytes) + "only a claim"
	c, _, err := scripted(zmtp.Sub, zmtp.Options{}, strings.NewReader(says))
	check(t, err)

	before, _ := memory()
	must(c.Recv())
	must(c.Recv())
	live, allocated := memory()
	if live-before > huge/16 {
		t.Errorf("a past message holds %d bytes", live-before)
	}
	_, err = c.Recv()
	if _, after := memory(); !errors.Is(err, io.ErrUnexpectedEOF) || after-allocated > huge/16 {
		t.Errorf("a claim took %d bytes, and gave %v", after-allocated, err)
	}
}

// FuzzRecv checks the limits, and that the way in which a stream is cut into reads has no effect.
func FuzzRecv(f *testing.F) {
	f.Add(uint8(zmtp.Sub), []byte(hello("PUB")+short(1, "kv")+command("PING", "\x00\x01x")+longHeader(0, 3)+"abc"))
	f.Add(uint8(zmtp.Pub), []byte(hello("XSUB")+command("SUBSCRIBE", "a")+short(0, "\x00a")+command("ERROR", "\x01x")))
	f.Add(uint8(zmtp.Dealer), []byte(greeting(3, 0, "NULL")+ready("ROUTER")+short(1, "")+longHeader(0, 1<<40)))
	f.Fuzz(func(t *testing.T, kind uint8, says []byte) {
		const limit = 100
		play := func(r io.Reader) string {
			c, peer, err := scripted(zmtp.Kind(kind%4), zmtp.Options{MaxMessageBytes: limit}, r)
			var log strings.Builder
			for err == nil {
				var frames [][]byte
				if frames, err = c.Recv(); err == nil && (len(frames) == 0 || len(frames) > zmtp.MaxFrames || len(bytes.Join(frames, nil)) > limit) {
					t.Fatalf("accepted %q", frames)
				}
				fmt.Fprintf(&log, "%q", frames)
			}
			return fmt.Sprint(log.String(), err, peer.heard.String())
		}
		if whole, slow := play(bytes.NewReader(says)), play(iotest.OneByteReader(bytes.NewReader(says))); whole != slow {
			t.Fatalf("at once: %s\nbyte by byte: %s", whole, slow)
		}
	})
}
