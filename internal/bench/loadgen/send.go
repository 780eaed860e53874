package loadgen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

const (
	maxErrorBodyBytes = 64 << 10
	maxErrorRunes     = 300
	maxReplicaRunes   = 128
	// drainTimeout is how long to wait for the bytes after [DONE], without which the connection cannot be used again.
	drainTimeout = time.Second
)

// send makes one request. It returns what became of it, and when each chunk of a good answer came.
func (r *run) send(ctx context.Context, request *workload.Request, due time.Duration) (measure.Sample, []time.Duration) {
	body := r.writer.body(request)
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	a := newAnswer(r.now, r.writer.replies.isReply(request.Output))
	s := measure.Sample{
		Scheduled: due, Sent: r.now(),
		PredictedPromptTokens: measure.Unknown, PredictedCachedTokens: measure.Unknown,
	}

	resp, err := r.post(ctx, body, request.Session)
	if err == nil {
		defer resp.Body.Close()
		s.Replica = printable(resp.Header.Get("X-Inferrail-Replica"), maxReplicaRunes)
		s.Policy = printable(resp.Header.Get("X-Inferrail-Policy"), maxReplicaRunes)
		s.PredictedPromptTokens = headerCount(resp.Header, "X-Inferrail-Prompt-Tokens")
		s.PredictedCachedTokens = headerCount(resp.Header, "X-Inferrail-Cached-Tokens")
		err = read(resp, a)
	}
	s.End = r.now()
	s.PromptTokens, s.OutputTokens, s.CachedTokens = a.prompt, a.output, a.cached
	if s.FirstToken = s.End; len(a.chunks) > 0 && isStream(resp) {
		s.FirstToken = a.chunks[0]
		if a.output == measure.Unknown {
			s.OutputTokens = len(a.chunks)
		}
	}
	if err != nil {
		s.Error = r.describe(ctx, err)
		return s, nil
	}
	r.writer.replies.put(request.Output, a.text)

	defer time.AfterFunc(drainTimeout, cancel).Stop()
	_, _ = io.CopyN(io.Discard, resp.Body, maxErrorBodyBytes) // The answer is whole; only the connection is at stake.
	return s, a.chunks
}

func (r *run) post(ctx context.Context, body []byte, session int) (*http.Response, error) {
	route := "/v1/chat/completions"
	if r.Completions {
		route = "/v1/completions"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.BaseURL+route, bytes.NewReader(body))
	if err != nil {
		return nil, failure{kindConnection, err.Error()}
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "inferrail-bench")
	if r.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+r.APIKey)
	}
	if session != 0 {
		req.Header.Set("X-Session-Id", fmt.Sprintf("bench-%x-%d", r.TextSeed, session))
	}
	resp, err := r.client.Do(req)
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure{kindConnection, cause.Err.Error()}
	}
	return resp, err
}

// read goes by what the server sent and not by what it was asked for, since some ignore `stream`.
func read(resp *http.Response, a *answer) error {
	switch {
	case resp.StatusCode != http.StatusOK:
		refusal := failure{"http " + strconv.Itoa(resp.StatusCode), http.StatusText(resp.StatusCode)}
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBodyBytes)) // The status has already said what matters.
		if root, err := jsonview.Parse(body); err == nil {
			refusal.detail = errorMessage(root)
		}
		return refusal
	case isStream(resp):
		return a.readStream(resp.Body)
	}
	return a.readWhole(resp.Body)
}

func isStream(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

// describe words an error for a terminal and a result file. Some servers repeat a key that they refuse.
func (r *run) describe(ctx context.Context, err error) string {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = failure{kindTimeout, fmt.Sprintf("no whole answer within %v", r.Timeout)}
	}
	if f, ok := errors.AsType[failure](err); ok && r.APIKey != "" {
		err = failure{f.kind, strings.ReplaceAll(f.detail, r.APIKey, "[key]")}
	}
	return printable(err.Error(), maxErrorRunes)
}

// printable keeps a server's text from steering the terminal that shows it.
func printable(text string, mostRunes int) string {
	return strings.Map(func(c rune) rune {
		if mostRunes--; mostRunes < 0 {
			return -1
		}
		if !strconv.IsPrint(c) {
			return ' '
		}
		return c
	}, text)
}

func headerCount(h http.Header, name string) int {
	n, err := strconv.Atoi(h.Get(name))
	if err != nil || n < 0 || n > math.MaxInt32 {
		return measure.Unknown
	}
	return n
}
