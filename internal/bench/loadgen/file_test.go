package loadgen

import (
	"bytes"
	"os"
	"strings"
	"testing"
)

// The sample is a released format: it must always open.
func TestVersion1Opens(t *testing.T) {
	f, err := ReadFile("testdata/run_v1.json")
	if err != nil {
		t.Fatal(err)
	}
	s := f.Summary
	wantEqual(t, "settings", []any{f.Label, f.Traffic.Workload, f.RateRPS, f.Requests, f.SLOTTFTSecs}, []any{"fleet_cost", "w1", 4.0, 100, 2.0})
	if s.Requests != 80 || s.TTFT.P99Secs <= 0 || s.ITL == nil || s.EngineHitRate == nil || s.Prediction == nil || len(s.Replicas) != 2 {
		t.Errorf("summary: %+v", s)
	}

	var written bytes.Buffer
	if err := f.Write(&written); err != nil {
		t.Fatal(err)
	}
	sample, err := os.ReadFile("testdata/run_v1.json")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(sample)) {
		if field := strings.Trim(line, " ,\r\n"); !strings.Contains(written.String(), field) {
			t.Errorf("%s is no longer written", field)
		}
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"format": "inferrail-bench-run", "version": 2}`: "has version 2",
		`{"results": []}`: "not a result of `bench run`",
		`{"format": "inf`: "not a result of `bench run`",
	} {
		if _, err := ParseFile([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTextSaysWhatWouldMislead(t *testing.T) {
	for want, change := range map[string]func(*File){
		"interrupted":                     func(f *File) { f.Interrupted = true },
		"Requests went out late":          func(f *File) { f.Summary.SendLag.P99Secs = 1 },
		"time for the whole answer":       func(f *File) { f.NonStreamed = true },
		"3 answers had no usage":          func(f *File) { f.Summary.AnswersWithoutUsage = 3 },
		"2.50 times their nominal length": func(f *File) { f.LengthRatio = 2.5 },
		"not reported":                    func(f *File) { f.Summary.HitRateKnown, f.Summary.EngineHitRate = false, nil },
		"3 (http 503: 2, timeout: 1)": func(f *File) {
			f.Summary.Errors, f.Summary.ErrorsByKind = 3, map[string]int{"timeout": 1, "http 503": 2}
		},
		"none finished after the warm-up": func(f *File) { f.Summary.Requests = 0 },
	} {
		f, err := ReadFile("testdata/run_v1.json")
		if err != nil {
			t.Fatal(err)
		}
		f.Summary.SendLag.P99Secs = 0
		var before, after strings.Builder
		errBefore := f.WriteText(&before)
		change(f)
		if err := f.WriteText(&after); err != nil || errBefore != nil || strings.Contains(before.String(), want) || !strings.Contains(after.String(), want) {
			t.Errorf("want %q only in the second of\n%s\n%s", want, &before, &after)
		}
	}
}
