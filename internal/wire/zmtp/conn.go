// Package zmtp speaks ZeroMQ's wire protocol, ZMTP 3.0 and 3.1 with the NULL mechanism, as PUB, SUB, ROUTER or DEALER.
//
// A Conn is one connection to one peer. Queues, fan-out and reconnecting are the caller's, and a ROUTER needs no
// identity frame. The package imports only the standard library.
package zmtp

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// Limits on what a peer may send.
const (
	DefaultMaxMessageBytes = 64 << 20
	MaxFrames              = 256 // in one message
	MaxCommandBytes        = 64 << 10
)

const (
	readBufferBytes = 32 << 10
	keepBytes       = 1 << 20 // a larger buffer serves one message only
	maxPingContext  = 16
)

const (
	flagMore = 1 << iota
	flagLong
	flagCommand
)

var (
	// ErrTooLarge says that the peer went over a limit.
	ErrTooLarge = errors.New("message too large")
	// ErrProtocol says that the peer broke the protocol, or speaks another.
	ErrProtocol = errors.New("protocol error")
)

// Options are a connection's settings.
type Options struct {
	// MaxMessageBytes bounds the sum of a received message's frames. 0 means DefaultMaxMessageBytes.
	MaxMessageBytes int
}

// Conn is a connection whose handshake is done. One goroutine at a time may call Recv; any may call the rest.
type Conn struct {
	nc       net.Conn
	kind     Kind
	maxBytes int
	peerIs30 bool // ZMTP 3.0 subscribes by message, 3.1 by command

	in      *bufio.Reader
	body    []byte // the frames of the message being read, end to end
	ends    []int  // where each ends in body
	frames  [][]byte
	command []byte
	broken  error // why the stream is no longer at the start of a message

	mu  sync.Mutex // guards out and writes to nc
	out []byte
}

// Subscribe asks a publisher for the messages whose first frame begins with topic.
func (c *Conn) Subscribe(topic string) error {
	if c.kind != Sub {
		return fmt.Errorf("a %s socket cannot subscribe", c.kind)
	}
	if c.peerIs30 {
		return c.Send(append([]byte{1}, topic...))
	}
	return c.sendCommand("SUBSCRIBE", []byte(topic))
}

// Send writes one message, and blocks while the peer is not reading. After an error, close the connection.
func (c *Conn) Send(frames ...[]byte) error {
	if len(frames) == 0 {
		return errors.New("a message needs at least one frame")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	out := c.out[:0]
	for i, frame := range frames {
		var flags byte
		if i < len(frames)-1 {
			flags = flagMore
		}
		out = append(appendHeader(out, flags, len(frame)), frame...)
	}
	return c.write(out)
}

func (c *Conn) sendCommand(name string, data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := appendHeader(c.out[:0], flagCommand, 1+len(name)+len(data))
	out = append(append(out, byte(len(name))), name...)
	return c.write(append(out, data...))
}

func (c *Conn) write(out []byte) error {
	if cap(out) <= keepBytes {
		c.out = out
	}
	_, err := c.nc.Write(out)
	return err
}

func appendHeader(out []byte, flags byte, size int) []byte {
	if size <= 0xff {
		return append(out, flags, byte(size))
	}
	return binary.BigEndian.AppendUint64(append(out, flags|flagLong), uint64(size))
}

// Recv returns the next message, which is valid until the next call, and answers heartbeats while it waits.
//
// A Pub receives its peer's subscriptions, whichever form they took, as one frame: 1 to subscribe or 0 to cancel, and
// then the topic. A Sub gets all that the publisher sends, unfiltered.
//
// The error is io.EOF if the peer closed between messages. A deadline that passes between messages leaves the
// connection usable; any other error is final.
func (c *Conn) Recv() ([][]byte, error) {
	if cap(c.body) > keepBytes {
		c.body = nil
		clear(c.frames[:cap(c.frames)])
	}
	c.body, c.ends = c.body[:0], c.ends[:0]
	for c.broken == nil {
		if len(c.ends) == 0 {
			if _, err := c.in.Peek(1); err != nil {
				return nil, err
			}
		}
		last, err := c.readFrame()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if c.broken = err; err == nil && last {
			return c.split(), nil
		}
	}
	return nil, c.broken
}

func (c *Conn) split() [][]byte {
	// A longer message's frames may point into an outgrown body.
	clear(c.frames)
	c.frames = c.frames[:0]
	start := 0
	for _, end := range c.ends {
		c.frames = append(c.frames, c.body[start:end:end])
		start = end
	}
	return c.frames
}

// readFrame adds a frame to the message or obeys a command, and reports whether the message is complete.
func (c *Conn) readFrame() (last bool, err error) {
	flags, size, err := c.readHeader()
	switch {
	case err != nil:
		return false, err
	case flags&flagCommand != 0:
		return c.obey(size)
	case len(c.ends) == MaxFrames:
		return false, fmt.Errorf("%w: more than %d frames", ErrTooLarge, MaxFrames)
	case size > uint64(c.maxBytes-len(c.body)):
		return false, fmt.Errorf("%w: a frame of %d bytes takes it over the limit of %d", ErrTooLarge, size, c.maxBytes)
	}
	c.body, err = c.readOnto(c.body, int(size))
	c.ends = append(c.ends, len(c.body))
	return flags&flagMore == 0, err
}

func (c *Conn) readHeader() (flags byte, size uint64, err error) {
	if flags, err = c.in.ReadByte(); err != nil {
		return 0, 0, err
	}
	if flags > flagMore|flagLong|flagCommand || flags&flagCommand != 0 && flags&flagMore != 0 {
		return 0, 0, fmt.Errorf("%w: a frame has the flags %#02x", ErrProtocol, flags)
	}
	width := 1
	if flags&flagLong != 0 {
		width = 8
	}
	for range width {
		b, err := c.in.ReadByte()
		if err != nil {
			return 0, 0, err
		}
		size = size<<8 | uint64(b)
	}
	return flags, size, nil
}

// readOnto appends n bytes to buf. It grows buf in step with what has arrived, since n is only the peer's claim.
func (c *Conn) readOnto(buf []byte, n int) ([]byte, error) {
	for n > 0 {
		if len(buf) == cap(buf) {
			buf = slices.Grow(buf, min(n, max(len(buf), readBufferBytes)))
		}
		got, err := io.ReadFull(c.in, buf[len(buf):len(buf)+min(n, cap(buf)-len(buf))])
		if err != nil {
			return buf, err
		}
		buf, n = buf[:len(buf)+got], n-got
	}
	return buf, nil
}

// readCommand reads a command's body. An ERROR command comes back as an error.
func (c *Conn) readCommand(size uint64) (name, data []byte, err error) {
	if size > MaxCommandBytes {
		return nil, nil, fmt.Errorf("%w: a command of %d bytes is over the limit of %d", ErrTooLarge, size, MaxCommandBytes)
	}
	if c.command, err = c.readOnto(c.command[:0], int(size)); err != nil {
		return nil, nil, err
	}
	name, data, ok := cutShortString(c.command)
	if !ok {
		return nil, nil, fmt.Errorf("%w: a command ends within its name", ErrProtocol)
	}
	if string(name) == "ERROR" {
		reason, _, _ := cutShortString(data)
		return nil, nil, fmt.Errorf("%w: the peer reports %q", ErrProtocol, reason)
	}
	return name, data, nil
}

// obey reads a command and acts on it, and reports whether it became a message. Unknown commands are ignored.
func (c *Conn) obey(size uint64) (message bool, err error) {
	name, data, err := c.readCommand(size)
	if err != nil {
		return false, err
	}
	var subscribe byte
	switch string(name) {
	case "PING":
		const ttlBytes = 2
		if len(data) < ttlBytes {
			return false, fmt.Errorf("%w: a PING lacks its time to live", ErrProtocol)
		}
		return false, c.sendCommand("PONG", data[ttlBytes:min(len(data), ttlBytes+maxPingContext)])
	case "SUBSCRIBE":
		subscribe = 1
	case "CANCEL":
	default:
		return false, nil
	}
	switch {
	case c.kind != Pub:
		return false, nil
	case len(c.ends) > 0:
		return false, fmt.Errorf("%w: a subscription came in the middle of a message", ErrProtocol)
	case len(data) >= c.maxBytes:
		return false, fmt.Errorf("%w: a subscription is over the limit of %d bytes", ErrTooLarge, c.maxBytes)
	}
	c.body = append(append(c.body, subscribe), data...)
	c.ends = append(c.ends, len(c.body))
	return true, nil
}

// SetDeadline bounds every present and future Send and Recv. The zero time lifts the bound.
func (c *Conn) SetDeadline(t time.Time) error { return c.nc.SetDeadline(t) }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.nc.RemoteAddr() }

// Close ends the connection, and unblocks Send and Recv.
func (c *Conn) Close() error { return c.nc.Close() }
