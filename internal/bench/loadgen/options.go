// Package loadgen sends a workload to an OpenAI-compatible server as real text, and times the answers. It owns the
// result file of `bench run`. It may import workload, measure, probe, prompt and wire.
package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/prompt"
)

const (
	// DefaultMaxInFlight is about thirty full engines' worth of requests.
	DefaultMaxInFlight = 8192
	// DefaultTimeout lets a long answer finish on an overloaded engine.
	DefaultTimeout = 10 * time.Minute
	// VocabularySize is how many words to ask a tokenizer for.
	VocabularySize = 8192

	// minWords keeps different segments from opening with the same words by chance.
	minWords     = 64
	probeTimeout = 10 * time.Second
	// Engines close idle connections at 5 s, so we close first.
	idleTimeout = 3 * time.Second
)

// Options say where and how to send. Only BaseURL is required.
type Options struct {
	BaseURL string // with or without /v1
	Model   string // "" is the server's only one
	APIKey  string // sent to BaseURL alone

	// Words are what text is made of: each a space and a word, and one token of the model. nil suits builtin:sim.
	Words []string
	// TextSeed changes every word, but no length and no sharing, so that a run finds nothing cached by an earlier one.
	TextSeed uint64

	Completions    bool // /v1/completions in place of chat
	NonStreamed    bool
	WaitForAnswers bool // a conversation's later turn is due Think after the one before it ended
	AllowEOS       bool // leave out ignore_eos, which only inference engines know

	Engines []string // base URLs whose prefix cache counters to read
	Warmup  float64  // the share of requests that Summary leaves out
	SLO     measure.SLO

	// MaxInFlight bounds open requests. One that finds no room is sent late, and the wait counts in its latency.
	MaxInFlight int
	Timeout     time.Duration // for one request, from its send to the end of its answer

	// OnSample is called as each request ends, never concurrently.
	OnSample func(measure.Sample)
	// Dial replaces the TCP dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Validate finds the mistakes that show without a connection.
func (o Options) Validate() error {
	_, err := o.withDefaults()
	return err
}

func (o Options) withDefaults() (Options, error) {
	var err error
	if o.BaseURL, err = serverRoot(o.BaseURL); err != nil {
		return o, fmt.Errorf("the base URL %w", err)
	}
	engines := make([]string, len(o.Engines))
	for i, engine := range o.Engines {
		if engines[i], err = serverRoot(engine); err != nil {
			return o, fmt.Errorf("the URL of engine %d %w", i+1, err)
		}
	}
	o.Engines = engines
	o.SLO.TTFT, o.SLO.TPOT = cmp.Or(o.SLO.TTFT, measure.DefaultSLO().TTFT), cmp.Or(o.SLO.TPOT, measure.DefaultSLO().TPOT)
	o.MaxInFlight, o.Timeout = cmp.Or(o.MaxInFlight, DefaultMaxInFlight), cmp.Or(o.Timeout, DefaultTimeout)
	switch {
	case !(o.Warmup >= 0 && o.Warmup < 1):
		return o, fmt.Errorf("the warm-up is a share of the requests, at least 0 and less than 1, not %v", o.Warmup)
	case o.SLO.TTFT < 0 || o.SLO.TPOT < 0 || o.Timeout < 0:
		return o, errors.New("the SLO's limits and the timeout must be positive")
	case o.MaxInFlight < 0:
		return o, fmt.Errorf("the limit on requests in flight must be positive, not %d", o.MaxInFlight)
	case o.Words != nil && len(o.Words) < minWords:
		return o, fmt.Errorf("the tokenizer has %d whole words, and text needs %d: choose another", len(o.Words), minWords)
	case strings.ContainsFunc(o.APIKey, func(c rune) bool { return c <= ' ' || c > '~' }):
		return o, errors.New("the API key must be one line of ASCII with no spaces")
	}
	return o, nil
}

// serverRoot's errors do not repeat the URL, which may hold a password.
func serverRoot(text string) (string, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https"):
		return "", errors.New("must look like http://127.0.0.1:8080")
	case u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return "", errors.New("must have no user, password, query or fragment")
	}
	root := strings.TrimRight(u.String(), "/")
	if u.Path != "" {
		for _, route := range []string{"/v1", "/v1/chat/completions", "/v1/completions"} {
			root = strings.TrimSuffix(root, route)
		}
	}
	return root, nil
}

// Words returns a tokenizer's words in the form that Options takes.
func Words(e *prompt.Encoder) []string {
	words := []string{}
	for _, w := range e.Words(VocabularySize) {
		words = append(words, w.Text)
	}
	return words
}

// newClient uses no proxy and follows no redirect, and can keep a connection for every request in flight.
func newClient(o Options) *http.Client {
	return probe.NewHTTPClient(probe.Options{
		ConnectTimeout: probeTimeout, IdleTimeout: idleTimeout, MaxIdleConnections: o.MaxInFlight, Dial: o.Dial,
	})
}

// onlyModel asks the server what it serves.
func onlyModel(ctx context.Context, server probe.Client) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	cards, err := server.Models(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot learn which model %s serves: %w", server.URL, err)
	}
	if len(cards) == 0 {
		return "", fmt.Errorf("%s lists no model: wait until it is ready, or name one with --model", server.URL)
	}
	if len(cards) == 1 {
		return cards[0].ID, nil
	}
	const mostNamed = 8
	var names []string
	for _, card := range cards[:min(len(cards), mostNamed)] {
		names = append(names, fmt.Sprintf("%.80q", card.ID))
	}
	return "", fmt.Errorf("%s serves %d models: choose one with --model, such as %s", server.URL, len(cards), strings.Join(names, ", "))
}
