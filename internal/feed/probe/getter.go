package probe

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

// A getter makes HTTP/1.1 GETs on the caller's own goroutine. http.Transport passes each exchange through two more,
// which adds about 40% to the CPU time of a scrape. Other methods go to general, which also holds the settings.
type getter struct {
	general *http.Transport

	mu   sync.Mutex // guards idle
	idle map[origin][]*getConn
}

type origin struct{ scheme, host string }

// A getConn belongs to one request at a time, or to the idle list.
type getConn struct {
	net.Conn
	origin origin
	// limit is under reader, and bounds a response's head.
	limit  io.LimitedReader
	reader *bufio.Reader
	writer *bufio.Writer
	expiry *time.Timer
}

func (g *getter) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet || req.Body != nil {
		return g.general.RoundTrip(req)
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	if conn := g.take(origin{req.URL.Scheme, req.URL.Host}); conn != nil {
		// Nothing watches an idle connection, so the other side may have closed it, with or without a 408.
		resp, err := g.exchange(conn, req)
		switch {
		case err == nil && resp.StatusCode == http.StatusRequestTimeout:
			resp.Body.Close()
		case err == nil || req.Context().Err() != nil:
			return resp, err
		}
	}
	conn, err := g.dial(req.Context(), req.URL)
	if err != nil {
		return nil, err
	}
	return g.exchange(conn, req)
}

func (g *getter) dial(ctx context.Context, u *url.URL) (*getConn, error) {
	port, known := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if !known || u.Hostname() == "" {
		return nil, errors.New("the URL needs http:// or https:// and a host")
	}
	dial := g.general.DialContext
	if u.Scheme == "https" {
		dial = g.general.DialTLSContext
	}
	socket, err := dial(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
	if err != nil {
		return nil, err
	}
	conn := &getConn{Conn: socket, origin: origin{u.Scheme, u.Host}, writer: bufio.NewWriterSize(socket, 1<<10)}
	conn.limit.R = socket
	conn.reader = bufio.NewReader(&conn.limit)
	return conn, nil
}

// exchange hands conn to the response's body, or closes it.
func (g *getter) exchange(conn *getConn, req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	body := &getBody{getter: g, conn: conn, ctx: ctx}
	body.unwatch = context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	resp, err := conn.ask(req)
	if err != nil {
		body.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	body.source, body.keep, body.ended = resp.Body, !resp.Close, resp.Body == http.NoBody
	resp.Body = body
	return resp, nil
}

// ask sends req and reads the head of its final response.
func (c *getConn) ask(req *http.Request) (*http.Response, error) {
	if err := req.Write(c.writer); err != nil {
		return nil, err
	}
	if err := c.writer.Flush(); err != nil {
		return nil, err
	}
	for c.limit.N = maxHeaderBytes; ; {
		resp, err := http.ReadResponse(c.reader, req)
		switch {
		case err != nil && c.limit.N == 0:
			return nil, errors.New("the headers are over the limit of 64 KiB")
		case err != nil:
			return nil, err
		case resp.StatusCode/100 != 1:
			c.limit.N = math.MaxInt64
			return resp, nil
		}
	}
}

// A getBody gives its connection back when it is closed after its end, and otherwise closes that too.
type getBody struct {
	getter      *getter
	conn        *getConn
	ctx         context.Context
	unwatch     func() bool
	source      io.Reader
	keep, ended bool
}

func (b *getBody) Read(p []byte) (int, error) {
	if b.conn == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.source.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended = true
	} else if err != nil {
		b.keep, err = false, cmp.Or(b.ctx.Err(), err)
	}
	return n, err
}

func (b *getBody) Close() error {
	conn := b.conn
	if conn == nil {
		return nil
	}
	b.conn = nil
	if b.unwatch() && b.keep && b.ended && conn.reader.Buffered() == 0 && b.getter.put(conn) {
		return nil
	}
	return conn.Close()
}

// take returns the connection that was used last, or nil.
func (g *getter) take(o origin) *getConn {
	g.mu.Lock()
	defer g.mu.Unlock()
	conns := g.idle[o]
	if len(conns) == 0 {
		return nil
	}
	conn := conns[len(conns)-1]
	g.idle[o] = slices.Delete(conns, len(conns)-1, len(conns))
	conn.expiry.Stop()
	return conn
}

// put reports whether there was room for conn.
func (g *getter) put(conn *getConn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.idle[conn.origin]) >= idleGetters {
		return false
	}
	g.idle[conn.origin] = append(g.idle[conn.origin], conn)
	if life := cmp.Or(g.general.IdleConnTimeout, math.MaxInt64); conn.expiry == nil {
		conn.expiry = time.AfterFunc(life, func() { g.expire(conn) })
	} else {
		conn.expiry.Reset(life)
	}
	return true
}

// expire closes conn, unless a request has just taken it.
func (g *getter) expire(conn *getConn) {
	g.mu.Lock()
	conns := g.idle[conn.origin]
	i := slices.Index(conns, conn)
	if i >= 0 {
		g.idle[conn.origin] = slices.Delete(conns, i, i+1)
	}
	if len(g.idle[conn.origin]) == 0 {
		delete(g.idle, conn.origin)
	}
	g.mu.Unlock()
	if i >= 0 {
		conn.Close()
	}
}

// CloseIdleConnections is called by the method of that name on http.Client.
func (g *getter) CloseIdleConnections() {
	g.general.CloseIdleConnections()
	g.mu.Lock()
	idle := g.idle
	g.idle = map[origin][]*getConn{}
	g.mu.Unlock()
	for _, conns := range idle {
		for _, conn := range conns {
			conn.expiry.Stop()
			conn.Close()
		}
	}
}
