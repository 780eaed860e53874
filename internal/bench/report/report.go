// Package report turns result files into verdicts, tables and charts. Equal results give equal bytes, in whatever
// order they are read. It may import the other bench packages and the router's policies.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/bench/sweep"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// ours is the policy that verdicts are about.
const ours = policy.FleetCost

// Report is a set of results, grouped and judged.
type Report struct {
	Verdicts []Verdict
	Cases    []*Case
	Singles  []Single
}

// Case is the runs that differ only in policy, seed and, unless it is a search, rate.
type Case struct {
	Label sweep.Label `json:"label"`
	Spec  sweep.Case  `json:"spec"`
	Rows  []*Row      `json:"rows"` // by rate, then policy
	// LeftOut counts the runs on a seed that another policy lacks, as after an interrupted sweep.
	LeftOut int `json:"left_out,omitzero"`
}

// Row is one policy at one rate, over its seeds.
type Row struct {
	Policy   string   `json:"policy"`
	Rate     float64  `json:"rate_rps,omitzero"` // 0 in a capacity search
	Seeds    []uint64 `json:"seeds"`
	MetSeeds int      `json:"met_seeds"`

	// A search has an answer only if it has one on every seed.
	Capacity  float64   `json:"capacity_rps,omitzero"` // the mean
	Unbounded bool      `json:"unbounded,omitzero"`    // on some seed, so Capacity is only a floor
	Replicas  int       `json:"replicas,omitzero"`     // the most that any seed needed
	BySeed    []float64 `json:"by_seed,omitempty"`

	// Means over the seeds, except that Errors is their sum. A search keeps only the first two.
	HitRate          float64 `json:"hit_rate"`
	PredictedExactly float64 `json:"predicted_exactly,omitzero"`
	Attainment       float64 `json:"attainment,omitzero"`
	GoodputRPS       float64 `json:"goodput_rps,omitzero"`
	TTFTMeanSecs     float64 `json:"ttft_mean_secs,omitzero"`
	TTFTP99Secs      float64 `json:"ttft_p99_secs,omitzero"`
	TPOTMeanSecs     float64 `json:"tpot_mean_secs,omitzero"`
	Errors           int     `json:"errors,omitzero"`
}

func (r *Row) met() bool { return r.MetSeeds == len(r.Seeds) }

// New groups and judges results. No two may have the same sweep and specification.
func New(results []sweep.Result, singles []Single) *Report {
	type key struct{ sweep, digest string }
	groups := map[key][]sweep.Result{}
	for _, r := range results {
		common := sweep.Spec{Case: r.Spec.Case}
		if r.Spec.Search == sweep.ReplicasSearch {
			common.Rate = r.Spec.Rate
		}
		k := key{r.Label.Sweep, common.Digest()}
		groups[k] = append(groups[k], r)
	}
	report := &Report{Singles: singles}
	for _, k := range slices.SortedFunc(maps.Keys(groups), func(a, b key) int { return cmp.Compare(a.digest, b.digest) }) {
		report.Cases = append(report.Cases, newCase(groups[k]))
	}
	slices.SortStableFunc(report.Cases, func(a, b *Case) int {
		return cmp.Or(
			cmp.Compare(a.Label.Sweep, b.Label.Sweep),
			cmp.Compare(b.Spec.Mode, a.Spec.Mode), // virtual first
			cmp.Compare(a.Label.Order, b.Label.Order),
			cmp.Compare(a.Rows[0].Rate, b.Rows[0].Rate),
		)
	})
	report.Verdicts = judge(report.Cases)
	return report
}

func newCase(results []sweep.Result) *Case {
	slices.SortFunc(results, func(a, b sweep.Result) int {
		return cmp.Or(cmp.Compare(a.Spec.Rate, b.Spec.Rate), comparePolicies(a.Spec.Policy, b.Spec.Policy), cmp.Compare(a.Spec.Seed, b.Spec.Seed))
	})
	c := &Case{Label: results[0].Label, Spec: results[0].Spec.Case}
	for _, atRate := range split(results, func(r sweep.Result) float64 { return r.Spec.Rate }) {
		policies := split(atRate, func(r sweep.Result) string { return r.Spec.Policy })
		ran := map[uint64]int{}
		for _, r := range atRate {
			ran[r.Spec.Seed]++
		}
		// Policies are compared on the same requests: those of the seeds that most of them have run.
		most := slices.Max(slices.Collect(maps.Values(ran)))
		var seeds []uint64
		for _, runs := range policies {
			runs = slices.DeleteFunc(slices.Clone(runs), func(r sweep.Result) bool { return ran[r.Spec.Seed] < most })
			if len(runs) == 0 {
				continue
			}
			if row := newRow(runs); seeds == nil || slices.Equal(seeds, row.Seeds) {
				seeds, c.Rows = row.Seeds, append(c.Rows, row)
				c.LeftOut -= len(runs)
			}
		}
		c.LeftOut += len(atRate)
	}
	return c
}

func newRow(runs []sweep.Result) *Row {
	mean := func(of func(*sweep.Outcome) float64) float64 {
		sum := 0.0
		for i := range runs {
			sum += of(&runs[i].Outcome)
		}
		return sweep.Round(sum / float64(len(runs)))
	}
	spec := runs[0].Spec
	row := &Row{Policy: spec.Policy, Rate: spec.Rate, HitRate: mean(func(o *sweep.Outcome) float64 { return o.Figures.HitRate })}
	row.PredictedExactly = mean(func(o *sweep.Outcome) float64 { return o.Figures.PredictedExactly })
	for _, r := range runs {
		row.Seeds = append(row.Seeds, r.Spec.Seed)
		if r.Outcome.Met {
			row.MetSeeds++
		}
	}
	switch {
	case spec.Search == sweep.NoSearch:
		row.Attainment = mean(func(o *sweep.Outcome) float64 { return o.Figures.Attainment })
		row.GoodputRPS = mean(func(o *sweep.Outcome) float64 { return o.Figures.GoodputRPS })
		row.TTFTMeanSecs = mean(func(o *sweep.Outcome) float64 { return o.Figures.TTFTMeanSecs })
		row.TTFTP99Secs = mean(func(o *sweep.Outcome) float64 { return o.Figures.TTFTP99Secs })
		row.TPOTMeanSecs = mean(func(o *sweep.Outcome) float64 { return o.Figures.TPOTMeanSecs })
		for _, r := range runs {
			row.Errors += r.Outcome.Figures.Errors
		}
	case row.met() && spec.Search == sweep.CapacitySearch:
		row.Capacity = mean(func(o *sweep.Outcome) float64 { return o.Rate })
		for _, r := range runs {
			row.BySeed, row.Unbounded = append(row.BySeed, r.Outcome.Rate), row.Unbounded || r.Outcome.Unbounded
		}
	case row.met():
		for _, r := range runs {
			row.BySeed, row.Replicas = append(row.BySeed, float64(r.Outcome.Replicas)), max(row.Replicas, r.Outcome.Replicas)
		}
	}
	return row
}

// split cuts a list wherever the key changes.
func split[T any, K comparable](list []T, key func(T) K) [][]T {
	var parts [][]T
	for start, i := 0, 1; i <= len(list); i++ {
		if i == len(list) || key(list[i]) != key(list[start]) {
			parts, start = append(parts, list[start:i]), i
		}
	}
	return parts
}

// comparePolicies puts the default first, and names that this release does not know last.
func comparePolicies(a, b string) int {
	names := policy.AllNames()
	return cmp.Or(cmp.Compare(uint(slices.Index(names, a)), uint(slices.Index(names, b))), cmp.Compare(a, b))
}

// policiesOf lists the policies that any of the cases has.
func policiesOf(cases ...*Case) []string {
	var names []string
	for _, c := range cases {
		for _, row := range c.Rows {
			names = append(names, row.Policy)
		}
	}
	slices.SortFunc(names, comparePolicies)
	return slices.Compact(names)
}

// byRate returns the rows at each rate. A search has one such list.
func (c *Case) byRate() [][]*Row { return split(c.Rows, func(r *Row) float64 { return r.Rate }) }

func find(rows []*Row, policy string) *Row {
	if i := slices.IndexFunc(rows, func(r *Row) bool { return r.Policy == policy }); i >= 0 {
		return rows[i]
	}
	return nil
}

// pick returns the cases of one kind, and if a tag is given, only those that carry it.
func pick(cases []*Case, search sweep.Search, tag string) []*Case {
	return slices.DeleteFunc(slices.Clone(cases), func(c *Case) bool {
		return c.Spec.Search != search || tag != "" && !slices.Contains(c.Label.Tags, tag)
	})
}

// Files returns the report's files by name: report.md, summary.json and the charts.
func (r *Report) Files() (map[string][]byte, error) {
	p := page{files: map[string][]byte{}}
	p.write(r)
	summary, err := r.summary()
	if err = cmp.Or(p.err, err); err != nil {
		return nil, err
	}
	p.files["report.md"], p.files["summary.json"] = []byte(strings.TrimSpace(p.String())+"\n"), summary
	return p.files, nil
}

// Write puts the report's files in a folder, and touches nothing else there.
func (r *Report) Write(dir string) error {
	files, err := r.Files()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o666); err != nil {
			return fmt.Errorf("writing the report: %w", err)
		}
	}
	return nil
}
