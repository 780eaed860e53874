package admit

const (
	// pressureMemory is roughly how many arrivals Pressure remembers.
	pressureMemory = 32
	// A pool is pressed once arrivals find pressedShare of its targets at work on prompts, and for as long as
	// stillBusyShare are.
	pressedShare, stillBusyShare = 0.5, 0.25
)

// Pressure tells an overloaded pool from one where a request has merely been unlucky.
type Pressure struct{ busy float64 }

// Observe takes the share of the targets that an arrival found with prompts to work on.
func (p *Pressure) Observe(busy float64) { p.busy += (busy - p.busy) / pressureMemory }

// Lately reports whether arrivals have been finding the pool busy.
func (p *Pressure) Lately() bool { return p.busy >= pressedShare }

// Now reports whether that still holds, given the share that is busy at present.
func (p *Pressure) Now(busy float64) bool { return p.Lately() && busy >= stillBusyShare }
