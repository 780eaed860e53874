package upstream

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
)

// maxUnreadBytes is how much of an answer an engine may send ahead of a client that reads slowly.
const maxUnreadBytes = 256 << 10

func (c *Client) newHTTP2() *http.Transport {
	t := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return c.connect(ctx) },
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			raw, err := c.connect(ctx)
			if err != nil {
				return nil, err
			}
			return c.secure(ctx, raw, "h2")
		},
		IdleConnTimeout:    c.options.IdleTimeout,
		DisableCompression: true,
		Protocols:          new(http.Protocols),
		HTTP2:              &http.HTTP2Config{MaxReceiveBufferPerStream: maxUnreadBytes},
	}
	t.Protocols.SetUnencryptedHTTP2(true)
	t.Protocols.SetHTTP2(true)
	return t
}

func (c *Client) doHTTP2(ctx context.Context, req *Request) (*http.Response, error) {
	out, err := http.NewRequestWithContext(ctx, cmp.Or(req.Method, http.MethodPost), c.options.URL+req.Path, nil)
	if err != nil {
		return nil, err
	}
	if out.ContentLength = int64(req.size()); out.ContentLength > 0 {
		var loans []*loan
		defer func() {
			for _, l := range loans {
				l.end()
			}
		}()
		out.GetBody = func() (io.ReadCloser, error) {
			loans = append(loans, &loan{rest: slices.Clone(req.Body)})
			return loans[len(loans)-1], nil
		}
		out.Body, _ = out.GetBody()
	}
	out.Header = req.Header.Clone()
	if key := c.apiKey(); key != "" {
		out.Header.Del("X-Api-Key")
		out.Header.Set("Authorization", "Bearer "+key)
	}
	if _, ok := out.Header["User-Agent"]; !ok {
		out.Header["User-Agent"] = nil // or the transport adds its own
	}
	return c.http2.RoundTrip(out)
}

// loan lends a body to the transport, which may go on reading after it has returned.
type loan struct {
	mu   sync.Mutex // guards rest
	rest net.Buffers
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rest.Read(p)
}

func (l *loan) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rest = nil
	return nil
}

// end lets go of the lender's memory. Something is left to copy only if the engine answered before it had read it all.
func (l *loan) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.rest) > 0 {
		l.rest = net.Buffers{bytes.Join(l.rest, nil)}
	}
}
