package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"
)

const (
	defaultBlockSize = 512
	// maxTraceBlocks bounds the hash_ids of a whole trace, which take 16 bytes each.
	maxTraceBlocks = 200_000_000
	maxTraceSpan   = 366 * 24 * time.Hour
	// maxTimestamp leaves room for milliseconds since 1970, and refuses microseconds since then.
	maxTimestamp = 1e14
)

// traceLine is a record in the Mooncake format. Other fields are ignored.
type traceLine struct {
	Timestamp    jsontext.Value `json:"timestamp"`
	InputLength  jsontext.Value `json:"input_length"`
	OutputLength jsontext.Value `json:"output_length"`
	HashIDs      jsontext.Value `json:"hash_ids"`
	SessionID    jsontext.Value `json:"session_id"`
	BlockSize    jsontext.Value `json:"block_size"`
	AnswerID     jsontext.Value `json:"answer_id"`
	Continues    jsontext.Value `json:"continues"`
}

// traceEntry is a request as it was read, before the trace is put in order.
type traceEntry struct {
	millis        float64
	input, output int
	listed        []Segment // the blocks that have an id, which may leave out a last, partial one
	session       uint64    // a hash of its name, or 0
	// Hashes of the name of its answer and of the one that its prompt repeats, or 0.
	answer, continues uint64
}

type traceReader struct {
	blockSize int  // 0 until the first record
	forced    bool // blockSize is the user's, and overrides the file's
	entries   []traceEntry
	blocks    int
	store     segmentStore
	scratch   []Segment
}

func loadTrace(path string, blockSize int) (*trace, error) {
	r := traceReader{blockSize: blockSize, forced: blockSize != 0}
	if err := readFile(path, r.add); err != nil {
		return nil, err
	}
	t, err := r.finish()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func (r *traceReader) add(record jsontext.Value) error {
	var line traceLine
	err := decode(record, &line)
	if err != nil {
		return err
	}
	var e traceEntry
	if e.millis, err = number("timestamp", line.Timestamp, 0, maxTimestamp); err != nil {
		return err
	}
	if e.input, err = wholeNumber("input_length", line.InputLength, 1, maxTokens); err != nil {
		return err
	}
	if e.output, err = wholeNumber("output_length", line.OutputLength, 0, maxTokens); err != nil {
		return err
	}
	if e.session, err = readName("session_id", line.SessionID); err != nil {
		return err
	}
	if e.answer, err = readName("answer_id", line.AnswerID); err != nil {
		return err
	}
	if e.continues, err = readName("continues", line.Continues); err != nil {
		return err
	}
	if err = r.readBlockSize(line.BlockSize); err != nil {
		return err
	}
	if e.listed, err = r.readBlocks(line.HashIDs, e.input); err != nil {
		return err
	}
	if r.blocks += len(e.listed); r.blocks > maxTraceBlocks || len(r.entries) == MaxRequests {
		return fmt.Errorf("the trace is over the limit of %d requests or %d hash_ids: use a part of it", MaxRequests, maxTraceBlocks)
	}
	r.entries = append(r.entries, e)
	return nil
}

func readName(field string, v jsontext.Value) (uint64, error) {
	if isAbsent(v) || string(v) == `""` {
		return 0, nil
	}
	key, ok := labelKey(v)
	if !ok {
		return 0, fmt.Errorf(`%q must be a string or a number, not %s`, field, excerpt(v))
	}
	return key | 1, nil
}

// labelKey hashes an id that is a number or a string. It is never parsed, so a 128-bit hash loses nothing, and 7, 7.0
// and "7" are one id.
func labelKey(v jsontext.Value) (key uint64, ok bool) {
	switch v.Kind() {
	case '0':
		return xxh3.Hash(bytes.TrimSuffix(v, []byte(".0"))), true
	case '"':
		text, _ := jsontext.AppendUnquote(nil, v) // The only error left is invalid UTF-8, which is replaced.
		return xxh3.Hash(text), true
	}
	return 0, false
}

// readBlockSize lets the first record speak for the file. Ids of blocks of different sizes could not be compared.
func (r *traceReader) readBlockSize(v jsontext.Value) error {
	if r.forced || isAbsent(v) {
		r.blockSize = cmp.Or(r.blockSize, defaultBlockSize)
		return nil
	}
	size, err := wholeNumber("block_size", v, 1, maxTokens)
	if err != nil {
		return err
	}
	if r.blockSize = cmp.Or(r.blockSize, size); size != r.blockSize {
		return fmt.Errorf(`"block_size" is %d, but earlier lines have blocks of %d tokens`, size, r.blockSize)
	}
	return nil
}

// readBlocks leaves room for one more segment if the last tokens have no id.
func (r *traceReader) readBlocks(list jsontext.Value, tokens int) ([]Segment, error) {
	if isAbsent(list) {
		return nil, errors.New(`"hash_ids" is missing`)
	}
	if list.Kind() != '[' {
		return nil, fmt.Errorf(`"hash_ids" must be a list, not %s`, excerpt(list))
	}
	r.scratch = r.scratch[:0]
	left := tokens
	err := eachItem(list, func(id jsontext.Value) error {
		key, ok := labelKey(id)
		if !ok {
			return fmt.Errorf(`"hash_ids" must hold numbers or strings, not %s`, excerpt(id))
		}
		r.scratch = append(r.scratch, newSegment(User, key, min(left, r.blockSize)))
		left -= r.blockSize
		return nil
	})
	if err != nil {
		return nil, err
	}
	n := len(r.scratch)
	if left >= r.blockSize || left <= -r.blockSize {
		return nil, fmt.Errorf(`"hash_ids" has %d ids, but an "input_length" of %d makes %d blocks of %d tokens; `+
			`if the trace's blocks have another size, give it as "block_size"`, n, tokens, (tokens+r.blockSize-1)/r.blockSize, r.blockSize)
	}
	if left > 0 {
		r.scratch = append(r.scratch, Segment{})
	}
	return r.store.keep(r.scratch)[:n], nil
}

// eachItem walks a list that is known to be valid JSON.
func eachItem(list jsontext.Value, each func(jsontext.Value) error) error {
	d := jsontext.NewDecoder(bytes.NewBuffer(list), jsontext.AllowInvalidUTF8(true))
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	for d.PeekKind() != ']' {
		item, err := d.ReadValue()
		if err != nil {
			return err
		}
		if err := each(item); err != nil {
			return err
		}
	}
	return nil
}

// finish orders ties by their content, so that the order of the file's lines never matters. A session's shorter
// prompt comes first, as it would in life.
func (r *traceReader) finish() (*trace, error) {
	entries := r.entries
	if len(entries) == 0 {
		return nil, errors.New("the trace has no requests")
	}
	slices.SortFunc(entries, func(a, b traceEntry) int {
		if c := cmp.Or(cmp.Compare(a.millis, b.millis), a.input-b.input, a.output-b.output, cmp.Compare(a.session, b.session),
			cmp.Compare(a.answer, b.answer), cmp.Compare(a.continues, b.continues)); c != 0 {
			return c
		}
		return slices.CompareFunc(a.listed, b.listed, func(a, b Segment) int { return cmp.Compare(a.ID, b.ID) })
	})
	start := entries[0].millis
	if millis := entries[len(entries)-1].millis - start; millis > float64(maxTraceSpan.Milliseconds()) {
		return nil, fmt.Errorf(`the trace spans %.0f days, over the limit of 366: "timestamp" must be in milliseconds`, millis/864e5)
	}

	t := &trace{requests: make([]Request, len(entries))}
	numbers := map[uint64]int{}
	for i, e := range entries {
		prompt := e.listed[:cap(e.listed)]
		if len(prompt) > len(e.listed) {
			prompt[len(e.listed)] = newSegment(User, uint64(i), e.input-len(e.listed)*r.blockSize)
		}
		if e.session != 0 {
			if numbers[e.session] == 0 {
				t.sessions = append(t.sessions, nil)
				numbers[e.session] = len(t.sessions)
			}
			turns := &t.sessions[numbers[e.session]-1]
			*turns = append(*turns, i)
		}
		t.requests[i] = Request{
			At:      time.Duration(math.Round((e.millis-start)*1e3)) * time.Microsecond,
			Prompt:  prompt,
			Output:  newSegment(Assistant, uint64(i), max(e.output, 1)), // an engine generates at least one token
			Session: numbers[e.session],
		}
	}
	linkSequels(entries, t.requests)
	return t, nil
}

// linkSequels gives each request the first later prompt that says it repeats its answer, and is long enough to.
func linkSequels(entries []traceEntry, requests []Request) {
	answered := map[uint64]int{}
	for i, e := range entries {
		if j, ok := answered[e.continues]; ok && e.input >= entries[j].input+requests[j].Output.Tokens {
			requests[j].Sequel = requests[i].Prompt
			delete(answered, e.continues)
		}
		if e.answer != 0 {
			answered[e.answer] = i
		}
	}
}
