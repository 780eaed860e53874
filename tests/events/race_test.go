//go:build race

package events_test

// slowdown shortens the long runs under the race detector.
const slowdown = 3
