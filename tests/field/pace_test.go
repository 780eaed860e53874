package field_test

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	admitting sync.Mutex
	gateways  atomic.Int64 // that are running
)

// admit holds a new gateway back while several run and the process's timers are late. So a quiet machine runs all the
// scenarios at once, and a busy one as many as it can keep up with.
func admit() {
	admitting.Lock()
	defer admitting.Unlock()
	for gateways.Load() >= 4 {
		began := time.Now()
		for range 10 {
			time.Sleep(time.Millisecond)
		}
		if time.Since(began) < 25*time.Millisecond {
			break
		}
		time.Sleep(200 * time.Millisecond)
	}
	gateways.Add(1)
}

// hurried runs a scenario whose config is to be divided by a factor. That shrinks the timeouts of probes and connections
// too, and a starved process can miss them. So a run that fails while the process stalls for that long is made again at
// half the speed, at most twice. A fault in the gateway fails the last run as it did the first.
func hurried(t *testing.T, factor float64, scenario func(t testing.TB, factor float64)) {
	for range 2 {
		r := &rehearsal{TB: t}
		stall := longestStall(func() { r.run(func() { scenario(r, factor) }) })
		if !r.Failed() {
			return
		}
		t.Logf("at a factor of %g, with stalls of up to %v: %.3000s", factor, stall, r.notes)
		if stall.Seconds()*factor < 0.25 {
			t.FailNow()
		}
		factor /= 2
	}
	scenario(t, factor)
}

// longestStall returns how late a timer was at worst while do ran.
func longestStall(do func()) time.Duration {
	const beat = 50 * time.Millisecond
	done, worst := newGate(), make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		for !closed(done.opened) {
			began := time.Now()
			time.Sleep(beat)
			longest = max(longest, time.Since(began)-beat)
		}
		worst <- longest
	}()
	defer done.open()
	do()
	done.open()
	return <-worst
}

// rehearsal keeps a run's failures from its test, and cleans up when the run ends.
type rehearsal struct {
	testing.TB

	mu       sync.Mutex // guards the rest
	failed   bool
	notes    []string
	cleanups []func()
}

func (r *rehearsal) run(scenario func()) {
	var running sync.WaitGroup
	running.Go(scenario)
	running.Wait()
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	if r.Skipped() {
		r.SkipNow()
	}
}

func (r *rehearsal) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

func (r *rehearsal) Failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed
}

func (r *rehearsal) Errorf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failed = true; len(r.notes) < 5 {
		r.notes = append(r.notes, fmt.Sprintf(format, args...))
	}
}

func (r *rehearsal) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *rehearsal) Error(args ...any) { r.Errorf("%s", fmt.Sprint(args...)) }
func (r *rehearsal) Fatal(args ...any) { r.Fatalf("%s", fmt.Sprint(args...)) }

// scaled runs a scenario of many minutes on a fresh fleet.
func scaled(t *testing.T, engines int, scenario func(g *gateway, f fleet, scale func(time.Duration) time.Duration) error) {
	hurried(t, longFactor, func(t testing.TB, factor float64) {
		f := newFleet(t, engines)
		if err := scenario(start(t, f, faster(factor)), f, func(d time.Duration) time.Duration { return divided(d, factor) }); err != nil {
			t.Error(err)
		}
	})
}

func divided(d time.Duration, factor float64) time.Duration {
	return time.Duration(float64(d) / factor)
}
