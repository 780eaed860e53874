package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// Limits on a sweep.
const (
	maxRuns         = 100_000
	maxRequests     = workload.MaxRequests
	maxReplicas     = capacity.MaxReplicas
	maxLiveReplicas = 64
	maxListLength   = 1024
	maxNameLength   = 200

	minRate, maxRate   = workload.MinRate, workload.MaxRate
	minSpeed, maxSpeed = 0.01, 100
	maxWarmup          = 0.9
)

// DefaultRequests is the length of a run at a fixed rate, unless a trace brings its own.
const DefaultRequests = 1000

// Point is one entry of a sweep with the shared settings applied. It stands for a run of each fleet size, rate, seed
// and policy.
type Point struct {
	Name string
	Tags []string

	Traffic  workload.Spec
	Search   Search
	Replicas []int
	Rates    []float64 // none means a trace's own
	Policies []string
	Seeds    []uint64

	Profile  string
	SLO      measure.SLO // a zero limit is the profile's
	Requests int         // 0 means a whole trace, or DefaultRequests
	Warmup   float64

	Speeds         []float64 // cycled over the replicas
	EngineCurve    bool
	NonStreamed    float64
	WaitForAnswers bool
	Caches         profile.Caches

	// Where names the place that set a key of the sweep file, for the start of a message.
	Where func(key string) string
}

// DefaultPoint returns the values that apply where nothing is set.
func DefaultPoint() Point {
	return Point{
		Search:   NoSearch,
		Policies: []string{policy.FleetCost, policy.LeastRequest},
		Seeds:    []uint64{1},
		Profile:  profile.Small,
		Warmup:   measure.DefaultWarmup,
	}
}

// Problems lists what is wrong with a sweep, each entry starting with its place.
type Problems []string

func (p Problems) Error() string {
	const most = 40
	switch {
	case len(p) == 1:
		return p[0]
	case len(p) > most:
		return fmt.Sprintf("%d problems, of which the first are:\n%s", len(p), strings.Join(p[:most], "\n"))
	}
	return fmt.Sprintf("%d problems:\n%s", len(p), strings.Join(p, "\n"))
}

// add keeps one copy of a problem, since a shared setting is wrong for every point.
func (p *Problems) add(where, format string, args ...any) {
	if text := where + ": " + fmt.Sprintf(format, args...); !slices.Contains(*p, text) {
		*p = append(*p, text)
	}
}

// Check lists the values of a point that no run could use. It opens no file.
func (p *Point) Check(mode Mode) Problems {
	var problems Problems
	refuse := func(key, format string, args ...any) { problems.add(p.Where(key), format, args...) }
	between := func(key string, low, high float64, values ...float64) {
		for _, x := range values {
			if !within(x, low, high) {
				refuse(key, "must be from %s to %s, not %s", plain(low), plain(high), plain(x))
			}
		}
	}

	if key, err := trafficFault(p.Traffic); err != nil {
		refuse(key, "%v", err)
	}
	if key, err := p.Caches.Check(); err != nil {
		refuse(key, "%v", err)
	}
	if !slices.Contains([]Search{NoSearch, CapacitySearch, ReplicasSearch}, p.Search) {
		refuse("search", "must be %s, %s or %s, not %q", CapacitySearch, ReplicasSearch, NoSearch, p.Search)
	}
	if len(p.Replicas) == 0 && p.Search != ReplicasSearch {
		refuse("replicas", "is missing: give the size of the fleet")
	}
	if len(p.Rates) == 0 && (p.Search == NoSearch || p.Search == ReplicasSearch) && p.Traffic.Trace == "" {
		refuse("rates", "is missing: give the requests a second, since only a trace has a rate of its own")
	}
	for _, name := range p.Policies {
		if !slices.Contains(policy.AllNames(), name) {
			refuse("policies", "%q is not one of %s", name, strings.Join(policy.AllNames(), ", "))
		}
	}
	if len(p.Policies) == 0 {
		refuse("policies", "is empty")
	}
	if len(p.Seeds) == 0 {
		refuse("seeds", "is empty")
	}
	for _, list := range []struct {
		key   string
		twice any
	}{{"policies", repeated(p.Policies)}, {"seeds", repeated(p.Seeds)}, {"rates", repeated(p.Rates)}, {"replicas", repeated(p.Replicas)}} {
		if list.twice != nil {
			refuse(list.key, "lists %v twice", list.twice)
		}
	}
	for _, n := range p.Replicas {
		between("replicas", 1, maxReplicas, float64(n))
		if len(p.Speeds) > 1 && n > 0 && n%len(p.Speeds) != 0 {
			refuse("speeds", "%d factors do not repeat evenly over %d replicas: give one for all, or one each", len(p.Speeds), n)
		}
	}
	between("rates", minRate, maxRate, p.Rates...)
	between("speeds", minSpeed, maxSpeed, p.Speeds...)
	between("non_streamed", 0, 1, p.NonStreamed)
	between("warmup", 0, maxWarmup, p.Warmup)
	if p.Requests != 0 {
		between("requests", 1, maxRequests, float64(p.Requests))
	}
	if p.SLO.TTFT < 0 {
		refuse("slo_ttft", "must be positive, not %v", p.SLO.TTFT)
	}
	if p.SLO.TPOT < 0 {
		refuse("slo_tpot", "must be positive, not %v", p.SLO.TPOT)
	}
	if mode == Live {
		p.checkLive(refuse)
	}
	return problems
}

func (p *Point) checkLive(refuse func(key, format string, args ...any)) {
	for _, virtual := range []struct {
		key string
		set bool
	}{
		{"search", p.Search != NoSearch},
		{"engine_curve", p.EngineCurve},
		{"non_streamed", p.NonStreamed != 0},
	} {
		if virtual.set {
			refuse(virtual.key, "works only in virtual time: drop it, or --live")
		}
	}
	if len(p.Replicas) > 0 && slices.Max(p.Replicas) > maxLiveReplicas {
		refuse("replicas", "must be at most %d with --live, since they all share this process", maxLiveReplicas)
	}
}

// trafficFault adds the traffic's keys one at a time, to find the one that spoils it.
func trafficFault(whole workload.Spec) (key string, err error) {
	if err = whole.Validate(); err == nil {
		return "", nil
	}
	part := workload.Spec{Workload: whole.Workload, Trace: whole.Trace, ShareGPT: whole.ShareGPT}
	if part.Validate() != nil {
		return "workload", err
	}
	if part.BlockSize = whole.BlockSize; part.Validate() != nil {
		return "block_size", err
	}
	if part.Ramp = whole.Ramp; part.Validate() != nil {
		return "ramp", err
	}
	if part.Arrivals = whole.Arrivals; whole.CV == 0 || part.Validate() != nil && !strings.EqualFold(whole.Arrivals, "gamma") {
		return "arrivals", err
	}
	return "cv", err
}

// repeated returns a value that the list holds twice, or nil.
func repeated[T comparable](list []T) any {
	seen := make(map[T]bool, len(list))
	for _, v := range list {
		if seen[v] {
			return v
		}
		seen[v] = true
	}
	return nil
}

// plain prints a number of any usual size without an exponent.
func plain(x float64) string { return fmt.Sprintf("%.10g", x) }
