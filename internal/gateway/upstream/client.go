// Package upstream sends requests to one engine. Of this module it imports only wire/socket.
//
// HTTP/1.1 is driven from the caller's goroutine on a pooled connection, where http.Transport would hand every
// request to two more goroutines. HTTP/2 goes through http.Transport.
package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

var (
	// ErrAbandoned is the cause given to the requests that Abandon gives up on.
	ErrAbandoned = errors.New("it has gone silent")
	// ErrUnsent marks a failure before any of the request had left.
	ErrUnsent = errors.New("no connection")
)

// Options say how to reach an engine.
type Options struct {
	URL            string // a base URL, with no trailing slash
	Address        string // if set, the ip:port to connect to, whatever the URL's host
	HTTP2          bool
	ConnectTimeout time.Duration
	IdleTimeout    time.Duration
	MaxIdle        int

	// Key, if set, is asked for each request. Unless it is empty, it replaces the client's Authorization and X-Api-Key.
	Key func() string
	// TLS, if set, makes the settings of each new connection: the authorities, and our own certificate.
	TLS func() *tls.Config
}

// Client is safe for concurrent use. It ignores proxies in the environment and follows no redirect.
type Client struct {
	options Options
	base    *url.URL
	dialer  net.Dialer
	http2   *http.Transport // nil for HTTP/1.1
	heard   atomic.Uint64

	mu      sync.Mutex // guards the fields below
	idle    []*conn    // the longest idle first
	stopped bool       // Run has returned, so nothing would close an idle connection
	trusted context.Context
	abandon context.CancelFunc
}

// New returns a client that has opened no connection yet.
func New(o Options) (*Client, error) {
	base, err := url.Parse(o.URL)
	if err != nil {
		return nil, fmt.Errorf("engine URL: %w", err)
	}
	c := &Client{options: o, base: base, dialer: net.Dialer{Timeout: o.ConnectTimeout}}
	c.trusted, c.abandon = context.WithCancel(context.Background())
	if o.HTTP2 {
		c.http2 = c.newHTTP2()
	}
	return c, nil
}

func (c *Client) apiKey() string {
	if c.options.Key != nil {
		return c.options.Key()
	}
	return ""
}

// secure makes the TLS handshake on a new connection, and closes that if it fails.
func (c *Client) secure(ctx context.Context, raw net.Conn, protocols ...string) (net.Conn, error) {
	settings := new(tls.Config)
	if c.options.TLS != nil {
		settings = c.options.TLS()
	}
	settings.ServerName, settings.NextProtos = c.base.Hostname(), protocols
	ctx, cancel := context.WithTimeout(ctx, c.options.ConnectTimeout)
	defer cancel()
	conn := tls.Client(raw, settings)
	if err := conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, fmt.Errorf("%w: %w", ErrUnsent, err)
	}
	return conn, nil
}

// Request is what an engine is sent. Its header must hold only valid names and values, and nothing about the connection
// or framing.
type Request struct {
	Method string // "" for POST
	Path   string // with its query, if any
	Header http.Header
	Body   [][]byte // sent in order; not used after Do returns
	// Fresh asks for a new HTTP/1.1 connection, so that a failure cannot be that of one which the engine had closed.
	Fresh bool
}

func (r *Request) size() (n int) {
	for _, piece := range r.Body {
		n += len(piece)
	}
	return n
}

// Do returns the engine's response once its head has arrived. The end of ctx breaks off the exchange at any stage.
// The caller must close the body, from the goroutine that reads it.
func (c *Client) Do(ctx context.Context, req *Request) (*http.Response, error) {
	if c.http2 == nil {
		return c.doHTTP1(ctx, req)
	}
	return c.doHTTP2(ctx, req)
}

// NoteOutput counts a sign of life: some of an answer has arrived.
func (c *Client) NoteOutput() { c.heard.Add(1) }

// Outputs returns the count of NoteOutput calls.
func (c *Client) Outputs() uint64 { return c.heard.Load() }

// OnAbandon calls cancel with ErrAbandoned at the next Abandon, unless stop is called first.
func (c *Client) OnAbandon(cancel context.CancelCauseFunc) (stop func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return context.AfterFunc(c.trusted, func() { cancel(ErrAbandoned) })
}

// Abandon gives up on the requests that still wait for the engine's first output, so that they can go elsewhere.
func (c *Client) Abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.abandon()
	c.trusted, c.abandon = context.WithCancel(context.Background())
}

// Run closes connections as they outlive the idle timeout, and all idle ones when ctx is done.
func (c *Client) Run(ctx context.Context) {
	ticker := time.NewTicker(max(c.options.IdleTimeout/4, 10*time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			c.closeIdleSince(now.Add(-c.options.IdleTimeout))
		case <-ctx.Done():
			c.mu.Lock()
			c.stopped = true
			c.mu.Unlock()
			c.closeIdleSince(time.Now())
			if c.http2 != nil {
				c.http2.CloseIdleConnections()
			}
			return
		}
	}
}
