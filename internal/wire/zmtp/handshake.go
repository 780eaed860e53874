package zmtp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"
)

// Kind is the ZeroMQ socket type that our side of a connection plays.
type Kind uint8

// The kinds of socket.
const (
	Pub Kind = iota
	Sub
	Router
	Dealer
)

// String returns the kind's name on the wire.
func (k Kind) String() string {
	return [...]string{Pub: "PUB", Sub: "SUB", Router: "ROUTER", Dealer: "DEALER"}[k]
}

// peers returns the socket types that k may talk to.
func (k Kind) peers() []string {
	switch k {
	case Pub:
		return []string{"SUB", "XSUB"}
	case Sub:
		return []string{"PUB", "XPUB"}
	case Router:
		return []string{"DEALER", "REQ", "ROUTER"}
	default:
		return []string{"ROUTER", "REP", "DEALER"}
	}
}

// HandshakeTimeout bounds a handshake whose context allows longer.
const HandshakeTimeout = 10 * time.Second

// Where the parts of a greeting begin.
const (
	greetingMajor     = 10
	greetingMinor     = 11
	greetingMechanism = 12
	greetingAsServer  = 32
	greetingBytes     = 64
)

// Dial connects to e and shakes hands. ctx bounds those two steps and has no hold on the connection after them.
func Dial(ctx context.Context, e Endpoint, kind Kind, opts Options) (*Conn, error) {
	if e.Wildcard() || e.Network == "tcp" && e.Port == 0 {
		return nil, fmt.Errorf("connect to %s: that is an address to bind; name the peer's host and port", e)
	}
	var dialer net.Dialer
	nc, err := dialer.DialContext(ctx, e.Network, e.address())
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", e, err)
	}
	c, err := Handshake(ctx, nc, kind, opts)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", e, err)
	}
	return c, nil
}

// Handshake takes over nc and closes it on failure. ctx bounds the handshake and has no hold on the connection after it.
func Handshake(ctx context.Context, nc net.Conn, kind Kind, opts Options) (*Conn, error) {
	if tcp, ok := nc.(*net.TCPConn); ok {
		// An idle engine sends nothing, so only keep-alive can tell it from one whose host is gone, here within 25 s.
		// A system that lacks one of the settings still has a usable connection.
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3})
	}
	c := &Conn{
		nc:       nc,
		kind:     kind,
		maxBytes: cmp.Or(max(opts.MaxMessageBytes, 0), DefaultMaxMessageBytes),
		in:       bufio.NewReaderSize(nc, readBufferBytes),
	}

	ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { nc.Close() })
	err := c.greet()
	if err == nil {
		err = c.ready()
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		nc.Close()
		return nil, fmt.Errorf("ZeroMQ handshake: %w", err)
	}
	return c, nil
}

// greet agrees on the version and the security mechanism.
func (c *Conn) greet() error {
	g := [greetingBytes]byte{0: 0xff, greetingMajor - 1: 0x7f, greetingMajor: 3, greetingMinor: 1}
	copy(g[greetingMechanism:], "NULL")
	if _, err := c.nc.Write(g[:]); err != nil {
		return err
	}

	// Each part is judged as it arrives: a peer of another protocol or version may never send 64 bytes.
	if _, err := io.ReadFull(c.in, g[:1]); err != nil {
		return err
	}
	if g[0] != 0xff {
		return fmt.Errorf("%w: the peer is not a ZeroMQ socket; check the port", ErrProtocol)
	}
	if _, err := io.ReadFull(c.in, g[1:greetingMinor]); err != nil {
		return err
	}
	if g[greetingMajor-1]&1 == 0 || g[greetingMajor] < 3 {
		return fmt.Errorf("%w: the peer does not speak ZMTP 3, which came with libzmq 4", ErrProtocol)
	}
	if _, err := io.ReadFull(c.in, g[greetingMinor:]); err != nil {
		return err
	}
	if m := bytes.TrimRight(g[greetingMechanism:greetingAsServer], "\x00"); string(m) != "NULL" {
		return fmt.Errorf("%w: the peer wants %q security, and only NULL is supported", ErrProtocol, m)
	}
	c.peerIs30 = g[greetingMajor] == 3 && g[greetingMinor] == 0
	return nil
}

// ready exchanges socket types.
func (c *Conn) ready() error {
	const property = "Socket-Type"
	metadata := append([]byte{byte(len(property))}, property...)
	metadata = binary.BigEndian.AppendUint32(metadata, uint32(len(c.kind.String())))
	if err := c.sendCommand("READY", append(metadata, c.kind.String()...)); err != nil {
		return err
	}

	flags, size, err := c.readHeader()
	if err != nil {
		return err
	}
	if flags&flagCommand == 0 {
		return fmt.Errorf("%w: a message came before READY", ErrProtocol)
	}
	name, data, err := c.readCommand(size)
	if err != nil {
		return err
	}
	if string(name) != "READY" {
		return fmt.Errorf("%w: the command %q came before READY", ErrProtocol, name)
	}
	peer, ok := findProperty(data, property)
	if !ok {
		return fmt.Errorf("%w: the peer's READY is malformed or names no socket type", ErrProtocol)
	}
	if !slices.Contains(c.kind.peers(), peer) {
		return fmt.Errorf("%w: the peer is a %.16q socket, and a %s needs %s; check the port",
			ErrProtocol, peer, c.kind, strings.Join(c.kind.peers(), " or "))
	}
	return nil
}

func findProperty(metadata []byte, want string) (value string, ok bool) {
	for {
		name, rest, ok := cutShortString(metadata)
		if !ok || len(rest) < 4 {
			return "", false
		}
		size, rest := binary.BigEndian.Uint32(rest), rest[4:]
		if uint64(size) > uint64(len(rest)) {
			return "", false
		}
		if strings.EqualFold(string(name), want) {
			return string(rest[:size]), true
		}
		metadata = rest[size:]
	}
}

// cutShortString splits off a string that follows its one-byte length.
func cutShortString(b []byte) (s, rest []byte, ok bool) {
	if len(b) == 0 || int(b[0]) >= len(b) {
		return nil, nil, false
	}
	end := 1 + int(b[0])
	return b[1:end], b[end:], true
}
