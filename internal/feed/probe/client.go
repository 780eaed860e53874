// Package probe asks an engine one question at a time: is it alive, what does it serve, how loaded is it.
//
// It keeps no state between questions and never reaches an inference route. Its errors are single lines written
// for the operator. Of this module it may import only the wire packages.
package probe

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// maxPageBytes bounds a metrics page or a model list. One rank of vLLM writes about 55 KB.
	maxPageBytes = 4 << 20
	// maxDrainBytes is how much of an unwanted body is read in order to keep its connection.
	maxDrainBytes  = 16 << 10
	maxHeaderBytes = 64 << 10
)

// pages holds *bytes.Buffer, so that ten scrapes a second of each replica make no garbage of that size.
var pages = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A Client questions one engine. Its methods may be called concurrently, and only their context bounds their time.
type Client struct {
	// URL is the engine's base URL, with no slash at the end.
	URL string
	// APIKey is sent as a bearer token unless it is empty.
	APIKey string
	// HTTP comes from NewHTTPClient, and may be shared by many Clients.
	HTTP *http.Client
}

// NewHTTPClient returns a client that reaches only the address it is given: it ignores the environment's proxy
// settings and follows no redirect, so a key cannot be led elsewhere. With h2c it speaks HTTP/2 alone.
func NewHTTPClient(h2c bool, connectTimeout, idleTimeout time.Duration) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(!h2c)
	protocols.SetHTTP2(h2c)
	protocols.SetUnencryptedHTTP2(h2c)
	return &http.Client{
		Transport: &http.Transport{
			DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout:    connectTimeout,
			IdleConnTimeout:        idleTimeout,
			MaxIdleConnsPerHost:    3, // One for each kind of question.
			MaxResponseHeaderBytes: maxHeaderBytes,
			DisableCompression:     true, // The engine would compress on the thread that streams its tokens.
			Protocols:              &protocols,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Health reports whether the engine answers /health with a success. SGLang takes at least a second to do so.
func (c *Client) Health(ctx context.Context) error {
	resp, err := c.get(ctx, healthPath, "*/*")
	if err != nil {
		return err
	}
	discard(resp)
	return nil
}

// get returns a successful response, whose body the caller closes.
func (c *Client) get(ctx context.Context, path, accept string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+path, nil)
	if err != nil {
		return nil, fmt.Errorf("the engine's URL is not usable: %w", err)
	}
	req.Header.Set("Accept", accept)
	req.Header.Set("User-Agent", "inferrail")
	if c.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+c.APIKey)
	}
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return nil, transportError(req.URL, path, err)
	}
	if resp.StatusCode/100 != 2 {
		return nil, statusError(resp.StatusCode, path, discard(resp), c.APIKey != "")
	}
	return resp, nil
}

// fetch hands a whole page to parse, which must keep no reference to it.
func fetch[T any](ctx context.Context, c *Client, path, accept string, parse func([]byte) (T, error)) (T, error) {
	var none T
	resp, err := c.get(ctx, path, accept)
	if err != nil {
		return none, err
	}
	defer resp.Body.Close()
	page := pages.Get().(*bytes.Buffer)
	defer pages.Put(page)
	page.Reset()
	if resp.ContentLength <= maxPageBytes {
		if _, err := page.ReadFrom(io.LimitReader(resp.Body, maxPageBytes+1)); err != nil {
			return none, transportError(resp.Request.URL, path, err)
		}
	}
	if max(resp.ContentLength, int64(page.Len())) > maxPageBytes {
		return none, fmt.Errorf("%s is over the limit of %d MiB: check that the URL names one engine", path, maxPageBytes>>20)
	}
	return parse(page.Bytes())
}

// discard closes a response and returns the start of its body.
func discard(resp *http.Response) []byte {
	defer resp.Body.Close()
	if resp.ContentLength == 0 {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxDrainBytes)) // The status has already said what matters.
	return body
}
