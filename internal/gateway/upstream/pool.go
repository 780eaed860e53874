package upstream

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/wire/socket"
)

// conn is an HTTP/1.1 connection, used by one request at a time.
type conn struct {
	net.Conn
	limit     io.LimitedReader // bounds a response's head
	reader    *bufio.Reader
	head      []byte   // scratch space for a request's head
	pieces    [][]byte // and for the list of what is sent
	idleSince time.Time
}

func newConn(raw net.Conn) *conn {
	cn := &conn{Conn: raw, limit: io.LimitedReader{R: raw}}
	cn.reader = bufio.NewReader(&cn.limit)
	return cn
}

// connect opens a TCP connection to the engine.
func (c *Client) connect(ctx context.Context) (net.Conn, error) {
	port := "80"
	if c.base.Scheme == "https" {
		port = "443"
	}
	raw, err := c.dialer.DialContext(ctx, "tcp", cmp.Or(c.options.Address, net.JoinHostPort(c.base.Hostname(), cmp.Or(c.base.Port(), port))))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnsent, err)
	}
	return raw, nil
}

func (c *Client) dial(ctx context.Context) (*conn, error) {
	raw, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	if tcp, ok := raw.(*net.TCPConn); ok {
		_ = tcp.SetReadBuffer(maxUnreadBytes) // or the kernel would let it grow to megabytes
	}
	if raw = socket.Direct(raw); c.base.Scheme == "https" {
		if raw, err = c.secure(ctx, raw); err != nil {
			return nil, err
		}
	}
	return newConn(raw), nil
}

// takeIdle returns the connection that was used last, or nil. Taking the warmest lets the rest age out, so that
// their number follows the load.
func (c *Client) takeIdle() *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.idle) - 1
	if last < 0 || time.Since(c.idle[last].idleSince) >= c.options.IdleTimeout {
		return nil
	}
	cn := c.idle[last]
	c.idle = slices.Delete(c.idle, last, last+1)
	return cn
}

// keepIdle pools a connection, and reports false if the pool is full.
func (c *Client) keepIdle(cn *conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.idle) >= c.options.MaxIdle || c.stopped {
		return false
	}
	cn.idleSince = time.Now()
	c.idle = append(c.idle, cn)
	return true
}

func (c *Client) closeIdleSince(cutoff time.Time) {
	c.mu.Lock()
	n := 0
	for n < len(c.idle) && !c.idle[n].idleSince.After(cutoff) {
		n++
	}
	expired := slices.Clone(c.idle[:n])
	c.idle = slices.Delete(c.idle, 0, n)
	c.mu.Unlock()
	for _, cn := range expired {
		cn.Close()
	}
}
