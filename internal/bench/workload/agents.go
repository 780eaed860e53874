package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"

	"github.com/inferrail/inferrail/internal/kv"
)

// Conversion says how recordings of single conversations, each on its own clock, become one trace.
type Conversion struct {
	Seed      uint64
	Spread    time.Duration // conversations start at random within this
	Length    time.Duration // later requests are dropped
	MaxPause  time.Duration // between one request and the next
	MaxTokens int           // a conversation ends before a prompt and its output pass this
	BlockSize int           // a multiple of the recordings' own

	// SharedTokens are taken to open every conversation alike, in whole blocks. Recordings number their blocks separately, so
	// what they really share is not known.
	SharedTokens int
}

// DefaultConversion makes an hour of traffic for a context of 131,072 tokens, whose tool definitions are common to all.
func DefaultConversion() Conversion {
	return Conversion{
		Seed: 1, Spread: 50 * time.Minute, Length: time.Hour, MaxPause: 2 * time.Minute,
		MaxTokens: 131_072, BlockSize: defaultBlockSize, SharedTokens: 8192,
	}
}

// Validate reports the first setting that is out of range.
func (c Conversion) Validate() error {
	switch {
	case c.Length <= 0 || c.Length > maxTraceSpan:
		return fmt.Errorf("the trace's length must be positive and at most 366 days, not %v", c.Length)
	case c.Spread < 0 || c.Spread > c.Length:
		return fmt.Errorf("the spread of starts must be from 0 to the trace's length of %v, not %v", c.Length, c.Spread)
	case c.MaxPause <= 0 || c.MaxPause > maxTraceSpan:
		return fmt.Errorf("the longest pause must be positive and at most 366 days, not %v", c.MaxPause)
	case c.MaxTokens < 1 || c.MaxTokens > maxTokens || c.BlockSize < 1 || c.BlockSize > maxTokens:
		return fmt.Errorf("the context and the block size must be from 1 to %d tokens", maxTokens)
	case c.SharedTokens < 0:
		return fmt.Errorf("the shared tokens must be 0 or more, not %d", c.SharedTokens)
	}
	return nil
}

// recording is one coding-agent conversation, in the format of callanjfox/kv-cache-tester.
type recording struct {
	ID        string            `json:"id"`
	BlockSize jsontext.Value    `json:"block_size"`
	Requests  []recordedRequest `json:"requests"`
}

type recordedRequest struct {
	Type    string         `json:"type"`
	Seconds jsontext.Value `json:"t"`
	In      jsontext.Value `json:"in"`
	Out     jsontext.Value `json:"out"`
	HashIDs []int64        `json:"hash_ids"` // of full blocks only
}

type converter struct {
	Conversion
	out    Converted
	seen   map[string]bool // recordings' ids
	blocks int
}

// ConvertAgents merges recordings of coding agents into one trace, and leaves their sub-agents out. A conversation's
// start depends on the seed and its id alone, so the order of paths does not matter.
func ConvertAgents(ctx context.Context, paths []string, c Conversion) (*Converted, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	v := converter{Conversion: c, seen: map[string]bool{}}
	for _, path := range paths {
		if err := cmp.Or(ctx.Err(), readFile(path, v.add)); err != nil {
			return nil, err
		}
	}
	if len(v.out.lines) == 0 {
		return nil, fmt.Errorf("no recording opens with a request of at most %d tokens", c.MaxTokens)
	}
	slices.SortStableFunc(v.out.lines, func(a, b convertedLine) int {
		return cmp.Or(cmp.Compare(a.Timestamp, b.Timestamp), cmp.Compare(a.SessionID, b.SessionID))
	})
	v.out.numberBlocks(c.BlockSize)
	return &v.out, nil
}

func (v *converter) add(record jsontext.Value) error {
	var r recording
	if err := decode(record, &r); err != nil {
		return err
	}
	switch {
	case r.Requests == nil:
		return errors.New(`"requests" is missing: this is not a recording of a coding agent`)
	case r.ID == "":
		return errors.New(`"id" is missing`)
	case v.seen[r.ID]:
		return fmt.Errorf(`"id" is %.40q, as in an earlier recording`, r.ID)
	}
	v.seen[r.ID] = true
	v.out.Recordings++
	blockSize, err := wholeNumber("block_size", r.BlockSize, 1, maxTokens)
	if err != nil {
		return err
	}
	if v.BlockSize%blockSize != 0 {
		return fmt.Errorf(`"block_size" is %d, and such blocks cannot be merged into blocks of %d`, blockSize, v.BlockSize)
	}
	return v.addConversation(&r, blockSize)
}

func (v *converter) addConversation(r *recording, blockSize int) error {
	conversation := xxh3.HashString(r.ID)
	at := time.Duration(kv.Mix(conversation^kv.Mix(v.Seed)) % uint64(max(v.Spread, 1))).Truncate(time.Millisecond)
	kept, previous := 0, 0.0
	var opening []uint64
	for i, request := range r.Requests {
		if request.Type == "subagent" {
			continue
		}
		seconds, in, out, err := request.read(blockSize)
		if err != nil {
			return fmt.Errorf("request %d: %w", i+1, err)
		}
		if kept > 0 {
			at += time.Duration(math.Round(1e3*min(max(seconds-previous, 0), v.MaxPause.Seconds()))) * time.Millisecond
		}
		if at >= v.Length || in+out > v.MaxTokens {
			break
		}
		if v.blocks += in/v.BlockSize + 1; v.blocks > maxTraceBlocks || len(v.out.lines) == MaxRequests {
			return fmt.Errorf("the trace would be over the limit of %d requests or %d hash_ids", MaxRequests, maxTraceBlocks)
		}
		keys := v.merge(conversation, request.HashIDs, blockSize, in)
		if kept == 0 {
			opening = slices.Clone(keys[:min(in, v.SharedTokens)/v.BlockSize])
		}
		v.out.lines = append(v.out.lines, convertedLine{
			Timestamp: at.Milliseconds(), InputLength: in, OutputLength: max(out, 1), SessionID: r.ID,
			HashIDs: share(keys, opening),
		})
		kept, previous = kept+1, max(previous, seconds)
	}
	v.out.Conversations += min(kept, 1)
	return nil
}

func (r recordedRequest) read(blockSize int) (seconds float64, in, out int, err error) {
	seconds, timeErr := number("t", r.Seconds, 0, maxTimestamp)
	in, inErr := wholeNumber("in", r.In, 1, maxTokens)
	out, outErr := wholeNumber("out", r.Out, 0, maxTokens)
	err = cmp.Or(timeErr, inErr, outErr)
	if n := len(r.HashIDs); err == nil && (n < in/blockSize || n > (in+blockSize-1)/blockSize) {
		err = fmt.Errorf(`"hash_ids" has %d ids, but an "in" of %d makes %d full blocks of %d tokens`, n, in, in/blockSize, blockSize)
	}
	return seconds, in, out, err
}

// merge returns a key for each of a prompt's larger blocks, which stands for everything up to the block's end.
func (v *converter) merge(chain uint64, ids []int64, blockSize, tokens int) []uint64 {
	var keys []uint64
	for start := 0; start < tokens; start += v.BlockSize {
		end := start + v.BlockSize
		for _, id := range ids[start/blockSize : min(end/blockSize, len(ids))] {
			chain = kv.Mix(chain ^ kv.Mix(uint64(id)))
		}
		keys = append(keys, kv.Mix(chain+uint64(min(end, tokens))))
	}
	return keys
}

// share gives the keys common to all conversations to as much of a prompt as agrees with its conversation's opening.
func share(keys, opening []uint64) []uint64 {
	for i := 0; i < min(len(keys), len(opening)) && keys[i] == opening[i]; i++ {
		keys[i] = uint64(i)
	}
	return keys
}
