//go:build bench && linux

package rivals

import (
	"fmt"
	"math"
	"slices"
)

// The rows, by the names under which figures are saved.
const (
	rowChat, rowTurn, rowChunk, rowTelemetry = "chat", "turn", "chunk", "telemetry"
	rowP99, rowP50                           = "p99", "p50"
	rowMemory, rowSoak                       = "memory", "soak"
	rowW1, rowW3, rowAgents                  = "w1", "w3", "agents"

	// A row of goodput has three more beside it.
	hitRate, medianTTFT, failed = " hit rate", " TTFT", " failed"

	// The load generators' rows are named by their titles.
	agreeAnswers = "Requests answered"
	agreeTTFT    = "Median time to the first token, ms"
	agreeTPOT    = "Mean time for each further token, ms"
	agreeWhole   = "Mean time for a whole answer, ms"
	agreeOutput  = "Output tokens a second"
	agreeHits    = "Hit rate, by the engines' counters"
)

// row is one line of the comparison.
type row struct {
	name, title string
	moreIsBest  bool
	targets     []target
}

// target is a bound on Inferrail's figure, given each program's best. A missing figure is NaN.
type target struct {
	text string
	met  func(best func(program string) float64) bool
}

func rows() []row {
	timesNginx := func(most float64) target {
		return target{fmt.Sprintf("at most %v times nginx", most), func(of func(string) float64) bool { return of(inferrail) <= most*of(nginx) }}
	}
	under := func(limit float64, unit string) target {
		return target{fmt.Sprint("under ", limit, " ", unit), func(of func(string) float64) bool { return of(inferrail) < limit }}
	}
	below := target{"below both routers", func(of func(string) float64) bool { return of(inferrail) < min(of(vllmRouter), of(smg)) }}
	above := target{"above both routers", func(of func(string) float64) bool { return of(inferrail) > max(of(vllmRouter), of(smg)) }}
	return []row{
		{rowChat, "CPU for a chat of 8,000 tokens, µs", false, []target{timesNginx(3), below}},
		{rowTurn, "CPU for one more turn of 100,000 tokens, µs", false, []target{timesNginx(5), below}},
		{rowChunk, "CPU for a streamed chunk, µs", false, []target{timesNginx(1.3)}},
		{rowP99, "p99 latency added at 1,000 requests a second, ms", false, []target{below, under(1, "ms")}},
		{rowP50, "Median latency added there, ms", false, nil},
		{rowMemory, "Memory for an open stream, kB", false, []target{under(64, "kB")}},
		{rowW1, "Goodput on W1, requests a second", true, []target{above}},
		{rowW3, "Goodput on W3, requests a second", true, []target{above}},
		{rowAgents, "Goodput on coding agents, requests a second", true, []target{above}},
	}
}

// best returns the median of a program's best setting.
func (r row) best(all *sheet, program string) float64 {
	var medians []float64
	for _, f := range all.find(r.name) {
		if f.Program == program {
			medians = append(medians, f.median())
		}
	}
	switch {
	case medians == nil:
		return math.NaN()
	case r.moreIsBest:
		return slices.Max(medians)
	}
	return slices.Min(medians)
}
