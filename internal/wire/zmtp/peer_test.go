package zmtp_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// script is a peer that says what it was given, whatever it hears.
type script struct {
	net.Conn
	says   io.Reader
	heard  bytes.Buffer
	closed bool
}

func (s *script) Read(p []byte) (int, error)  { return s.says.Read(p) }
func (s *script) Write(p []byte) (int, error) { return s.heard.Write(p) }

func (s *script) Close() error {
	s.closed = true
	return nil
}

func greeting(major, minor byte, mechanism string) string {
	return "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f" + string([]byte{major, minor}) + mechanism + strings.Repeat("\x00", 52-len(mechanism))
}

func short(flags byte, body string) string { return string([]byte{flags, byte(len(body))}) + body }

func longHeader(flags byte, size uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte{flags | 2}, size))
}

func command(name, data string) string { return short(4, string([]byte{byte(len(name))})+name+data) }

func ready(socketType string) string {
	return command("READY", "\x08Identity\x00\x00\x00\x00\x0bsocket-type\x00\x00\x00"+string([]byte{byte(len(socketType))})+socketType)
}

func hello(socketType string) string { return greeting(3, 1, "NULL") + ready(socketType) }

// scripted shakes hands with a peer that says the given bytes, and forgets what it has heard so far.
func scripted(kind zmtp.Kind, opts zmtp.Options, says io.Reader) (*zmtp.Conn, *script, error) {
	s := &script{says: says}
	c, err := zmtp.Handshake(context.Background(), s, kind, opts)
	s.heard.Reset()
	return c, s, err
}

var anyPort = zmtp.Endpoint{Network: "tcp", Host: "127.0.0.1"}

// pair returns the two ends of a TCP connection, whose handshakes' context has ended.
func pair(t testing.TB) (dealer, router *zmtp.Conn) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	l := must(zmtp.Listen(anyPort))
	defer l.Close()
	accepted := make(chan *zmtp.Conn)
	go func() { accepted <- must(zmtp.Handshake(ctx, must(l.Accept()), zmtp.Router, zmtp.Options{})) }()
	dealer, router = must(zmtp.Dial(ctx, anyPort.Bound(l), zmtp.Dealer, zmtp.Options{})), <-accepted
	for _, c := range []*zmtp.Conn{dealer, router} {
		check(t, c.SetDeadline(time.Now().Add(time.Minute)))
		t.Cleanup(func() { c.Close() })
	}
	return dealer, router
}
