//go:build !race

package field_test

const (
	// lighter divides the largest volumes.
	lighter = 1
	// Time runs so much faster in scenarios of many minutes, of a stall timeout, and of a few DNS lookups.
	longFactor, silenceFactor, dnsFactor = 60, 8, 5
)
