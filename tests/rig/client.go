package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// Client sends JSON over connections of its own. Any goroutine may use it.
type Client struct {
	HTTP      *http.Client
	Transport *http.Transport // to be adjusted before the first request
}

// NewClient returns a client that adds no Accept-Encoding, and closes an idle connection before a server would.
func NewClient(t TB) *Client {
	transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 512, IdleConnTimeout: time.Second}
	t.Cleanup(transport.CloseIdleConnections)
	return &Client{&http.Client{Transport: transport, Timeout: 5 * Patience}, transport}
}

// SpeakHTTP2 makes it use nothing else, with TLS or without.
func (c *Client) SpeakHTTP2() {
	c.Transport.Protocols = new(http.Protocols)
	c.Transport.Protocols.SetHTTP2(true)
	c.Transport.Protocols.SetUnencryptedHTTP2(true)
}

// Open returns a response whose body is still to be read. header holds names and values in turn.
func (c *Client) Open(ctx context.Context, method, url, body string, header ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		if req.Header.Set(header[i], header[i+1]); header[i] == "Host" {
			req.Host = header[i+1]
		}
	}
	return c.HTTP.Do(req)
}

// Do is for answers that should arrive whole. One that breaks off has the status 0, so checking the status is enough.
func (c *Client) Do(method, url, body string, header ...string) Response {
	r := Read(c.Open(context.Background(), method, url, body, header...))
	if r.Err != nil {
		r.Status = 0
	}
	return r
}

// Get is Do with no body.
func (c *Client) Get(url string, header ...string) Response {
	return c.Do(http.MethodGet, url, "", header...)
}

// Post is Do with the method of inference.
func (c *Client) Post(url, body string, header ...string) Response {
	return c.Do(http.MethodPost, url, body, header...)
}

// Response is as much of an answer as arrived.
type Response struct {
	Status int
	Header http.Header
	Body   string
	Err    error // of the request, or of reading its answer
}

// Read takes the results of a request, and reads and closes its body.
func Read(resp *http.Response, err error) Response {
	if err != nil {
		return Response{Err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Response{resp.StatusCode, resp.Header, string(body), err}
}

func (r Response) String() string {
	return fmt.Sprintf("%d %.300q from replica %q (%v)", r.Status, r.Body, r.Replica(), r.Err)
}

// OK reports whether it is a whole 200.
func (r Response) OK() bool { return r.Err == nil && r.Status == http.StatusOK }

// Replica is the one that the gateway says it chose.
func (r Response) Replica() string { return r.Header.Get("X-Inferrail-Replica") }

// Policy is the one that made the choice.
func (r Response) Policy() string { return r.Header.Get("X-Inferrail-Policy") }

// Into decodes a 200, and ends the test on anything else.
func (r Response) Into(t TB, value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Body), value); err != nil || !r.OK() {
		t.Fatalf("got %v, want a JSON 200 (%v)", r, err)
	}
}

// CheckRefusal checks for an error of the gateway's own in OpenAI's shape, whose message holds the given words.
func (r Response) CheckRefusal(status int, words string) error {
	var body struct {
		Error struct {
			Message, Type string
			Code          int
		}
	}
	if json.Unmarshal([]byte(r.Body), &body) != nil || r.Status != status || body.Error.Code != status || body.Error.Type == "" ||
		!strings.Contains(body.Error.Message, words) || r.Header.Get("Content-Type") != "application/json" {
		return fmt.Errorf("got %v, want a JSON %d with %q", r, status, words)
	}
	return nil
}

// Refused fails the test unless CheckRefusal passes.
func Refused(t TB, r Response, status int, words string) {
	t.Helper()
	if err := r.CheckRefusal(status, words); err != nil {
		t.Errorf("%v", err)
	}
}
