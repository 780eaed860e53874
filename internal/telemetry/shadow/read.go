package shadow

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// entry is a line of either type, as far as a replay needs it.
type entry struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Run     word   `json:"run"`
	Seq     uint64 `json:"seq"`
	Type    string `json:"type"`
	Model   string `json:"model"`
	Config  uint64 `json:"config"`

	Shadows  []loggedShadow `json:"shadows"`
	Settings loggedSettings `json:"settings"`

	Active   int            `json:"active"`
	Picks    map[string]int `json:"picks"`
	NowNanos int64          `json:"now_ns"`
	Chance   word           `json:"chance"`
	Session  word           `json:"session"`
	Trunk    struct {
		Blocks      int     `json:"blocks"`
		Branches    int     `json:"branches"`
		AddedTokens int     `json:"added_tokens"`
		Share       float64 `json:"share"`
	} `json:"trunk"`
	Tokens      int               `json:"tokens"`
	Exact       bool              `json:"exact"`
	BlockTokens int               `json:"block_tokens"`
	Blocks      int               `json:"blocks"`
	Hashes      []word            `json:"hashes"`
	Candidates  []loggedCandidate `json:"candidates"`
}

type loggedCandidate struct {
	Replica string  `json:"replica"`
	Rank    *int    `json:"rank"`
	Key     word    `json:"key"`
	Pace    float64 `json:"pace"`
	KVUsage float64 `json:"kv_usage"`
	Counts  []int64 `json:"counts"`
}

func (c *loggedCandidate) String() string {
	if c.Rank == nil {
		return fmt.Sprintf("%.80q", c.Replica)
	}
	return fmt.Sprintf("%.80q rank %d", c.Replica, *c.Rank)
}

// errCut is a line that stops short, as the last one does when a gateway is killed.
var errCut = errors.New("the line is cut short")

func parse(line []byte) (*entry, error) {
	// Each would take far more room in memory than in the line.
	if bytes.Count(line, []byte{'{'}) > maxCandidates {
		return nil, fmt.Errorf("it has over %d objects, which is the limit", maxCandidates)
	}
	e := new(entry)
	err := json.Unmarshal(line, e)
	const start = `{"format":"` + Format + `"`
	switch {
	case e.Format == Format && e.Version > Version:
		return nil, fmt.Errorf("it is in version %d of the format, and this inferrail reads version %d: use a newer one", e.Version, Version)
	case errors.Is(err, io.ErrUnexpectedEOF) && bytes.HasPrefix([]byte(start), line[:min(len(line), len(start))]) && !endsInSeal(line):
		return nil, errCut
	case e.Format != Format || e.Version != Version:
		return nil, errors.New("it is not a line of a shadow log: name the file that observability.shadow_log does")
	case errors.As(err, new(*jsontext.SyntacticError)):
		return nil, fmt.Errorf("it is not JSON: %.200q", err.Error())
	case err != nil:
		return nil, fmt.Errorf("a value is of the wrong kind: %.200q", err.Error())
	}
	return e, nil
}

// endsInSeal reports whether either half of a seal is in its place, which tells a damaged line from one that is cut.
func endsInSeal(line []byte) bool {
	tail := line[max(len(line)-sealBytes, 0):]
	return bytes.HasPrefix(tail, []byte(`,"crc":"`)) || len(tail) == sealBytes && string(bytes.TrimLeft(tail[8:], "0123456789abcdef")) == `"}`
}

func isSealed(line []byte) bool {
	return len(line) > sealBytes && bytes.Equal(line, seal(slices.Clip(line[:len(line)-sealBytes])))
}

// checkConfig refuses what no gateway would accept, since the policies rely on that.
func (e *entry) checkConfig() error {
	s := &e.Settings
	if s.PrefixBlocks < 1 || s.HotBlocks < 1 || s.HotWindowNanos < 1 || min(s.Epsilon, s.CacheWeight, s.LoadWeight, s.HotUtilization) < 0 {
		return errors.New("a setting is out of its range")
	}
	for i, sh := range e.Shadows {
		if !slices.Contains(policy.Names(), sh.Policy) {
			return fmt.Errorf("there is no policy %.80q: replay with the inferrail that wrote the log", sh.Policy)
		} else if slices.ContainsFunc(e.Shadows[:i], func(other loggedShadow) bool { return other.Policy == sh.Policy }) {
			return fmt.Errorf("%s is listed twice", sh.Policy)
		}
	}
	return nil
}

// sight returns what a decision line says that the shadows saw.
func (e *entry) sight(settings policy.Settings) (*sight, error) {
	if e.Blocks < 0 || e.Blocks > maxBlocks || e.Blocks > 0 && e.BlockTokens < 1 {
		return nil, fmt.Errorf("its prompt has %d blocks of %d tokens, where the limit is %d blocks of at least 1", e.Blocks, e.BlockTokens, maxBlocks)
	} else if e.Active < 0 || e.Active >= len(e.Candidates) {
		return nil, errors.New("the routing policy's pick is not among the candidates")
	}
	s := &sight{
		view:   policy.Request{Trunk: kv.Trunk(e.Trunk), Session: uint64(e.Session), Now: time.Duration(e.NowNanos), Chance: uint64(e.Chance)},
		prompt: kv.Prompt{Exact: e.Exact, Tokens: e.Tokens, BlockTokens: e.BlockTokens},
		blocks: e.Blocks, places: settings.AppendBlocksRead(nil, e.Blocks), active: e.Active,
	}
	if len(e.Hashes) != 2*len(s.places) {
		return nil, fmt.Errorf("it has %d words of hashes, where its prompt needs %d", len(e.Hashes), 2*len(s.places))
	}
	for pair := range slices.Chunk(e.Hashes, 2) {
		s.hashes = append(s.hashes, kv.Hash{Hi: uint64(pair[0]), Lo: uint64(pair[1])})
	}
	for i := range e.Candidates {
		logged := &e.Candidates[i]
		var counts row
		if n := copy(counts[:], logged.Counts); n < len(counts) {
			return nil, fmt.Errorf("%v has %d counts, not %d", logged, n, len(counts))
		}
		c := counts.candidate()
		if c.InFlight < 0 || c.InFlight > math.MaxInt32 {
			return nil, fmt.Errorf("%v cannot have %d requests in flight", logged, c.InFlight)
		}
		c.Key, c.Pace, c.KVUsage = uint64(logged.Key), logged.Pace, logged.KVUsage
		s.candidates = append(s.candidates, c)
	}
	return s, nil
}
