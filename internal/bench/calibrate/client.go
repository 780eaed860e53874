package calibrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/inferrail/inferrail/internal/feed/probe"
)

const (
	// pageTimeout bounds a read of the metrics or the model list, and generateTimeout one request to generate.
	pageTimeout     = 30 * time.Second
	generateTimeout = 10 * time.Minute
	// maxBodyBytes bounds a metrics page or an answer.
	maxBodyBytes = 4 << 20

	completionsPath = "/v1/completions"
)

// A client is a probe.Client that can also generate, and read the engine's clock.
type client struct {
	probe.Client
	model string
	// pinRank keeps every request on one data-parallel rank, since each has a cache of its own.
	pinRank bool
}

var errKey = errors.New("the engine refused the request for its key: put the engine's --api-key in a file, and name that with --api-key-file")

// baseModel returns the first model that is not an adapter.
func (c *client) baseModel(ctx context.Context) (probe.Card, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	cards, err := c.Models(ctx)
	if err != nil {
		// The probe's advice on a key is about the gateway's config, which this command does not read.
		if _, again := c.fetch(ctx, "/v1/models", nil); errors.Is(again, errKey) {
			return probe.Card{}, again
		}
		return probe.Card{}, err
	}
	for _, card := range cards {
		if card.Parent == "" {
			return card, nil
		}
	}
	return probe.Card{}, errors.New("the engine lists no model: wait until it has loaded one")
}

type completion struct {
	Model         string         `json:"model"`
	Prompt        []int          `json:"prompt"`
	MaxTokens     int            `json:"max_tokens"`
	Temperature   float64        `json:"temperature"`
	IgnoreEOS     bool           `json:"ignore_eos"`
	Stream        bool           `json:"stream,omitzero"`
	StreamOptions *streamOptions `json:"stream_options,omitzero"`
}

type streamOptions struct {
	IncludeUsage    bool `json:"include_usage"`
	ContinuousUsage bool `json:"continuous_usage_stats"`
}

// prefill has the engine compute a prompt and one token, and returns how long that took as seen from here.
func (c *client) prefill(ctx context.Context, prompt []int) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, generateTimeout)
	defer cancel()
	body, err := json.Marshal(completion{Model: c.model, Prompt: prompt, MaxTokens: 1, IgnoreEOS: true})
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if _, err := c.fetch(ctx, completionsPath, body); err != nil {
		return 0, fmt.Errorf("a probe of %d tokens failed: %w", len(prompt), err)
	}
	return time.Since(start), nil
}

// fetch returns the whole answer to a request.
func (c *client) fetch(ctx context.Context, path string, body []byte) ([]byte, error) {
	resp, err := c.send(ctx, path, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxBodyBytes+1))
	if err != nil {
		return nil, fmt.Errorf("the answer to %s broke off: %w", path, err)
	}
	if len(answer) > maxBodyBytes {
		return nil, fmt.Errorf("the answer to %s is over the limit of %d MiB: check that the URL names one engine", path, maxBodyBytes>>20)
	}
	return answer, nil
}

// send posts body, or gets path if there is none. It returns a successful response, whose body the caller closes.
func (c *client) send(ctx context.Context, path string, body []byte) (*http.Response, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("the engine's URL is not usable: %w", err)
	}
	req.Header.Set("User-Agent", "inferrail")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+c.APIKey)
	}
	if c.pinRank {
		req.Header.Set("X-Data-Parallel-Rank", "0")
	}
	resp, err := c.HTTP.Do(req)
	if err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
		return nil, errKey
	}
	reason, _ := io.ReadAll(io.LimitReader(resp.Body, 4<<10)) // The status alone will do.
	return nil, fmt.Errorf("%s answered %d: %s", path, resp.StatusCode, errorMessage(reason))
}

// errorMessage quotes the message of vLLM's nested error or SGLang's flat one, or else the start of the body.
func errorMessage(body []byte) string {
	var e struct {
		Message string `json:"message"`
		Error   struct {
			Message string `json:"message"`
		} `json:"error"`
	}
	text := string(body)
	if json.Unmarshal(body, &e) == nil && e.Message+e.Error.Message != "" {
		text = e.Message + e.Error.Message
	}
	return fmt.Sprintf("%.300q", strings.TrimSpace(text))
}
