package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/sweep"
)

// page is report.md as it is written, and the charts that it shows.
type page struct {
	strings.Builder
	files map[string][]byte
	err   error
}

// say writes a paragraph. The format is Markdown, and strings among the arguments are text.
func (p *page) say(format string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = escape(text)
		}
	}
	fmt.Fprintf(p, format+"\n\n", args...)
}

// table writes rows of text, of which the first is the head. Columns after the first few hold numbers.
func (p *page) table(textColumns int, rows [][]string) {
	for i, row := range rows {
		for _, cell := range row {
			p.WriteString("| " + escape(cell) + " ")
		}
		if p.WriteString("|\n"); i == 0 {
			p.WriteString(strings.Repeat("| --- ", textColumns) + strings.Repeat("| ---: ", len(row)-textColumns) + "|\n")
		}
	}
	p.WriteString("\n")
}

// chart shows a chart, if it has anything to show, under a file name that no other has.
func (p *page) chart(c *chart, names ...string) {
	if c == nil {
		return
	}
	svg, err := c.svg()
	p.err = cmp.Or(p.err, err)
	words := strings.FieldsFunc(strings.ToLower(strings.Join(names, " ")), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	stem := strings.Join(words, "-")
	stem = stem[:min(len(stem), 80)]
	name := stem + ".svg"
	for n := 2; p.files[name] != nil; n++ {
		name = fmt.Sprintf("%s-%d.svg", stem, n)
	}
	p.files[name] = svg
	p.say("![%s]("+name+")", c.title)
}

func (p *page) write(r *Report) {
	p.say("# Benchmark report")
	p.say("Written by `inferrail bench report` from result files. [summary.json](summary.json) holds the same figures.")
	if len(r.Cases) > 0 {
		p.say("In sweeps the engines are simulated and no GPU is used. Every policy gets the same requests and a cold fleet, and "+
			"figures are means over the seeds. `%s` is the default policy. A fleet sustains a rate if %.0f%% of requests meet the "+
			"SLO, and a refused request is a miss.", ours, 100*capacity.Attainment)
	}
	if note := rivalsNote(r.Cases); note != "" {
		p.say("%s", note)
	}
	p.verdicts(r.Verdicts)
	p.losses(r.Cases)
	for _, cases := range split(r.Cases, func(c *Case) string { return string(c.Spec.Mode) + " " + c.Label.Sweep }) {
		p.sweep(cases)
	}
	p.singles(r.Singles)
}

func (p *page) verdicts(list []Verdict) {
	if len(list) == 0 {
		return
	}
	p.say("## Verdicts")
	p.say("The project's targets for `%s`, as far as these results speak to them. Ratios are rounded down.", ours)
	rows := [][]string{{"Target", "Result", "Source", "Verdict"}}
	for _, v := range list {
		rows = append(rows, []string{v.Goal(), v.Measured, shortSource(v.Source), v.Word()})
	}
	p.table(4, rows)
}

func shortSource(mode string) string {
	switch sweep.Mode(mode) {
	case sweep.Virtual:
		return "virtual time"
	case sweep.Live:
		return "sockets"
	}
	return mode
}

func (p *page) losses(cases []*Case) {
	rows, compared := [][]string{{"Sweep", "Case", "Source", "Loss"}}, false
	for _, c := range cases {
		compared = compared || find(c.Rows, ours) != nil && len(policiesOf(c)) > 1
		for _, loss := range c.losses() {
			rows = append(rows, []string{c.Label.Sweep, c.Label.Point, shortSource(string(c.Spec.Mode)), loss})
		}
	}
	if !compared {
		return
	}
	p.say("## Where %s loses", ours)
	p.say("A loss is any lower capacity than another rule's (a search resolves %.0f%%), a larger fleet, goodput over %.0f%% lower, or a p99 "+
		"TTFT over %.0f%% higher than that of a rule that sustains the rate.", 100*(capacity.Resolution-1), 100*goodputMargin, 100*latencyMargin)
	if len(rows) == 1 {
		p.say("These results hold none.")
		return
	}
	p.table(4, rows)
}

// sweep writes the cases of one sweep in one mode.
func (p *page) sweep(cases []*Case) {
	title, mode := cases[0].Label.Sweep, cases[0].Spec.Mode
	heading := title
	if mode == sweep.Live {
		heading += ", over sockets"
	}
	p.say("## %s", heading)
	if searches := pick(cases, sweep.CapacitySearch, ""); len(searches) > 0 {
		p.say("**Capacity, in requests a second.** %s \"No rate\" means that the fleet missed the SLO at every rate tried, and gives no ratio.", source(mode))
		p.table(1, capacityTable(searches))
		p.chart(overviewChart(searches), "capacity", strings.TrimPrefix(title, "Capacity"))
		p.say("**Hit rate at capacity.** %s", source(mode))
		p.table(1, policyTable(searches, func(r *Row) string {
			if !r.met() {
				return "no rate"
			}
			return share(r.HitRate)
		}))
		p.predictions(searches)
		p.setups(searches)
	}
	if searches := pick(cases, sweep.ReplicasSearch, ""); len(searches) > 0 {
		p.say("**The fewest replicas that sustain the rate on every seed.** %s \"No fleet\" means that adding replicas had stopped helping.",
			source(mode))
		p.table(1, policyTable(searches, (*Row).replicasText))
		p.predictions(searches)
		p.setups(searches)
	}
	for _, c := range pick(cases, sweep.NoSearch, "") {
		p.rates(c, heading)
	}
}

const predictionsHeading = "**Right predictions: requests whose cached tokens were what the router expected.** %s"

// predictions covers the searches that name their index, each at the run that it settled on.
func (p *page) predictions(searches []*Case) {
	searches = slices.DeleteFunc(slices.Clone(searches), func(c *Case) bool { return c.Spec.Index == "" })
	if len(searches) > 0 {
		p.say(predictionsHeading, source(searches[0].Spec.Mode))
		p.table(1, policyTable(searches, func(r *Row) string {
			if !r.met() {
				return "SLO not met"
			}
			return r.predictionsText()
		}))
	}
}

func (p *page) setups(cases []*Case) {
	rows := [][]string{{"Case", "Setup"}}
	for _, c := range cases {
		rows = append(rows, []string{c.name(), c.setup()})
	}
	p.table(2, rows)
}

func (p *page) rates(c *Case, heading string) {
	p.say("### %s", c.Label.Point)
	p.say("Setup: %s. Latencies and hit rates are those of the requests that were answered.", c.setup())
	from := source(c.Spec.Mode)
	if len(c.byRate()) == 1 {
		p.say("**At %s requests a second.** %s", exact(c.Rows[0].Rate), from)
		p.table(1, c.figuresTable(c.Rows))
		return
	}
	p.chart(kneeChart(c), "knee", heading, c.Label.Point)
	p.chart(goodputChart(c), "goodput", heading, c.Label.Point)
	p.say("**p99 TTFT.** %s", from)
	p.table(0, rateTable(c, func(r *Row) string {
		if r.Errors > 0 {
			return fmt.Sprintf("%s (%d failed)", seconds(r.TTFTP99Secs), r.Errors)
		}
		return seconds(r.TTFTP99Secs)
	}))
	p.say("**Goodput: requests a second that meet the SLO.** %s", from)
	p.table(0, rateTable(c, func(r *Row) string { return number(r.GoodputRPS) }))
	p.say("**Hit rate.** %s", from)
	p.table(0, rateTable(c, func(r *Row) string { return share(r.HitRate) }))
	if c.Spec.Index != "" {
		p.say(predictionsHeading, from)
		p.table(0, rateTable(c, (*Row).predictionsText))
	}
}

func (p *page) singles(list []Single) {
	if len(list) == 0 {
		return
	}
	p.say("## Single runs")
	p.say("Measured over sockets by `inferrail bench run`, against whatever server each was given. Their traffic may differ, so no verdict uses them.")
	p.chart(singlesChart(list), "single runs")
	p.table(3, singlesTable(list))
}
