package shadow

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/router/policy"
)

var update = flag.Bool("update", false, "write the sample of the current version of the format, if there is none")

func replayLines(lines [][]byte) (Replayed, error) {
	return Replay(context.Background(), bytes.NewReader(bytes.Join(lines, []byte("\n"))))
}

// someLog has two models under three configs, the last of which gives cost_model new settings.
func someLog(seed uint64, log *memoryLog, requests int) [][]byte {
	r, settings := newRig(seed, log), someSettings()
	r.serve(settings, policy.Names(), "m", "<b>\"n\"\n")
	r.send(requests)
	settings.CacheWeight++
	r.serve(settings, policy.Names(), "m", "<b>\"n\"\n")
	r.send(requests)
	settings.Epsilon = 0.1
	r.serve(settings, policy.Names(), "m")
	r.send(requests)
	return log.lines
}

func sample(t testing.TB) [][]byte {
	path := fmt.Sprintf("testdata/version-%d.jsonl", Version)
	text, err := os.ReadFile(path)
	if *update && errors.Is(err, os.ErrNotExist) {
		text = append(bytes.Join(someLog(1, new(memoryLog), 5), []byte("\n")), '\n')
		err = os.WriteFile(path, text, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	return bytes.Split(bytes.TrimSpace(text), []byte("\n"))
}

// The sample never changes. If this fails, logs that users hold no longer replay, or are no longer written alike.
func TestTheSampleReplaysAndTheWriterKeepsItsFields(t *testing.T) {
	lines := sample(t)
	if got, err := replayLines(lines); err != nil || got != (Replayed{Runs: 1, Decisions: 15, Derived: 15 * 8}) {
		t.Errorf("got %+v, %v", got, err)
	}
	written := bytes.Join(someLog(1, new(memoryLog), 5), nil)
	for _, field := range regexp.MustCompile(`"\w+":`).FindAll(bytes.Join(lines, nil), -1) {
		if !bytes.Contains(written, field) {
			t.Fatalf("%s is no longer written", field)
		}
	}
}

// A field that policies gain has to reach the log, or their picks cannot be derived from it.
func TestTheLogCarriesAllThatAPolicyIsShown(t *testing.T) {
	var fill func(v reflect.Value)
	n := 0
	fill = func(v reflect.Value) {
		switch n++; {
		case v.CanInt():
			v.SetInt(int64(n))
		case v.CanUint():
			v.SetUint(uint64(n))
		case v.CanFloat():
			v.SetFloat(float64(n) / 7)
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		case v.Kind() == reflect.Array:
			for i := range v.Len() {
				fill(v.Index(i))
			}
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				fill(field)
			}
		}
	}
	log := new(memoryLog)
	r := newRig(1, log)
	var settings policy.Settings
	fill(reflect.ValueOf(&settings).Elem())
	r.serve(settings, []string{policy.Random}, "m")
	d := r.decision(r.served[0], 1, 4)
	fill(reflect.ValueOf(&d.Offer.View).Elem())
	fill(reflect.ValueOf(&d.Offer.Candidates[0]).Elem())
	r.Decided(d)
	r.catchUp()

	config, _ := parse(log.lines[0])
	decision, _ := parse(log.lines[1])
	got, err := decision.sight(settings)
	if err != nil {
		t.Fatal(err)
	}
	view, c := d.Offer.View, d.Offer.Candidates[0]
	view.Prompt, view.Session, c.Guard, c.Estimate, c.Score = nil, got.view.Session, "", policy.Estimate{}, 0
	if config.Settings.settings() != settings || got.view != view || got.candidates[0] != c {
		t.Errorf("got  %+v %+v %+v\nwant %+v %+v %+v", config.Settings.settings(), got.view, got.candidates[0], settings, view, c)
	}
}

func TestNoLossOfLinesMakesAnHonestLogFail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var lines [][]byte
		for range rapid.IntRange(1, 2).Draw(t, "runs") {
			log := &memoryLog{refuse: func() bool { return rapid.IntRange(0, 19).Draw(t, "refused") == 7 }}
			for _, line := range someLog(rapid.Uint64().Draw(t, "seed"), log, 6) {
				switch rapid.IntRange(0, 19).Draw(t, "fate") {
				case 7: // lost later, without the gateway's knowledge
				case 8:
					lines = append(lines, line[:rapid.IntRange(1, len(line)-1).Draw(t, "cut")])
				default:
					lines = append(lines, line)
				}
			}
		}
		lines = lines[rapid.IntRange(0, len(lines)).Draw(t, "rotated"):]
		if got, err := replayLines(lines); err != nil || got.Derived+got.Unchecked != got.Decisions*len(policy.Names()) || got.Unchecked > 0 && got.FirstBreak == 0 {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestARotatedLogIsCheckedFromItsFirstConfigLine(t *testing.T) {
	log := new(memoryLog)
	r := newRig(1, log)
	r.serve(someSettings(), []string{policy.KVAware, policy.P2C}, "m")
	r.send(repeatEvery + 20)
	got, err := replayLines(log.lines[11:])
	if want := (Replayed{Runs: 1, Decisions: repeatEvery + 10, Derived: 2 * 20, Unchecked: 2 * (repeatEvery - 10), Missing: 11, FirstBreak: 1}); err != nil || got != want {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
}

func TestAConfigLineThatWasDroppedIsWrittenAgain(t *testing.T) {
	log := new(memoryLog)
	log.refuse = func() bool { return log.dropped == 0 }
	r := newRig(1, log)
	r.serve(someSettings(), []string{policy.P2C}, "m")
	r.send(10)
	if got, err := replayLines(log.lines); err != nil || got.Derived != 9 || got.Unchecked != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func reseal(line []byte) []byte { return seal(bytes.Clone(line[:len(line)-sealBytes])) }

func wantFault(t interface{ Errorf(string, ...any) }, lines [][]byte, line int, words string) {
	_, err := replayLines(lines)
	if fault, ok := errors.AsType[*LineError](err); !ok || fault.Line != line || !strings.Contains(err.Error(), words) {
		t.Errorf("got %.300v, want a fault in line %d with %q", err, line, words)
	}
}

func withOtherPick(lines [][]byte, at int, name string, pick int) [][]byte {
	lines = slices.Clone(lines)
	lines[at] = reseal(bytes.Replace(lines[at], fmt.Appendf(nil, "%q:%d", name, pick), fmt.Appendf(nil, "%q:%d", name, max(1-pick, 0)), 1))
	return lines
}

func TestEveryChangedPickIsCaughtThoughItsChecksumIsRight(t *testing.T) {
	lines := sample(t)
	for at, line := range lines {
		for name, pick := range picksOf(t, line) {
			wantFault(t, withOtherPick(lines, at, name, pick), at+1, name+` picks "gpu-`)
		}
	}
}

func TestAfterAGapOnlyWhatDependsOnItIsExcused(t *testing.T) {
	log := new(memoryLog)
	r := newRig(1, log)
	r.serve(someSettings(), policy.Names(), "m")
	r.send(4)
	lines := slices.Delete(log.lines, 2, 3)
	for at, excused := range map[int][]string{2: {policy.CostModel, policy.RoundRobin}, 3: {policy.CostModel}} {
		for name, pick := range picksOf(t, lines[at]) {
			if changed := withOtherPick(lines, at, name, pick)[:at+1]; !slices.Contains(excused, name) {
				wantFault(t, changed, at+1, name+" picks")
			} else if got, err := replayLines(changed); err != nil || got.Missing != 1 || got.FirstBreak != 3 {
				t.Errorf("%s: got %+v, %v", name, got, err)
			}
		}
	}
}

func TestAnyChangedByteIsCaughtInItsLine(t *testing.T) {
	lines := sample(t)
	rapid.Check(t, func(t *rapid.T) {
		changed := slices.Clone(lines)
		at := rapid.IntRange(0, len(lines)-1).Draw(t, "line")
		changed[at] = bytes.Clone(lines[at])
		place := rapid.IntRange(0, len(lines[at])-1).Draw(t, "place")
		changed[at][place] = rapid.ByteRange(' ', '~').Filter(func(b byte) bool { return b != lines[at][place] }).Draw(t, "byte")
		wantFault(t, changed, at+1, "")
	})
}

func TestWhatNoGatewayWritesIsRefusedWithTheReason(t *testing.T) {
	lines := sample(t)
	for _, c := range []struct {
		at                int
		old, new, because string
	}{
		{0, `"version":1`, `"version":2,"seq":{}`, "use a newer one"},
		{0, `shadow-log`, `access-log`, "not a line of a shadow log"},
		{0, `"random"`, `"lmetric"`, `no policy "lmetric"`},
		{0, `"random"`, `"p2c"`, "listed twice"},
		{0, `"prefix_hash_blocks":`, `"prefix_hash_blocks":-`, "out of its range"},
		{0, `"since":1`, `"since":7`, "which is not so"},
		{0, `"model":"`, `"model":"` + strings.Repeat("m", maxModelBytes), "over the limit"},
		{1, `"seq":2`, `"seq":1`, "repeated or moved"},
		{1, `"config":1`, `"config":9`, "gives its config"},
		{1, `"type":"decision"`, `"type":"\u001b"`, `type "\x1b"`},
		{1, `"active":`, `"active":9,"was":`, "not among the candidates"},
		{1, `"p2c":`, `"p3c":`, "p2c has no pick"},
		{1, `"block_tokens":16,"blocks":`, `"block_tokens":16,"blocks":99999999,"was":`, "the limit is"},
		{1, `"hashes":`, `"hashes":["0000000000000000"],"was":`, "words of hashes"},
		{1, `"counts":`, `"counts":[1],"was":`, "has 1 counts"},
		{1, `"chance":"`, `"chance":"0`, "wrong kind"},
		{1, `"candidates":[`, `"candidates":[` + strings.Repeat("{},", maxCandidates), "which is the limit"},
	} {
		changed := slices.Clone(lines)
		changed[c.at] = reseal(bytes.Replace(lines[c.at], []byte(c.old), []byte(c.new), 1))
		wantFault(t, changed, c.at+1, c.because)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAReplayIsBounded(t *testing.T) {
	first := append(bytes.Clone(sample(t)[0]), '\n')
	if _, err := Replay(t.Context(), io.MultiReader(bytes.NewReader(first), endless{})); err == nil || err.Error() != "line 2: it is over the limit of 16 MiB" {
		t.Errorf("an endless line: %v", err)
	}

	log := new(memoryLog)
	r := newRig(1, log)
	var names []string
	for i := range maxModels + 1 {
		names = append(names, fmt.Sprint(i))
	}
	r.serve(someSettings(), []string{policy.P2C}, names...)
	for _, m := range append(r.served, r.served[0], r.served[1]) {
		r.Decided(r.decision(m, 2, 0))
	}
	r.catchUp()
	if got, err := replayLines(log.lines); err != nil || got.Derived != maxModels+2 || got.Unchecked != 1 {
		t.Errorf("a model too many: %+v, %v", got, err)
	}
}

// The lines are given right checksums, or few inputs would get past their first.
func FuzzReplay(f *testing.F) {
	lines := sample(f)
	for _, line := range lines[1:4] {
		f.Add(lines[0], line)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		log := [][]byte{first, second}
		for i, line := range log {
			if len(line) > sealBytes {
				log[i] = reseal(line)
			}
		}
		got, err := replayLines(log)
		if _, ok := errors.AsType[*LineError](err); err != nil && (!ok || strings.ContainsAny(err.Error(), "\r\n\x1b") || len(err.Error()) > 4096) {
			t.Fatalf("not one short, plain line with a number: %q", err)
		} else if err == nil && got.Derived > got.Decisions*len(policy.Names()) {
			t.Fatalf("got %+v", got)
		}
	})
}
