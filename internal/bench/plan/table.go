package plan

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/inferrail/inferrail/internal/bench/capacity"
)

// WriteText writes the answer for people: a table, why any policy has no row of figures, and what was assumed.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	if r.Replicas > 0 {
		b.WriteString(wrap("", fmt.Sprintf("Simulated: the most traffic that %s can carry, on %s.", counted(r.Replicas, "replica"), r.Source)))
	} else {
		b.WriteString(wrap("", fmt.Sprintf("Simulated: the fewest replicas for %s at %s requests a second.", r.Source, figure(r.demand()))))
	}
	b.WriteString(wrap("", r.sloSentence()) + "\n")

	if r.survey.hopeless() {
		b.WriteString(wrap("", "No fleet meets this SLO, at any size or rate and under any policy. "+r.survey.obstacles(r.Profile)+
			" Loosen --slo-ttft or --slo-tpot, or choose a --profile that suits this traffic."))
	} else {
		r.writeTable(&b)
		for _, result := range r.Results {
			if !result.Met {
				b.WriteString("\n" + wrap("", fmt.Sprintf("%s does not meet the SLO %s that was tried. %s", result.Policy, r.tried(), result.Reason)))
			}
		}
		if r.Split {
			r.writeSplits(&b)
		}
	}
	for _, line := range r.warnings() {
		b.WriteString("\n" + wrap("Note: ", line))
	}
	b.WriteString("\nThese figures come from a simulation, which assumed:\n")
	for _, line := range r.assumptions() {
		b.WriteString(wrap("- ", line))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (r *Report) sloSentence() string {
	return fmt.Sprintf("The SLO: %s of requests get their first token within %v, and then a token every %v or faster.",
		percent(capacity.Attainment), r.Profile.SLO.TTFT, r.Profile.SLO.TPOT)
}

func (r *Report) tried() string {
	if r.Replicas > 0 {
		return "at any rate"
	}
	return "on any fleet"
}

// A column gives its cell for a result that met the SLO.
type column struct {
	title string
	cell  func(*Result) string
}

func (r *Report) columns() []column {
	answer := column{"Replicas", func(x *Result) string { return grouped(x.Replicas) }}
	comparison := column{"Saved against " + Baseline, r.comparison}
	if r.Replicas > 0 {
		answer, comparison.title = column{"Requests a second", rateCell}, "Against "+Baseline
	}
	columns := []column{answer}
	if r.baseline() != nil && len(r.Results) > 1 {
		columns = append(columns, comparison)
	}
	if r.Replicas > 0 && r.Rate > 0 {
		columns = append(columns, column{"Carries " + figure(r.Rate), func(x *Result) string {
			switch {
			case x.Rate >= r.Rate:
				return "yes"
			case x.Unbounded:
				return "-"
			}
			return "no"
		}})
	}
	return append(columns,
		column{"Cache hit rate", func(x *Result) string { return fmt.Sprintf("%.0f%%", 100*x.Summary.HitRate) }},
		column{"p99 first token", func(x *Result) string { return seconds(x.Summary.TTFT.P99Secs) }},
		column{"Within SLO", func(x *Result) string { return percent(x.Summary.Attainment) }},
	)
}

func rateCell(x *Result) string {
	if x.Unbounded {
		return "over " + figure(x.Rate)
	}
	return figure(x.Rate)
}

func (r *Report) comparison(x *Result) string {
	saved, ratio, ok := r.against(x)
	switch {
	case x.Policy == Baseline || !ok:
		return "-"
	case r.Replicas > 0:
		return fmt.Sprintf("%.2f times", ratio)
	case saved > 0:
		return fmt.Sprintf("%d (%s)", saved, percent(float64(saved)/float64(saved+x.Replicas)))
	case saved < 0:
		return fmt.Sprintf("none: needs %d more", -saved)
	}
	return "none"
}

func (r *Report) writeTable(b *strings.Builder) {
	columns := r.columns()
	table := tabwriter.NewWriter(b, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "Policy")
	for _, c := range columns {
		fmt.Fprint(table, "\t", c.title)
	}
	for i := range r.Results {
		result := &r.Results[i]
		fmt.Fprint(table, "\n", result.Policy)
		for j, c := range columns {
			switch {
			case result.Met:
				fmt.Fprint(table, "\t", c.cell(result))
			case j == 0:
				fmt.Fprint(table, "\tSLO not met")
			default:
				fmt.Fprint(table, "\t-")
			}
		}
	}
	fmt.Fprintln(table)
	_ = table.Flush() // A Builder does not fail.
}
