package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/inferrail/inferrail/internal/bench/sweep"
)

// A table here is rows of plain text, of which the first is the head.

func share(x float64) string { return fmt.Sprintf("%.2f", x) }

func percent(x float64) string { return fmt.Sprintf("%.1f%%", 100*x) }

func (c *Case) name() string {
	if c.Spec.Search == sweep.ReplicasSearch {
		return fmt.Sprintf("%s at %s req/s", c.Label.Point, exact(c.Rows[0].Rate))
	}
	return c.Label.Point
}

// cells gives one cell for each policy, which is empty where it has not run.
func cells(rows []*Row, policies []string, cell func(*Row) string) []string {
	line := make([]string, len(policies))
	for i, name := range policies {
		if row := find(rows, name); row != nil {
			line[i] = cell(row)
		}
	}
	return line
}

// policyTable has a row for each search and a column for each policy.
func policyTable(cases []*Case, cell func(*Row) string) [][]string {
	policies := policiesOf(cases...)
	table := [][]string{append([]string{"Case"}, policies...)}
	for _, c := range cases {
		table = append(table, append([]string{c.name()}, cells(c.Rows, policies, cell)...))
	}
	return table
}

// capacityTable adds the default policy's ratios: to the best of each row, and to each column.
func capacityTable(cases []*Case) [][]string {
	table := policyTable(cases, (*Row).capacityText)
	if len(contests(cases, bestOther)) == 0 {
		return table
	}
	table[0] = append(table[0], ours+" ÷ best other")
	for i := range cases {
		cell := ""
		if t := tallyOf(contests(cases[i:i+1], bestOther)); t.ratios > 0 {
			cell = times(t.lowest)
		}
		table[i+1] = append(table[i+1], cell)
	}
	means := []string{ours + " ÷ column: geometric mean (cases)"}
	for _, other := range append(policiesOf(cases...), bestOther) {
		cell := ""
		if t := tallyOf(contests(cases, other)); t.ratios > 0 && other != ours {
			cell = fmt.Sprintf("%s (%d)", times(t.mean), t.ratios)
		}
		means = append(means, cell)
	}
	return append(table, means)
}

// rateTable has a row for each rate and a column for each policy.
func rateTable(c *Case, cell func(*Row) string) [][]string {
	policies := policiesOf(c)
	table := [][]string{append([]string{"req/s"}, policies...)}
	for _, rows := range c.byRate() {
		table = append(table, append([]string{exact(rows[0].Rate)}, cells(rows, policies, cell)...))
	}
	return table
}

func figuresHead() []string {
	return []string{"Within SLO", "Goodput (req/s)", "Hit rate", "Mean TTFT", "p99 TTFT", "Mean TPOT", "Failed"}
}

// figuresTable has a row for each policy at one rate.
func (c *Case) figuresTable(rows []*Row) [][]string {
	table := [][]string{append([]string{"Policy"}, figuresHead()...)}
	for _, r := range rows {
		table = append(table, []string{
			r.Policy, percent(r.Attainment), number(r.GoodputRPS), share(r.HitRate),
			seconds(r.TTFTMeanSecs), seconds(r.TTFTP99Secs), seconds(r.TPOTMeanSecs), strconv.Itoa(r.Errors),
		})
	}
	if c.Spec.Index != "" {
		table[0] = append(table[0], "Right predictions")
		for i, r := range rows {
			table[i+1] = append(table[i+1], r.predictionsText())
		}
	}
	return table
}

func singlesTable(list []Single) [][]string {
	table := [][]string{slices.Concat([]string{"Run", "Traffic", "SLO (TTFT, TPOT)", "Offered (req/s)", "Requests"}, figuresHead())}
	for _, s := range list {
		f, hits := s.Figures, "unknown"
		if s.HitRateKnown {
			hits = share(f.HitRate)
		}
		if s.Interrupted {
			s.Name += " (interrupted, so its slowest requests are missing)"
		}
		table = append(table, []string{
			s.Name, s.Traffic, seconds(s.SLO.TTFTSecs) + ", " + seconds(s.SLO.TPOTSecs), number(s.OfferedRPS), strconv.Itoa(f.Requests),
			percent(f.Attainment), number(f.GoodputRPS), hits,
			seconds(f.TTFTMeanSecs), seconds(f.TTFTP99Secs), seconds(f.TPOTMeanSecs), strconv.Itoa(f.Errors),
		})
	}
	return table
}

// PrintRates writes the cases that have fixed rates for a terminal, with a table for each rate.
func (r *Report) PrintRates(w io.Writer) error {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, c := range pick(r.Cases, sweep.NoSearch, "") {
		if i > 0 {
			fmt.Fprintln(columns)
		}
		fmt.Fprintf(columns, "%s.\n%s\n", Flat(c.setup()), source(c.Spec.Mode))
		for _, rows := range c.byRate() {
			fmt.Fprintf(columns, "\nAt %s requests a second:\n", exact(rows[0].Rate))
			for _, line := range c.figuresTable(rows) {
				fmt.Fprintln(columns, strings.Join(line, "\t"))
			}
		}
	}
	if note := rivalsNote(r.Cases); note != "" {
		fmt.Fprintf(columns, "\n%s\n", note)
	}
	return columns.Flush()
}
