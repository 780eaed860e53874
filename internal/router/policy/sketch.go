package policy

import (
	"math"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

const (
	sketchRows  = 4
	sketchWidth = 1 << 13
)

// sketch is a count-min sketch whose counts decay exponentially. It may overestimate, and never underestimates.
// Rather than shrink every cell as time passes, it gives later additions more weight.
type sketch struct {
	window time.Duration
	origin time.Duration // when an amount weighed as itself
	cells  [sketchRows][sketchWidth]float64
}

func (s *sketch) windowsAt(now time.Duration) float64 {
	return float64(now-s.origin) / float64(s.window)
}

// weigh converts an amount at the given time to what add takes.
func (s *sketch) weigh(now time.Duration, amount float64) float64 {
	const maxWindows = 500 // e to this power is well inside a float64
	if windows := s.windowsAt(now); windows > maxWindows {
		decay := math.Exp(-windows)
		for row := range s.cells {
			for i := range s.cells[row] {
				s.cells[row][i] *= decay
			}
		}
		s.origin = now
	}
	return amount * math.Exp(s.windowsAt(now))
}

func (s *sketch) cell(key kv.Hash, row int) *float64 {
	return &s.cells[row][(key.Hi>>(16*row))%sketchWidth]
}

func (s *sketch) least(key kv.Hash) float64 {
	least := math.Inf(1)
	for row := range sketchRows {
		least = min(least, *s.cell(key, row))
	}
	return least
}

// add raises only the cells that would otherwise fall short, which keeps keys that share a cell from inflating it.
func (s *sketch) add(key kv.Hash, weight float64) {
	total := s.least(key) + weight
	for row := range sketchRows {
		if cell := s.cell(key, row); *cell < total {
			*cell = total
		}
	}
}

// rate is the amount added under key per second, of late.
func (s *sketch) rate(now time.Duration, key kv.Hash) float64 {
	return s.least(key) * math.Exp(-s.windowsAt(now)) / s.window.Seconds()
}
