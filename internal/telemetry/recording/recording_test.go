package recording

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

type line struct {
	Input     int      `json:"input_length"`
	Output    int      `json:"output_length"`
	IDs       []uint64 `json:"hash_ids"`
	Model     int      `json:"model_id"`
	Answer    uint64   `json:"answer_id"`
	Continues uint64
	Estimated bool
}

// asked returns an answered request. Each letter of text is a token, or with content keys a 16th of a key.
func asked(text string, exact bool, blockTokens, output int) *telemetry.Decision {
	p, h, step := &kv.Prompt{Exact: exact, Tokens: len(text), BlockTokens: blockTokens}, kv.Root("m"), blockTokens
	if !exact {
		p.Tokens, step = max(len(text)*blockTokens/16, 1), 16
	}
	for ; len(text) >= step; text = text[step:] {
		h = h.Next([]byte(text[:step]))
		p.Blocks = append(p.Blocks, h)
	}
	return &telemetry.Decision{Prompt: p, Request: &telemetry.Request{
		Model: &catalog.Model{Name: "m", BlockSize: 16}, Attempts: make([]telemetry.Attempt, 1), Usage: openai.Usage{OutputTokens: output},
	}}
}

func tokens(text string, output int) *telemetry.Decision { return asked(text, true, 16, output) }

// record is one run of a gateway, with a request each second. Those with a status have failed.
func record(t rapid.TB, settings config.Recording, requests ...*telemetry.Decision) {
	r, err := Open(settings, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	for i, d := range requests {
		if d.Arrived = r.began.Add(time.Duration(i) * time.Second); d.Status == 0 {
			d.FirstOutput = d.Arrived.Add(time.Millisecond)
		}
		r.Decided(d)
		clear(d.Prompt.Blocks) // the gateway reuses them
		r.Finished(d.Request)
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	if r.Run(ended); r.Dropped() != 0 {
		t.Errorf("%d requests were dropped", r.Dropped())
	}
}

// read also has the file read as plan reads it.
func read(t rapid.TB, path string) (lines []line) {
	if _, err := workload.Load(workload.Spec{Trace: path}); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	for one := range strings.Lines(string(text)) {
		var l line
		if err := json.Unmarshal([]byte(one), &l); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, l)
	}
	return lines
}

func settingsIn(t *testing.T) config.Recording {
	return config.Recording{Path: filepath.Join(t.TempDir(), "trace.jsonl"), BlockSize: 64, MaxBytes: 1 << 20}
}

func sharedLength[T comparable](a, b []T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func TestTheRecordingKeepsItsFormat(t *testing.T) {
	settings, chat := settingsIn(t), strings.Repeat("q", 100)
	first, second, other, failed, embedding := tokens(chat, 20), tokens(chat+chat, 5), asked(strings.ToUpper(chat), false, 32, 0), tokens(chat, 0), tokens(chat, 0)
	first.Session, second.Session, other.Model.Name, other.Events, failed.Status, embedding.Kind = 7, 7, "other", 12, 502, openai.Embeddings
	record(t, settings, first, failed, embedding, second, other)

	// The ids differ in every run, so they are compared by their order of appearance.
	numbered := func(path string) string {
		text, _ := os.ReadFile(path)
		var seen []string
		return regexp.MustCompile(`\d{7,}`).ReplaceAllStringFunc(string(text), func(id string) string {
			if !slices.Contains(seen, id) {
				seen = append(seen, id)
			}
			return "#" + string(rune('a'+slices.Index(seen, id)))
		})
	}
	const sample = "testdata/trace-1.jsonl"
	if numbered(settings.Path) != numbered(sample) {
		text, _ := os.ReadFile(settings.Path)
		t.Fatalf("released fields may not change, and this differs from the sample:\n%s", text)
	}
	if lines := read(t, sample); len(lines) != 3 {
		t.Errorf("the sample has %d lines", len(lines))
	}
}

func TestIDsAreEqualAsFarAsPromptsAre(t *testing.T) {
	settings := settingsIn(t)
	rapid.Check(t, func(t *rapid.T) {
		defer os.Remove(settings.Path) //nolint:errcheck // a file that stayed would fail the next case
		settings.BlockSize = rapid.SampledFrom([]int{16, 24, 64, 512}).Draw(t, "block size")
		engineBlock := rapid.SampledFrom([]int{1, 16, 48, 256}).Draw(t, "engine's block size")
		shared := rapid.IntRange(0, 1500).Draw(t, "shared")
		prompt := func(own string) *telemetry.Decision {
			return asked(strings.Repeat("s", shared)+strings.Repeat(own, rapid.IntRange(1, 600).Draw(t, own)), true, engineBlock, 1)
		}
		record(t, settings, prompt("a"), prompt("b"))
		lines := read(t, settings.Path)
		claimed := min(sharedLength(lines[0].IDs, lines[1].IDs)*settings.BlockSize, lines[0].Input, lines[1].Input)
		// An engine's block in which they part is of no use to either.
		if cached := shared / engineBlock * engineBlock; claimed >= cached+engineBlock || claimed <= cached-settings.BlockSize {
			t.Fatalf("the ids say that %d tokens are shared, and an engine would find %d", claimed, cached)
		}
	})
}

func TestContentKeysAreCutAlikeWhileTheirDensityChanges(t *testing.T) {
	settings := settingsIn(t)
	rapid.Check(t, func(t *rapid.T) {
		defer os.Remove(settings.Path) //nolint:errcheck // a file that stayed would fail the next case
		var turns []*telemetry.Decision
		letters, trueTokens := 0, 0
		for range 6 {
			keys := rapid.IntRange(20, 100).Draw(t, "keys")
			letters, trueTokens = letters+16*keys, trueTokens+keys*rapid.IntRange(25, 45).Draw(t, "true density")
			d := asked(strings.Repeat("x", letters), false, rapid.IntRange(20, 60).Draw(t, "learned density"), 1)
			d.Usage.PromptTokens = trueTokens
			turns = append(turns, d)
		}
		record(t, settings, turns...)
		lines := read(t, settings.Path)
		for i, before := range lines[:5] {
			shared := sharedLength(before.IDs, lines[i+1].IDs) * settings.BlockSize
			if before.Input != turns[i].Usage.PromptTokens || shared <= before.Input-settings.BlockSize {
				t.Fatalf("turn %d has %d tokens, of which the next shares %d", i, before.Input, shared)
			}
		}
	})
}

func TestOnlyAPromptThatCanHoldAnAnswerContinuesIt(t *testing.T) {
	opening := strings.Repeat("q", 100)
	next := func(letter string, added, cached int) *telemetry.Decision {
		d := tokens(opening+strings.Repeat(letter, added), 50)
		d.Usage.HasCached, d.Usage.CachedTokens = cached >= 0, cached
		return d
	}
	for name, c := range map[string]struct {
		later []*telemetry.Decision
		want  bool
	}{
		"the next turn":                    {[]*telemetry.Decision{next("a", 80, -1)}, true},
		"the engine agrees":                {[]*telemetry.Decision{next("a", 80, 144)}, true},
		"on an engine that had none of it": {[]*telemetry.Decision{next("a", 80, 0)}, true},
		"the engine had the prompt alone":  {[]*telemetry.Decision{next("a", 80, 96)}, false},
		"the reasoning was left out":       {[]*telemetry.Decision{next("a", 40, -1)}, false},
		"the same prompt again":            {[]*telemetry.Decision{next("a", 0, -1)}, false},
		"a system prompt":                  {[]*telemetry.Decision{next("a", 40, -1), next("b", 2, -1), next("c", 80, -1)}, false},
	} {
		settings := settingsIn(t)
		record(t, settings, append([]*telemetry.Decision{tokens(opening, 50)}, c.later...)...)
		lines := read(t, settings.Path)
		if got := lines[len(lines)-1].Continues; got != map[bool]uint64{true: lines[0].Answer}[c.want] {
			t.Errorf("%s: it continues %d, and the first answer is %d", name, got, lines[0].Answer)
		}
	}
}

func TestEachRunHasItsOwnFileAndKeyWithinOneLimit(t *testing.T) {
	settings := settingsIn(t)
	settings.MaxBytes = 1 << 10
	record(t, settings) // an idle run leaves its file to the next
	for range 5 {
		record(t, settings, tokens(strings.Repeat("q", 128), 1), tokens(strings.Repeat("q", 128), 1))
	}
	settings.MaxBytes = 100
	record(t, settings, tokens("q", 1))

	paths, _ := filepath.Glob(filepath.Join(filepath.Dir(settings.Path), "*"))
	counts, ids, total := map[string]int{}, map[uint64]bool{}, int64(0)
	for _, path := range paths {
		if is, _ := os.Stat(path); is.Size() > 0 {
			lines := read(t, path)
			counts[filepath.Base(path)], ids[lines[0].IDs[0]], total = len(lines), true, total+is.Size()
		}
	}
	if want := map[string]int{"trace.jsonl": 2, "trace.2.jsonl": 2, "trace.3.jsonl": 1}; !maps.Equal(counts, want) || len(ids) != 3 || total > 1<<10 {
		t.Errorf("%d bytes in %v, with %d different ids for the one prompt", total, counts, len(ids))
	}
}

func TestAFullQueueDropsAndCounts(t *testing.T) {
	r, err := Open(settingsIn(t), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	for range maxQueuedRequests + 3 {
		d := tokens("q", 1)
		d.FirstOutput = time.Now()
		r.Decided(d)
		r.Finished(d.Request)
	}
	if r.Dropped() != 3 {
		t.Errorf("%d dropped, want 3", r.Dropped())
	}
}

func BenchmarkLineOf8000Tokens(b *testing.B) {
	l, req := newLines(16, slog.New(slog.DiscardHandler)), &request{prompt: *tokens(strings.Repeat("q", 8000), 1).Prompt, input: 8000}
	for b.Loop() {
		for i := range req.prompt.Blocks {
			req.prompt.Blocks[i].Lo++ // new text is the worst case
		}
		l.make(req)
	}
}
