package sweep

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// Run is one run of a sweep, with its traffic loaded.
type Run struct {
	Label Label
	Spec  Spec

	source *workload.Source
	engine engine.Config
	slo    measure.SLO
}

func (r *Run) String() string {
	what := "capacity"
	switch r.Spec.Search {
	case NoSearch:
		what = plain(r.Spec.Rate) + " req/s"
	case ReplicasSearch:
		what = "replicas for " + plain(r.Spec.Rate) + " req/s"
	}
	return fmt.Sprintf("%s, %s, seed %d, %s", printable(r.Label.Point), what, r.Spec.Seed, r.Spec.Policy)
}

// Plan reads the files that the points name and lists the runs in order. Policies vary fastest, so that drift over a
// long sweep falls on all alike. The points must have passed Check. The error is Problems.
func (s *Sweep) Plan(mode Mode) ([]Run, error) {
	pl := planner{traffic: map[workload.Spec]loaded{}, firstBy: map[string]*Point{}}
	for i := range s.Points {
		p := &s.Points[i]
		run, ok := pl.template(p)
		if !ok {
			continue
		}
		run.Label.Sweep, run.Spec.Mode = s.Title, mode
		if pl.expand(p, run); len(pl.runs) > maxRuns {
			pl.problems.add(p.Where("point"), "takes the sweep past %d runs: split it", maxRuns)
			break
		}
	}
	if len(pl.problems) > 0 {
		return nil, pl.problems
	}
	return pl.runs, nil
}

type planner struct {
	traffic  map[workload.Spec]loaded // each file is read once
	firstBy  map[string]*Point        // the point that asked for each digest
	cases    int
	runs     []Run
	problems Problems
}

type loaded struct {
	source  *workload.Source
	traffic Traffic
	err     error
}

// template returns what all the runs of a point share.
func (pl *planner) template(p *Point) (Run, bool) {
	l, ok := pl.traffic[p.Traffic]
	if !ok {
		l = loadTraffic(p.Traffic)
		pl.traffic[p.Traffic] = l
	}
	if l.err != nil && p.Traffic.Trace != "" {
		pl.problems.add(p.Where("trace"), "%v", l.err)
	} else if l.err != nil {
		pl.problems.add(p.Where("sharegpt"), "%v", l.err)
	}
	key := "profile"
	prof, err := profile.Load(p.Profile)
	if err == nil {
		key, err = p.Caches.AddTo(&prof.Engine)
	}
	if err != nil {
		pl.problems.add(p.Where(key), "%v", err)
	}
	if l.err != nil || err != nil {
		return Run{}, false
	}

	slo := measure.SLO{TTFT: cmp.Or(p.SLO.TTFT, prof.SLO.TTFT), TPOT: cmp.Or(p.SLO.TPOT, prof.SLO.TPOT)}
	c := Case{
		Search: p.Search, Traffic: l.traffic, Engine: describeEngine(prof.Engine), SLO: describeSLO(slo),
		EngineCurve: p.EngineCurve, NonStreamed: p.NonStreamed, WaitForAnswers: p.WaitForAnswers, Index: p.Caches.Index,
	}
	if slices.ContainsFunc(p.Speeds, func(factor float64) bool { return factor != 1 }) {
		c.Speeds = p.Speeds
	}
	if p.Search == NoSearch {
		c.Requests, c.Warmup = cmp.Or(p.Requests, DefaultRequests), p.Warmup
		if count, _, isTrace := l.source.Recorded(); isTrace {
			c.Requests = min(cmp.Or(p.Requests, count), count)
		}
	}
	label := Label{Traffic: valid(l.source.String()), Profile: valid(filepath.Base(p.Profile)), Tags: p.Tags}
	if p.Traffic.Workload != "" && p.Traffic.ShareGPT == "" {
		label.Traffic = p.Traffic.Workload + strings.TrimPrefix(label.Traffic, l.traffic.Workload) // as the user spells it
	}
	label.Point = cmp.Or(p.Name, label.Traffic)
	return Run{Label: label, Spec: Spec{Case: c}, source: l.source, engine: prof.Engine, slo: slo}, true
}

func (pl *planner) expand(p *Point, run Run) {
	fleets, rates := p.Replicas, p.Rates
	switch {
	case p.Search == CapacitySearch:
		rates = []float64{0}
	case len(rates) == 0:
		recorded := run.source.OpeningRate(run.Spec.Requests)
		if !within(recorded, minRate, maxRate) {
			pl.problems.add(p.Where("rates"), "is needed, since the trace's own is %s requests a second", plain(recorded))
			return
		}
		rates = []float64{Round(recorded)}
	}
	if p.Search == ReplicasSearch {
		fleets = []int{0}
	}
	name := run.Label.Point
	for _, run.Spec.Replicas = range fleets {
		pl.cases++
		if run.Label.Order = pl.cases; run.Spec.Replicas > 0 {
			run.Label.Point = fmt.Sprintf("%s @ %d", name, run.Spec.Replicas)
		}
		for _, run.Spec.Rate = range rates {
			for _, run.Spec.Seed = range p.Seeds {
				for _, run.Spec.Policy = range p.Policies {
					digest := run.Spec.Digest()
					if first := pl.firstBy[digest]; first != nil {
						pl.problems.add(p.Where("point"), "repeats runs of %s; merge the two", first.Where("point"))
						return
					}
					pl.firstBy[digest] = p
					if pl.runs = append(pl.runs, run); len(pl.runs) > maxRuns {
						return
					}
				}
			}
		}
	}
}

func loadTraffic(spec workload.Spec) loaded {
	source, err := workload.Load(spec)
	if err != nil {
		return loaded{err: err}
	}
	t := Traffic{BlockSize: spec.BlockSize, Arrivals: strings.ToLower(spec.Arrivals), CV: spec.CV, Ramp: strings.ToLower(spec.Ramp)}
	switch {
	case spec.Trace != "":
		t.TraceSHA256, err = digestFile(spec.Trace)
	case spec.ShareGPT != "":
		t.ShareGPTSHA256, err = digestFile(spec.ShareGPT)
	default:
		t.Workload = strings.ToLower(spec.Workload)
	}
	return loaded{source, t, err}
}

func digestFile(path string) (string, error) {
	// A pipe has been read by now, and every pipe would get the digest of nothing.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file, and results are named by its content: save it to one first", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// valid makes a file's name fit for JSON.
func valid(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
