package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/inferrail/inferrail/internal/wire/socket"
)

const (
	maxHeadBytes = 1 << 20
	// staleWithin is how soon a reused connection must fail to be taken for one that the engine had closed while it
	// was idle. One that fails later had delivered the request, and sending it again is for the retry rules to decide.
	staleWithin = time.Second
)

var errNoAnswer = errors.New("it closed the connection without answering")

func (c *Client) doHTTP1(ctx context.Context, req *Request) (*http.Response, error) {
	stale := false
	if cn := c.takeIdle(); cn != nil && req.Fresh {
		cn.Close() // its replacement will join the pool
	} else if cn != nil {
		start := time.Now()
		resp, err := c.exchange(ctx, cn, req)
		if !errors.Is(err, errNoAnswer) || ctx.Err() != nil || time.Since(start) > staleWithin {
			return resp, err
		}
		stale = true
	}
	cn, err := c.dial(ctx)
	if cause, ok := errors.AsType[*net.OpError](err); ok && stale {
		return nil, fmt.Errorf("%w, and then: %w", errNoAnswer, cause) // not ErrUnsent: this very request may be why
	} else if err != nil {
		return nil, err
	}
	return c.exchange(ctx, cn, req)
}

// exchange takes over cn: the response's body pools or closes it.
func (c *Client) exchange(ctx context.Context, cn *conn, req *Request) (*http.Response, error) {
	stop := context.AfterFunc(ctx, func() { cn.Close() })
	cn.head = c.appendHead(cn.head[:0], req)
	cn.pieces = append(append(cn.pieces[:0], cn.head), req.Body...)
	// An engine may refuse a request and close before it has read it all, so its answer is read even if this fails.
	writeErr := socket.WriteAll(cn.Conn, cn.pieces)
	clear(cn.pieces)
	resp, err := cn.readHead()
	if err != nil {
		stop()
		cn.Close()
		return nil, err
	}
	empty := resp.Body == http.NoBody
	resp.Body = &body{
		chunked: len(resp.TransferEncoding) > 0 && !empty, source: cn.reader, unchunked: resp.Body,
		client: c, conn: cn, stop: stop, reusable: writeErr == nil && !resp.Close, ended: empty,
	}
	return resp, nil
}

func (c *Client) appendHead(dst []byte, req *Request) []byte {
	line := func(name, value string) {
		dst = append(append(append(append(dst, name...), ": "...), value...), "\r\n"...)
	}
	dst = append(append(dst, cmp.Or(req.Method, http.MethodPost)...), ' ')
	dst = append(append(append(dst, c.base.EscapedPath()...), req.Path...), " HTTP/1.1\r\n"...)
	line("Host", c.base.Host)
	if req.Method != http.MethodGet {
		line("Content-Length", strconv.Itoa(req.size()))
	}
	key := c.apiKey()
	if key != "" {
		line("Authorization", "Bearer "+key)
	}
	for name, values := range req.Header {
		if (name == "Authorization" || name == "X-Api-Key") && key != "" {
			continue
		}
		for _, value := range values {
			line(name, value)
		}
	}
	return append(dst, "\r\n"...)
}

// readHead returns the first response that is not an interim one.
func (cn *conn) readHead() (*http.Response, error) {
	cn.limit.N = maxHeadBytes
	if _, err := cn.reader.Peek(1); err != nil {
		return nil, fmt.Errorf("%w (%w)", errNoAnswer, err)
	}
	for {
		resp, err := http.ReadResponse(cn.reader, nil)
		if err != nil {
			return nil, fmt.Errorf("its answer is not HTTP: %w", err)
		}
		if resp.StatusCode >= http.StatusOK {
			cn.limit.N = math.MaxInt64
			return resp, nil
		}
	}
}
