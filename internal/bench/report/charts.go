package report

import (
	"fmt"
	"slices"

	"gonum.org/v1/plot/plotter"
)

// A chart is what to draw, apart from how.
type chart struct {
	title, xLabel, yLabel string
	logY                  bool
	rows                  []string // names for y = 0, 1, ...; such a chart has marks and no lines
	series                []series
	guide                 series // a dashed line to read the others against
}

type series struct {
	name   string
	points plotter.XYs
}

// rateChart plots a figure against the rate, and is nil if no row has the figure.
func rateChart(c *Case, what string, figure func(*Row) (float64, bool)) *chart {
	ch := &chart{title: fmt.Sprintf("%s: %s (%s)", c.Label.Point, what, shortSource(string(c.Spec.Mode))), xLabel: "Offered requests a second"}
	for _, name := range policiesOf(c) {
		s := series{name: name}
		for _, row := range c.Rows {
			if y, ok := figure(row); ok && row.Policy == name {
				s.points = append(s.points, plotter.XY{X: row.Rate, Y: y})
			}
		}
		if len(s.points) > 0 {
			ch.series = append(ch.series, s)
		}
	}
	if len(ch.series) == 0 {
		return nil
	}
	return ch
}

func kneeChart(c *Case) *chart {
	ch := rateChart(c, "p99 TTFT", func(r *Row) (float64, bool) { return r.TTFTP99Secs, r.TTFTP99Secs > 0 })
	if ch == nil {
		return nil
	}
	ch.yLabel, ch.logY = "p99 TTFT of answered requests, in seconds", true
	if limit := c.Spec.SLO.TTFTSecs; limit > 0 {
		ch.guide = series{"TTFT limit", plotter.XYs{{X: 0, Y: limit}, {X: c.Rows[len(c.Rows)-1].Rate, Y: limit}}}
	}
	return ch
}

func goodputChart(c *Case) *chart {
	ch := rateChart(c, "goodput", func(r *Row) (float64, bool) { return r.GoodputRPS, true })
	highest := c.Rows[len(c.Rows)-1].Rate
	ch.yLabel, ch.guide = "Requests a second that meet the SLO", series{"offered", plotter.XYs{{}, {X: highest, Y: highest}}}
	return ch
}

// overviewChart shows each other rule's capacity as a share of the default policy's, and is nil if there is no ratio.
func overviewChart(cases []*Case) *chart {
	const mostRows = 100
	ch := &chart{
		title:  "Capacity of each rule, relative to " + ours + " (virtual time)",
		xLabel: "Right of the line, " + ours + " loses. A rule with no rate has no mark.",
	}
	if len(cases) > mostRows {
		cases, ch.title = cases[:mostRows], fmt.Sprintf("%s, first %d cases", ch.title, mostRows)
	}
	for _, c := range slices.Backward(cases) {
		ch.rows = append(ch.rows, c.Label.Point)
	}
	others := slices.DeleteFunc(policiesOf(cases...), func(name string) bool { return name == ours })
	for i, other := range others {
		// Each rule has its own height within a row, or rules that tie would hide each other.
		offset := 0.6 * (0.5 - (float64(i)+0.5)/float64(len(others)))
		s := series{name: other}
		for _, contest := range contests(cases, other) {
			if ratio, ok := contest.ratio(); ok {
				s.points = append(s.points, plotter.XY{X: 1 / ratio, Y: float64(len(cases)-1-slices.Index(cases, contest.Case)) + offset})
			}
		}
		if len(s.points) > 0 {
			ch.series = append(ch.series, s)
		}
	}
	if len(ch.series) == 0 {
		return nil
	}
	ch.guide = series{ours, plotter.XYs{{X: 1, Y: -0.5}, {X: 1, Y: float64(len(cases)) - 0.5}}}
	return ch
}

// singlesChart gives each run a row, and is nil if none had an answer.
func singlesChart(list []Single) *chart {
	const mostRows = 100
	ch := &chart{title: "TTFT of single runs (over sockets)", xLabel: "Seconds, for the answered requests", series: []series{{name: "p50"}, {name: "p99"}}}
	for _, s := range slices.Backward(list[:min(len(list), mostRows)]) {
		if y := float64(len(ch.rows)); s.Figures.TTFTP99Secs > 0 {
			ch.rows = append(ch.rows, fmt.Sprintf("%s, %s at %.3g req/s", s.Name, s.Traffic, s.OfferedRPS))
			ch.series[0].points = append(ch.series[0].points, plotter.XY{X: s.Figures.TTFTP50Secs, Y: y})
			ch.series[1].points = append(ch.series[1].points, plotter.XY{X: s.Figures.TTFTP99Secs, Y: y})
		}
	}
	if ch.rows == nil {
		return nil
	}
	return ch
}
