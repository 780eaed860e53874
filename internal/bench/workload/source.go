package workload

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// The limits of a run. Generate keeps within them whatever it is given; CheckRun explains them.
const (
	MaxRequests = 5_000_000
	MinRate     = 0.001
	MaxRate     = 100_000
)

// Spec names some traffic. One of Workload, Trace and ShareGPT is set, though ShareGPT may come with the workload W2.
type Spec struct {
	Workload string `json:"workload,omitempty" toml:"workload,omitempty"` // one of Names, in any case
	Trace    string `json:"trace,omitempty" toml:"trace,omitempty"`       // a Mooncake-format file, gzipped or not
	ShareGPT string `json:"sharegpt,omitempty" toml:"sharegpt,omitempty"` // a file replayed as W2's conversations

	// BlockSize is the tokens behind each of a trace's hash_ids. 0 is the trace's own block_size, or else 512.
	BlockSize int `json:"block_size,omitzero" toml:"block_size,omitempty"`

	// Arrivals is poisson or gamma, CV the coefficient of variation of Gamma gaps, and Ramp diurnal or none. What is
	// left out is the workload's own. A trace has its own times and takes none of them.
	Arrivals string  `json:"arrivals,omitempty" toml:"arrivals,omitempty"`
	CV       float64 `json:"cv,omitzero" toml:"cv,omitempty"`
	Ramp     string  `json:"ramp,omitempty" toml:"ramp,omitempty"`
}

// Validate finds the mistakes that show without opening a file.
func (s Spec) Validate() error {
	_, _, err := s.resolve()
	return err
}

// resolve returns the zero shape for a trace.
func (s Spec) resolve() (shape, arrivals, error) {
	fail := func(format string, args ...any) (shape, arrivals, error) {
		return shape{}, arrivals{}, fmt.Errorf(format, args...)
	}
	name := strings.ToLower(s.Workload)
	switch {
	case s.Trace != "" && (name != "" || s.ShareGPT != ""):
		return fail("a trace is traffic of its own: leave out the workload or ShareGPT file, or the trace")
	case s.Trace != "" && (s.Arrivals != "" || s.CV != 0 || s.Ramp != ""):
		return fail("a trace has its own arrival times: leave out arrivals, cv and ramp")
	case s.Trace != "" && (s.BlockSize < 0 || s.BlockSize > maxTokens):
		return fail("the trace's block size must be from 1 to %d tokens, not %d", maxTokens, s.BlockSize)
	case s.Trace != "":
		return shape{}, arrivals{}, nil
	case s.BlockSize != 0:
		return fail("a block size describes a trace's hash_ids, and there is no trace")
	case s.ShareGPT != "" && name != "" && name != "w2":
		return fail("a ShareGPT file is replayed as w2, not as %q: leave out the workload", s.Workload)
	case s.ShareGPT != "":
		name = "w2"
	case name == "":
		return fail("name the traffic: a workload (%s), a trace or a ShareGPT file", strings.Join(Names(), ", "))
	}
	for _, shape := range shapes() {
		if shape.name == name {
			a, err := shape.arrivals.with(s)
			return shape, a, err
		}
	}
	return fail("there is no workload %q; choose from %s", s.Workload, strings.Join(Names(), ", "))
}

// Names lists the synthetic workloads.
func Names() []string {
	var names []string
	for _, s := range shapes() {
		names = append(names, s.name)
	}
	return names
}

// A Source makes runs of one kind of traffic. It is immutable and safe for concurrent use.
type Source struct {
	name     string
	trace    *trace // or else:
	shape    shape
	arrivals arrivals
}

// Load reads whatever file spec names.
func Load(spec Spec) (*Source, error) {
	shape, arrivals, err := spec.resolve()
	if err != nil {
		return nil, err
	}
	s := &Source{name: shape.name, shape: shape, arrivals: arrivals}
	switch {
	case spec.Trace != "":
		s.name = filepath.Base(spec.Trace)
		s.trace, err = loadTrace(spec.Trace, spec.BlockSize)
	case spec.ShareGPT != "":
		s.name = filepath.Base(spec.ShareGPT)
		s.shape.dialogue, err = loadShareGPT(spec.ShareGPT, *shape.dialogue)
	}
	if err != nil {
		return nil, err
	}
	if arrivals != shape.arrivals {
		s.name += " (" + arrivals.String() + ")"
	}
	return s, nil
}

// Generate returns count requests in order of At, which offer rate requests a second over the whole run. Equal
// arguments give equal requests, and the rate changes only their times, and where a run cuts its conversations.
//
// A trace gives its first count requests, or all it has if count is 0 or more than that. Each is delayed by a seeded
// 0 to 3 s that keeps its session's order, and time is then scaled to the rate, unless that is 0. A synthetic workload
// gives nothing without a rate and a count.
func (s *Source) Generate(rate float64, count int, seed uint64) []Request {
	count = min(count, MaxRequests)
	if rate > 0 {
		rate = min(max(rate, MinRate), MaxRate)
	}
	switch {
	case s.trace != nil:
		return s.trace.replay(rate, count, seed)
	case !(rate > 0) || count <= 0:
		return nil
	case s.shape.dialogue != nil:
		return s.shape.dialogue.generate(s.arrivals, count, runLength(rate, count), seed)
	}
	return s.shape.generate(s.arrivals, count, runLength(rate, count), seed)
}

// CheckRun says what is wrong with a rate and a count. 0 passes for either, since it often stands for a default.
func CheckRun(rate float64, count int) error {
	var errs []error
	if inRange := rate >= MinRate && rate <= MaxRate; rate != 0 && !inRange {
		errs = append(errs, fmt.Errorf("the rate must be from %v to %v requests a second, not %v", MinRate, MaxRate, rate))
	}
	if count < 0 || count > MaxRequests {
		errs = append(errs, fmt.Errorf("a run has from 1 to %d requests, not %d", MaxRequests, count))
	}
	return errors.Join(errs...)
}

// Recorded returns a trace's number of requests and their mean rate. For any other source ok is false.
func (s *Source) Recorded() (count int, rate float64, ok bool) {
	if s.trace == nil {
		return 0, 0, false
	}
	return len(s.trace.requests), s.trace.rate(len(s.trace.requests)), true
}

// OpeningRate is the mean rate of a trace's first count requests, or of all if count is 0 or more than it has. For any
// other source it is 0.
func (s *Source) OpeningRate(count int) float64 {
	all, rate, _ := s.Recorded()
	if count <= 0 || count >= all {
		return rate
	}
	return s.trace.rate(count)
}

// Conversational reports whether a synthetic workload's requests are turns of conversations.
func (s *Source) Conversational() bool { return s.trace == nil && s.shape.dialogue != nil }

// String is the workload's name or the file's, with any arrivals that are not its own.
func (s *Source) String() string { return s.name }
