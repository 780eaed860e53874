//go:build race

package field_test

// The race detector makes everything about ten times dearer, so volumes are smaller and time runs less fast.
const (
	lighter                              = 4
	longFactor, silenceFactor, dnsFactor = 40, 4, 2.5
)
