//go:build bench && linux

// Package stress puts the binary, as a process of its own, under faults and loads that no unit test reaches. The engines
// are simulators, each a process too. Every benchmark runs once, prints its figures beside their targets, and fails if
// it misses one or could not offer its load. It needs Linux, and some 5 GB of memory.
package stress

import (
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"
)

var (
	scale  = flag.Float64("scale", 1, "the share of each load to offer, above 0 and up to 1")
	binary = flag.String("binary", "", "the inferrail to stress; by default it is built from this tree")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if err := prepareAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}

func prepareAndRun(m *testing.M) error {
	if !(*scale > 0 && *scale <= 1) {
		return fmt.Errorf("-scale is %v: give a number above 0 and up to 1", *scale)
	} else if *scale < 1 {
		fmt.Printf("At %v of the full loads, a pass says nothing of the targets.\n", *scale)
	}
	if *binary == "" {
		dir, err := os.MkdirTemp("", "inferrail-stress")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		*binary = filepath.Join(dir, "inferrail")
		build := exec.Command("go", "build", "-o", *binary, "../../cmd/inferrail")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building inferrail: %w: %s", err, out)
		}
	}
	m.Run() // the test binary exits with its status
	return nil
}

func scaled(n int) int { return int(math.Ceil(float64(n) * *scale)) }

// sheet prints one benchmark's figures.
type sheet struct{ b *testing.B }

func newSheet(b *testing.B, title string, args ...any) sheet {
	if b.N > 1 {
		b.Fatal("each item runs once: pass -benchtime 1x")
	}
	fmt.Printf("\n"+title+"\n", args...)
	b.ReportMetric(0, "ns/op")
	began := time.Now()
	b.Cleanup(func() { fmt.Printf("  (%.0f s)\n", time.Since(began).Seconds()) })
	return sheet{b}
}

func (s sheet) note(what string, got float64) { fmt.Printf("  %-66s %9s\n", what, number(got)) }

func (s sheet) atMost(what string, got, limit float64) {
	s.judge(what, got, "at most", limit, got <= limit)
}

func (s sheet) atLeast(what string, got, floor float64) {
	s.judge(what, got, "at least", floor, got >= floor)
}

func (s sheet) exactly(what string, got, want int) {
	s.judge(what, float64(got), "exactly", float64(want), got == want)
}

func (s sheet) judge(what string, got float64, relation string, target float64, met bool) {
	verdict := "ok"
	if !met {
		verdict = "MISSED"
		s.b.Fail()
	}
	fmt.Printf("  %-66s %9s   %-16s %s\n", what, number(got), relation+" "+number(target), verdict)
}

// none wants no errors, and shows the first few.
func (s sheet) none(what string, errs []error) {
	errs = slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return err == nil })
	s.exactly(what, len(errs), 0)
	for _, err := range errs[:min(len(errs), 3)] {
		fmt.Printf("      %v\n", err)
	}
}

// carried wants a load to have been served at its rate, with no failure.
func (s sheet) carried(l load) {
	s.atLeast("requests a second, from the first sent to the last answered", float64(len(l.answers))/l.took.Seconds(), 0.95*float64(l.rate))
	s.none("failed requests", l.errs())
}

func number(x float64) string {
	if math.Abs(x) >= 100 || x == math.Trunc(x) {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

// quantile is NaN of no values, which meets no target.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1))]
}

// within reports whether the condition came true in time.
func within(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
