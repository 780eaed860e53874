package calibrate

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/bench/profile"
)

const (
	largestBatch = 32
	// decodeTokens is each answer's length: enough that the first to start is still going when the last one joins.
	decodeTokens = 48
	// minSteps is the fewest steps over which a step's time is taken.
	minSteps = 8
)

// A mark is the time at which a stream had delivered that many tokens.
type mark struct {
	at     time.Time
	tokens int
}

// measureDecode times a decode step at three batch sizes. It uses this side's clock, because the engine's histograms
// mix in the steps that a batch shares with its own prefills. The network delays both ends of an interval alike.
func (r *run) measureDecode(ctx context.Context, longest int) error {
	e, m := &r.result.Engine, &r.result.Measurement
	promptTokens := min(longest/largestBatch, 512)
	blocks := (promptTokens+decodeTokens)/e.BlockSize + 1
	for _, size := range []int{1, 8, largestBatch} {
		if size*blocks*e.BlockSize > e.KVCacheTokens {
			break
		}
		fmt.Fprintf(r.Progress, "Decode, a batch of %d\n", size)
		streams, err := r.batch(ctx, size, promptTokens)
		if err != nil {
			return err
		}
		step, ok := stepSecs(streams)
		if !ok {
			r.warnf("a batch of %d did not decode together for long enough to time: if the engine runs fewer at once, correct %s",
				size, profile.KeyMaxNumSeqs)
			break
		}
		m.Batches = append(m.Batches, profile.Batch{Sequences: size, PromptTokens: promptTokens, StepSecs: step})
	}

	switch len(m.Batches) {
	case 0:
		e.DecodeTokenSecs, e.DecodeSeqSecs = 0.02, 0.0001
		r.result.Assumed = append(r.result.Assumed, profile.KeyDecodeToken, profile.KeyDecodeSeq)
	case 1:
		e.DecodeTokenSecs, e.DecodeSeqSecs = m.Batches[0].StepSecs, 0.0001
		r.result.Assumed = append(r.result.Assumed, profile.KeyDecodeSeq)
	default:
		e.DecodeTokenSecs, e.DecodeSeqSecs = fitDecode(m.Batches)
	}
	// A running request delays a newcomer by what it adds to the step that they share.
	r.result.CostModel.DecodeInterferenceSecs = e.DecodeSeqSecs
	return nil
}

// batch streams that many answers at once.
func (r *run) batch(ctx context.Context, size, promptTokens int) ([][]mark, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	streams := make([][]mark, size)
	var group sync.WaitGroup
	for i := range streams {
		prompt := r.tokens(promptTokens)
		group.Go(func() {
			var err error
			if streams[i], err = r.engine.stream(ctx, prompt); err != nil {
				cancel(fmt.Errorf("a request in a batch of %d failed: %w", size, err))
			}
		})
	}
	group.Wait()
	return streams, context.Cause(ctx)
}

// stepSecs returns the time between tokens while every stream was past its first token and short of its last.
func stepSecs(streams [][]mark) (float64, bool) {
	from, to := streams[0][0].at, streams[0][len(streams[0])-1].at
	for _, marks := range streams {
		if first := marks[0].at; first.After(from) {
			from = first
		}
		if last := marks[len(marks)-1].at; last.Before(to) {
			to = last
		}
	}
	var steps []float64
	for _, marks := range streams {
		marks = slices.DeleteFunc(slices.Clone(marks), func(m mark) bool { return m.at.Before(from) || m.at.After(to) })
		// Pairs half the window apart are long enough to hide jitter, and their median ignores a stall at either end.
		half := (len(marks) + 1) / 2
		for i, end := range marks[half:] {
			if start := marks[i]; end.tokens-start.tokens >= minSteps {
				steps = append(steps, end.at.Sub(start.at).Seconds()/float64(end.tokens-start.tokens))
			}
		}
	}
	if len(steps) == 0 {
		return 0, false
	}
	return median(steps, func(secs float64) float64 { return secs }), true
}

// stream returns at least one mark of a streamed answer.
func (c *client) stream(ctx context.Context, prompt []int) ([]mark, error) {
	ctx, cancel := context.WithTimeout(ctx, generateTimeout)
	defer cancel()
	body, err := json.Marshal(completion{
		Model: c.model, Prompt: prompt, MaxTokens: decodeTokens, IgnoreEOS: true,
		Stream: true, StreamOptions: &streamOptions{IncludeUsage: true, ContinuousUsage: true},
	})
	if err != nil {
		return nil, err
	}
	resp, err := c.send(ctx, completionsPath, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return readMarks(resp.Body)
}

// readMarks takes the count of tokens from each event's usage, since one event can carry several. An engine that sends
// none is taken to send a token an event.
func readMarks(body io.Reader) ([]mark, error) {
	var marks []mark
	tokens := 0
	lines := bufio.NewScanner(io.LimitReader(body, maxBodyBytes))
	for lines.Scan() {
		at := time.Now()
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if !ok || string(bytes.TrimSpace(data)) == "[DONE]" {
			continue
		}
		var event struct {
			Choices []struct{}     `json:"choices"`
			Error   jsontext.Value `json:"error"`
			Usage   struct {
				Tokens int `json:"completion_tokens"`
			} `json:"usage"`
		}
		if json.Unmarshal(data, &event, jsontext.AllowInvalidUTF8(true)) != nil || event.Error.Kind() == '{' {
			return nil, fmt.Errorf("the stream reported %s", errorMessage(data))
		}
		if now := cmp.Or(event.Usage.Tokens, tokens+1); len(event.Choices) > 0 && now > tokens {
			tokens = now
			marks = append(marks, mark{at, tokens})
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("the stream broke off: %w", err)
	}
	if len(marks) == 0 {
		return nil, errors.New("the stream had no tokens: see the engine's log")
	}
	return marks, nil
}
