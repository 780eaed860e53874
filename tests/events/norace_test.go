//go:build !race

package events_test

const slowdown = 1
