package socket_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/wire/socket"
)

// pair returns the two ends of a connection, the first of them accepted through wrap.
func pair(t *testing.T, wrap func(net.Listener) net.Listener) (ours net.Conn, theirs *net.TCPConn) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if theirs, err = net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { theirs.Close() })
	if ours, err = wrap(l).Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ours.Close() })
	return ours, theirs
}

func TestEveryByteArrivesInOrder(t *testing.T) {
	t.Parallel()
	ours, theirs := pair(t, socket.Listener)
	go func() {
		_, _ = io.Copy(theirs, struct{ io.Reader }{theirs}) // what it fails to echo is missed below
		theirs.Close()
	}()
	source := rand.NewChaCha8([32]byte{1})
	random, sent := rand.New(source), make([]byte, 24<<20)
	_, _ = source.Read(sent)
	written := make(chan error, 1)
	go func() {
		var err error
		for rest := sent; len(rest) > 0 && err == nil; {
			pieces := make([][]byte, random.IntN(10))
			for i := range pieces {
				n := min(len(rest), random.IntN(1<<random.IntN(22))) // often none, and sometimes more than a call takes
				pieces[i], rest = rest[:n], rest[n:]
			}
			if random.IntN(2) == 0 {
				err = socket.WriteAll(ours, pieces)
			} else {
				_, err = io.Copy(struct{ io.Writer }{ours}, bytes.NewReader(slices.Concat(pieces...))) // which checks the count
			}
		}
		written <- errors.Join(err, ours.(interface{ CloseWrite() error }).CloseWrite())
	}()
	got, err := io.ReadAll(ours)
	if err := errors.Join(err, <-written); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("got %d bytes of %d, equal: %v, error: %v", len(got), len(sent), bytes.Equal(got, sent), err)
	}
}

func TestErrorsAreThoseOfTheNetPackage(t *testing.T) {
	t.Parallel()
	read := func(c net.Conn) error { _, err := c.Read(make([]byte, 1)); return err }
	fill := func(c net.Conn) (err error) {
		for block := make([]byte, 1<<20); err == nil; {
			_, err = c.Write(block)
		}
		return err
	}
	reset := func(c *net.TCPConn) { _, _ = c.SetLinger(0), c.Close() }
	soon := func() time.Time { return time.Now().Add(20 * time.Millisecond) }
	for name, fail := range map[string]func(ours net.Conn, theirs *net.TCPConn) error{
		"end":            func(c net.Conn, peer *net.TCPConn) error { peer.Close(); return read(c) },
		"reset":          func(c net.Conn, peer *net.TCPConn) error { reset(peer); return read(c) },
		"broken pipe":    func(c net.Conn, peer *net.TCPConn) error { reset(peer); _ = read(c); return fill(c) },
		"read deadline":  func(c net.Conn, _ *net.TCPConn) error { _ = c.SetReadDeadline(soon()); return read(c) },
		"write deadline": func(c net.Conn, _ *net.TCPConn) error { _ = c.SetWriteDeadline(soon()); return fill(c) },
		"closed in read": func(c net.Conn, _ *net.TCPConn) error { go c.Close(); return read(c) },
		"closed in fill": func(c net.Conn, _ *net.TCPConn) error { go c.Close(); return fill(c) },
	} {
		describe := func(wrap func(net.Listener) net.Listener) (text string, timeout bool) {
			ours, theirs := pair(t, wrap)
			err := fail(ours, theirs)
			if err == nil {
				t.Fatalf("%s: no error", name)
			}
			return strings.ReplaceAll(err.Error(), ours.LocalAddr().String()+"->"+ours.RemoteAddr().String(), ""), os.IsTimeout(err)
		}
		got, gotTimeout := describe(socket.Listener)
		if want, wantTimeout := describe(func(l net.Listener) net.Listener { return l }); got != want || gotTimeout != wantTimeout {
			t.Errorf("%s: got %q (timeout: %v), want %q (timeout: %v)", name, got, gotTimeout, want, wantTimeout)
		}
	}
}

func TestATransferAllocatesNothing(t *testing.T) {
	ours, theirs := pair(t, socket.Listener)
	back, message := socket.Direct(theirs), make([]byte, 100)
	if n := testing.AllocsPerRun(100, func() {
		_, sendErr := ours.Write(message)
		if _, err := io.ReadFull(back, message); sendErr != nil || err != nil {
			t.Fatal(sendErr, err)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
