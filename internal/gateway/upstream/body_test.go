package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

const chunkedHead = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

// script is a connection that takes any request, and answers so many bytes at a time.
type script struct {
	net.Conn
	rest []byte
	step int
}

func (s *script) Write(p []byte) (int, error) { return len(p), nil }
func (s *script) Close() error                { return nil }

func (s *script) Read(p []byte) (int, error) {
	if len(s.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, s.rest[:min(s.step, len(s.rest))])
	s.rest = s.rest[n:]
	return n, nil
}

// receive returns the body of a chunked answer, and whether its connection was then kept.
func receive(t *testing.T, framed string, step int) (data []byte, kept bool, err error) {
	c, err := New(Options{URL: "http://engine", MaxIdle: 1, IdleTimeout: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	resp, err := c.exchange(t.Context(), newConn(&script{rest: []byte(chunkedHead + framed), step: step}), &Request{Path: "/"})
	if err != nil {
		t.Fatal(err)
	}
	data, err = io.ReadAll(resp.Body)
	resp.Body.Close()
	return data, c.takeIdle() != nil, err
}

func FuzzChunksAgreeWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		"0\r\n\r\n", "5\r\nhello\r\nA;name=value\r\n0123456789\r\n000 \r\nTrailer: x\r\n\r\n", "3\r\n\r\n0\r\n0\r\n\r\nmore",
		"5\r\nhel", "5\r\nhello0\r\n\r\n", "g\r\n", "\r\n", "10000000000000001\r\na\r\n0\r\n\r\n", "1\r\na\r\n0\r\n",
	} {
		f.Add(seed, uint8(1))
		f.Add(seed, uint8(60))
	}
	f.Fuzz(func(t *testing.T, framed string, step uint8) {
		got, _, err := receive(t, framed, int(step)+1)
		if atOnce, _, errAtOnce := receive(t, framed, 1<<20); !bytes.Equal(got, atOnce) || (err == nil) != (errAtOnce == nil) {
			t.Fatalf("in pieces %q and %v, at once %q and %v", got, err, atOnce, errAtOnce)
		}
		resp, headErr := http.ReadResponse(bufio.NewReader(strings.NewReader(chunkedHead+framed)), nil)
		if headErr != nil {
			t.Fatal(headErr)
		}
		defer resp.Body.Close()
		// Ours passes over faults in what it drops, so it may read further.
		want, wantErr := io.ReadAll(resp.Body)
		if !bytes.HasPrefix(got, want) || wantErr == nil && (err != nil || len(got) != len(want)) {
			t.Fatalf("got %q and %v, want %q and %v", got, err, want, wantErr)
		}
	})
}

func TestAChunkedAnswerThatIsCutShortLooksBroken(t *testing.T) {
	const framed = "5;x\r\nhello\r\n1\r\n!\r\n0\r\nTrailer: x\r\n\r\n"
	for end := range len(framed) {
		if _, kept, err := receive(t, framed[:end], 7); !errors.Is(err, io.ErrUnexpectedEOF) || kept {
			t.Errorf("after %q: %v, and the connection kept: %v", framed[:end], err, kept)
		}
	}
	if data, kept, err := receive(t, framed, 7); string(data) != "hello!" || !kept || err != nil {
		t.Errorf("whole: %q, %v, and the connection kept: %v", data, err, kept)
	}
}

func TestMalformedChunksAreAnError(t *testing.T) {
	for _, framed := range []string{
		"\r\n", "-1\r\n", "1x\r\na\r\n", "1\r\nab\r\n", "1\r\na\r\r", "10000000000000001\r\na\r\n0\r\n\r\n",
		"1;" + strings.Repeat("x", maxFramingBytes), "0\r\n" + strings.Repeat("Trailer: x\r\n", maxFramingBytes),
	} {
		if _, kept, err := receive(t, framed, 1000); !errors.Is(err, errFraming) || kept {
			t.Errorf("%.30q: %v, and the connection kept: %v", framed, err, kept)
		}
	}
}

func TestAConnectionWithBytesAfterTheAnswerIsNotKept(t *testing.T) {
	for _, step := range []int{len(chunkedHead), 1000} { // read past the head's buffer, and through it
		if data, kept, err := receive(t, "1\r\na\r\n0\r\n\r\nmore", step); string(data) != "a" || kept || err != nil {
			t.Errorf("%d at a time: %q, %v, and the connection kept: %v", step, data, err, kept)
		}
	}
}
