package shadow

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"time"

	"github.com/inferrail/inferrail/internal/router/cost"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// The log's format, which docs/control.md describes. A version may gain fields, and its rows columns at their end.
const (
	Format  = "inferrail-shadow-log"
	Version = 1
)

const (
	configLine   = "config"
	decisionLine = "decision"
	// sealBytes is the length of a line's last member and closing brace.
	sealBytes = len(`,"crc":"00000000"}`)
)

// seal ends an open object with the checksum of all that is before it.
func seal(line []byte) []byte {
	var sum [4]byte
	binary.BigEndian.PutUint32(sum[:], crc32.ChecksumIEEE(line))
	return append(hex.AppendEncode(append(line, `,"crc":"`...), sum[:]), `"}`...)
}

// word is 64 bits, in hex because many readers of JSON would round such a number.
type word uint64

func (w *word) UnmarshalText(text []byte) error {
	var b [8]byte
	if len(text) != 2*len(b) {
		return errors.New("not 16 hex digits")
	}
	_, err := hex.Decode(b[:], text)
	*w = word(binary.BigEndian.Uint64(b[:]))
	return err
}

func appendWord(dst []byte, w uint64) []byte {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], w)
	return append(hex.AppendEncode(append(dst, '"'), b[:]), '"')
}

// loggedShadow is an entry of a config line.
type loggedShadow struct {
	Policy string `json:"policy"`
	Since  uint64 `json:"since"`
}

// loggedSettings is policy.Settings under the names that the log gives them.
type loggedSettings struct {
	Cost struct {
		PrefillTokenSecs       float64 `json:"prefill_token_secs"`
		PrefillPairSecs        float64 `json:"prefill_pair_secs"`
		PrefillFixedSecs       float64 `json:"prefill_fixed_secs"`
		DecodeInterferenceSecs float64 `json:"decode_interference_secs"`
		CPULoadTokenSecs       float64 `json:"cpu_load_token_secs"`
		DiskLoadTokenSecs      float64 `json:"disk_load_token_secs"`
	} `json:"cost_model"`
	PrefixBlocks      int     `json:"prefix_hash_blocks"`
	CacheWeight       float64 `json:"cache_weight"`
	LoadWeight        float64 `json:"load_weight"`
	Epsilon           float64 `json:"epsilon"`
	Kappa             float64 `json:"kappa"`
	ShortPromptTokens int     `json:"short_prompt_tokens"`
	SessionAffinity   bool    `json:"session_affinity"`
	HotBlocks         int     `json:"hot_prefix_blocks"`
	HotWindowNanos    int64   `json:"hot_prefix_window_ns"`
	HotUtilization    float64 `json:"hot_prefix_utilization"`
}

func logSettings(s policy.Settings) loggedSettings {
	l := loggedSettings{
		PrefixBlocks: s.PrefixBlocks, CacheWeight: s.CacheWeight, LoadWeight: s.LoadWeight,
		Epsilon: s.Epsilon, Kappa: s.Kappa, ShortPromptTokens: s.ShortPromptTokens, SessionAffinity: s.SessionAffinity,
		HotBlocks: s.HotPrefix.Blocks, HotWindowNanos: int64(s.HotPrefix.Window), HotUtilization: s.HotPrefix.Utilization,
	}
	*(*cost.Model)(&l.Cost) = s.Cost
	return l
}

func (l *loggedSettings) settings() policy.Settings {
	return policy.Settings{
		Cost: cost.Model(l.Cost), PrefixBlocks: l.PrefixBlocks, CacheWeight: l.CacheWeight, LoadWeight: l.LoadWeight,
		Epsilon: l.Epsilon, Kappa: l.Kappa, ShortPromptTokens: l.ShortPromptTokens, SessionAffinity: l.SessionAffinity,
		HotPrefix: policy.HotPrefixSettings{Blocks: l.HotBlocks, Window: time.Duration(l.HotWindowNanos), Utilization: l.HotUtilization},
	}
}

// columnNames is what a config line says of the counts of a candidate.
const columnNames = `["slot","gpu_tokens","cpu_tokens","disk_tokens","prefill_ns","load_ns","cache_tokens","in_flight","running",` +
	`"pinned_tokens","unpinned_tokens","engine_waiting","outside","backlog_ns","queued_ns","prefilling","queued_tokens","waiting"]`

type row [18]int64

func rowOf(c *policy.Candidate) row {
	return row{
		int64(c.Slot), int64(c.Match[0]), int64(c.Match[1]), int64(c.Match[2]), int64(c.Prefill), int64(c.Load),
		int64(c.CacheTokens), int64(c.InFlight), int64(c.Running), int64(c.PinnedTokens), int64(c.UnpinnedTokens),
		int64(c.EngineWaiting), int64(c.Outside), int64(c.Backlog), int64(c.Queued), int64(c.Prefilling), int64(c.QueuedTokens), int64(c.Waiting),
	}
}

func (r *row) candidate() policy.Candidate {
	return policy.Candidate{
		Slot: int(r[0]), Match: [...]int{int(r[1]), int(r[2]), int(r[3])}, Prefill: time.Duration(r[4]), Load: time.Duration(r[5]),
		CacheTokens: int(r[6]), InFlight: int(r[7]), Running: int(r[8]), PinnedTokens: int(r[9]), UnpinnedTokens: int(r[10]),
		EngineWaiting: int(r[11]), Outside: int(r[12]), Backlog: time.Duration(r[13]), Queued: time.Duration(r[14]),
		Prefilling: int(r[15]), QueuedTokens: int(r[16]), Waiting: int(r[17]),
	}
}
