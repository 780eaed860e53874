// Package rig runs gateways and simulated engines inside a test's process, on loopback, and talks to them as a client or
// an operator would. Whatever it starts ends with the test. Only tests may import it.
package rig

import (
	"fmt"
	"time"
)

// Patience is how long a test waits for what should happen at once. It allows for a starved machine.
const Patience = time.Minute

// TB is what testing.TB and rapid.T have in common.
type TB interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(string, ...any)
	Errorf(string, ...any)
	Fatalf(string, ...any)
}

// Must ends the test on an error.
func Must(t TB, err error) {
	if t.Helper(); err != nil {
		t.Fatalf("%v", err)
	}
}

// Equal fails the test, and lets it go on, if the values differ.
func Equal[T comparable](t TB, what string, got, want T) {
	if t.Helper(); got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// Eventually polls for a state that another goroutine brings about and that nothing announces.
func Eventually(t TB, what string, holds func() bool) {
	t.Helper()
	Within(t, Patience, what, holds)
}

// Within is Eventually with a limit of its own.
func Within(t TB, limit time.Duration, what string, holds func() bool) {
	if t.Helper(); !poll(limit, holds) {
		t.Fatalf("not within %v: %s", limit, what)
	}
}

// Await is Eventually for a value. It returns the first reading that is as wanted, or fails and shows the last.
func Await[T any](t TB, what string, read func() T, wanted func(T) bool) (last T) {
	t.Helper()
	Until(t, func() error {
		if last = read(); !wanted(last) {
			return fmt.Errorf("%s: got %+v", what, last)
		}
		return nil
	})
	return last
}

// Until is Eventually for a check that says what is still wrong.
func Until(t TB, check func() error) {
	t.Helper()
	var err error
	if !poll(Patience, func() bool { err = check(); return err == nil }) {
		t.Fatalf("not within %v: %v", Patience, err)
	}
}

// poll counts its pauses instead of reading the clock, so a busy machine stretches the limit as it does the gateway's
// work. The pauses grow, because dozens of tests poll at once.
func poll(limit time.Duration, holds func() bool) bool {
	for paused := time.Duration(0); !holds(); {
		if paused >= limit {
			return false
		}
		pause := min(2*time.Millisecond+paused/8, 200*time.Millisecond)
		time.Sleep(pause)
		paused += pause
	}
	return true
}
