// Package probe asks an engine one question at a time: is it alive, what does it serve, how loaded is it.
//
// It keeps no state between questions. Its errors are single lines written for the operator.
// Of this module it may import only the wire packages.
package probe

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
)

const (
	// maxPageBytes bounds a metrics page or a model list. One rank of vLLM writes about 55 KB.
	maxPageBytes = 4 << 20
	// maxAnswerBytes bounds the answer to a POST. The ids of a million tokens take about 7 MB.
	maxAnswerBytes = 32 << 20
	// maxDrainBytes is how much of an unwanted body is read in order to keep its connection.
	maxDrainBytes = 16 << 10

	healthPath  = "/health"
	modelsPath  = "/v1/models"
	metricsPath = "/metrics"

	jsonType    = "application/json"
	metricsType = "text/plain; version=0.0.4"
)

// pages holds *bytes.Buffer, so that ten scrapes a second of each replica make no garbage of that size.
var pages = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A Client questions one engine. Its methods may be called concurrently, and only their context bounds their time.
type Client struct {
	// URL is the engine's base URL, with no slash at the end.
	URL string
	// APIKey is sent as a bearer token unless it is empty.
	APIKey string
	// Key, if set, is asked for each request, in place of APIKey.
	Key func() string
	// HTTP comes from NewHTTPClient, and may be shared by many Clients.
	HTTP *http.Client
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

// Post sends a JSON body and returns the answer, of at most 32 MiB. A status other than 2xx is a *StatusError. The
// request is sent again if the engine had closed its idle connection, so it must be safe to repeat.
func (c *Client) Post(ctx context.Context, path string, body []byte) ([]byte, error) {
	req, err := c.request(ctx, http.MethodPost, path, jsonType, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", jsonType)
	req.Header["Idempotency-Key"] = nil // Lets the transport repeat the request, and is not sent.
	resp, err := c.do(req, path)
	if err != nil {
		return nil, err
	}
	var answer bytes.Buffer
	if err := read(&answer, resp, path, maxAnswerBytes); err != nil {
		return nil, err
	}
	return answer.Bytes(), nil
}

// Get returns a JSON page of at most 4 MiB. A status other than 2xx is a *StatusError.
func (c *Client) Get(ctx context.Context, path string) ([]byte, error) {
	return fetch(ctx, c, path, jsonType, func(page []byte) ([]byte, error) { return bytes.Clone(page), nil })
}

func (c *Client) request(ctx context.Context, method, path, accept string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, body)
	if err != nil {
		return nil, fmt.Errorf("the engine's URL is not usable: %w", err)
	}
	req.Header.Set("Accept", accept)
	req.Header.Set("User-Agent", "inferrail")
	key := c.APIKey
	if c.Key != nil {
		key = c.Key()
	}
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	return req, nil
}

// do returns a successful response, whose body the caller closes.
func (c *Client) do(req *http.Request, path string) (*http.Response, error) {
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return nil, transportError(req.URL, path, err)
	}
	if resp.StatusCode/100 != 2 {
		return nil, statusError(resp.StatusCode, path, discard(resp), req.Header["Authorization"] != nil)
	}
	return resp, nil
}

func (c *Client) get(ctx context.Context, path, accept string) (*http.Response, error) {
	req, err := c.request(ctx, http.MethodGet, path, accept, nil)
	if err != nil {
		return nil, err
	}
	return c.do(req, path)
}

// fetch hands a whole page to parse, which must keep no reference to it.
func fetch[T any](ctx context.Context, c *Client, path, accept string, parse func([]byte) (T, error)) (T, error) {
	var none T
	resp, err := c.get(ctx, path, accept)
	if err != nil {
		return none, err
	}
	page := pages.Get().(*bytes.Buffer)
	defer pages.Put(page)
	page.Reset()
	if err := read(page, resp, path, maxPageBytes); err != nil {
		return none, err
	}
	return parse(page.Bytes())
}

// read takes a response's whole body, and closes it.
func read(into *bytes.Buffer, resp *http.Response, path string, limitBytes int64) error {
	defer resp.Body.Close()
	if resp.ContentLength <= limitBytes {
		if _, err := into.ReadFrom(io.LimitReader(resp.Body, limitBytes+1)); err != nil {
			return transportError(resp.Request.URL, path, err)
		}
	}
	if max(resp.ContentLength, int64(into.Len())) > limitBytes {
		return fmt.Errorf("%s is over the limit of %d MiB: check that the URL names one engine", path, limitBytes>>20)
	}
	return nil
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
