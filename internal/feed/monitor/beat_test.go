package monitor

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestMonitorsThatWakeTogetherPartOntoNeighbouringBeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // whose clock stands still, on a beat
		const ms = time.Millisecond
		for pause, want := range map[time.Duration][]time.Duration{95 * ms: {95 * ms}, 365 * ms: {360 * ms, 380 * ms}} {
			seen := map[time.Duration]bool{}
			for range 1000 {
				seen[onBeat(pause)] = true
			}
			if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
				t.Errorf("a pause of %v became %v, want %v", pause, got, want)
			}
		}
	})
}
