package workload

import (
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Converted is a trace made from recordings, with the figures by which to compare it with another.
type Converted struct {
	Recordings    int // read
	Conversations int // of those, the ones that gave a request
	Requests      int
	Span          time.Duration // up to the last request

	PromptTokens, OutputTokens int
	LongestPrompt              int
	// ReusedTokens are the prompt tokens in blocks that an earlier request had: what a cache of no limit would find.
	ReusedTokens int

	lines []convertedLine
}

type convertedLine struct {
	Timestamp    int64    `json:"timestamp"`
	InputLength  int      `json:"input_length"`
	OutputLength int      `json:"output_length"`
	HashIDs      []uint64 `json:"hash_ids"`
	SessionID    string   `json:"session_id"`
	BlockSize    int      `json:"block_size,omitzero"`
}

// numberBlocks replaces the ordered lines' keys with small numbers, as other readers of the format expect, and works
// out the figures.
func (c *Converted) numberBlocks(blockSize int) {
	numbers := map[uint64]uint64{}
	for i := range c.lines {
		line := &c.lines[i]
		for j, key := range line.HashIDs {
			number, seen := numbers[key]
			if seen {
				c.ReusedTokens += min(blockSize, line.InputLength-j*blockSize)
			} else {
				number = uint64(len(numbers))
				numbers[key] = number
			}
			line.HashIDs[j] = number
		}
		if blockSize != defaultBlockSize {
			line.BlockSize = blockSize
		}
		c.PromptTokens += line.InputLength
		c.OutputTokens += line.OutputLength
		c.LongestPrompt = max(c.LongestPrompt, line.InputLength)
		c.Span = time.Duration(line.Timestamp) * time.Millisecond
	}
	c.Requests = len(c.lines)
}

// Write writes the trace in the Mooncake format, one request a line.
func (c *Converted) Write(w io.Writer) error {
	encoder := jsontext.NewEncoder(w)
	for i := range c.lines {
		if err := json.MarshalEncode(encoder, &c.lines[i]); err != nil {
			return err
		}
	}
	return nil
}
