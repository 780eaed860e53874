//go:build bench && linux

package rivals

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func programs() []string { return []string{inferrail, nginx, vllmRouter, smg} }

// writeReport rebuilds the table and the charts from every part that dir holds.
func writeReport(dir string) error {
	files, err := filepath.Glob(filepath.Join(dir, "*.json"))
	if err != nil || files == nil {
		return err
	}
	all, runs := &sheet{Notes: map[string]string{}}, map[string]bool{}
	for _, file := range files {
		part, err := readSheet(file)
		if err != nil {
			return err
		}
		all.Figures, runs[part.Machine+", on "+part.Date] = append(all.Figures, part.Figures...), true
		maps.Copy(all.Notes, part.Notes)
	}
	p := page{sheet: all}
	p.line("# Inferrail beside nginx, vllm-router and smg\n")
	p.line("`make rivals` writes this page from the JSON files beside it. [Benchmarks](../../docs/benchmarks.md#against-the-real-programs)")
	p.line("gives the method. The four programs are real and the engines are simulated: no GPU was used.")
	p.line("Measured on %s.", strings.Join(slices.Sorted(maps.Keys(runs)), "; "))
	p.summary()
	p.line("\n![What each program costs](cost.svg)\n\n![Goodput near the knee](goodput.svg)")
	p.details()
	p.soak()
	p.agreement()
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "README.md"), []byte(p.String()), 0o644),
		drawBars(filepath.Join(dir, "cost.svg"), all, rowChat, rowTurn, rowChunk, rowMemory),
		drawBars(filepath.Join(dir, "goodput.svg"), all, rowW1, rowW3, rowAgents),
		drawBars(filepath.Join(dir, "headline.svg"), all, rowW1, rowChat, rowW3, rowTurn),
	)
}

type page struct {
	strings.Builder
	*sheet
}

func (p *page) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *page) cells(cells ...string) { p.line("| %s |", strings.Join(cells, " | ")) }

func (p *page) table(heading, note string, columns ...string) {
	p.line("\n## %s\n", heading)
	if note != "" {
		p.line("%s\n", note)
	}
	p.cells(columns...)
	p.cells(slices.Repeat([]string{"---"}, len(columns))...)
}

func verdict(text string, met bool) string {
	if met {
		return text + ": met"
	}
	return text + ": **missed**"
}

func (p *page) summary() {
	p.table("Each program at its best", "", slices.Concat([]string{""}, programs(), []string{"Times nginx", "Target"})...)
	for _, r := range rows() {
		if p.find(r.name) == nil {
			continue
		}
		best := func(program string) float64 { return r.best(p.sheet, program) }
		cells, verdicts := []string{r.title}, []string{}
		for _, program := range programs() {
			cells = append(cells, number(best(program)))
		}
		for _, t := range r.targets {
			known := true
			met := t.met(func(program string) float64 {
				known = known && !math.IsNaN(best(program))
				return best(program)
			})
			if verdicts = append(verdicts, verdict(t.text, met)); !known {
				verdicts[len(verdicts)-1] = t.text + ": **not measured**"
			}
		}
		if r.name == rowMemory { // the limit on open files may have allowed fewer streams than the target names
			verdicts = append(verdicts, p.Notes[r.name])
		}
		ratio := math.NaN() // of differences, or with a goodput of nearly nothing, it would mean little
		if !r.moreIsBest && r.name != rowP99 && r.name != rowP50 {
			ratio = best(inferrail) / best(nginx)
		}
		p.cells(append(cells, number(ratio), strings.Join(verdicts, "; "))...)
	}
}

// details lists every setting. Where there were rounds, a figure is their median and their range.
func (p *page) details() {
	for _, r := range append(rows(), row{name: rowTelemetry, title: "CPU for a chat of 8,000 tokens with more or less telemetry, µs"}) {
		figures := p.find(r.name)
		if figures == nil {
			continue
		}
		if !r.moreIsBest {
			p.table(r.title, p.Notes[r.name], "Program", "Route and flags", "Median (range)")
			for _, f := range figures {
				p.cells(f.Program, f.Setting, f.spread())
			}
			continue
		}
		p.table(r.title, p.Notes[r.name], "Program", "Route and flags", "Goodput", "Hit rate", "Median TTFT, s", "Refused or failed")
		hits, waits, failures := p.find(r.name+hitRate), p.find(r.name+medianTTFT), p.find(r.name+failed)
		for i, f := range figures {
			p.cells(f.Program, f.Setting, f.spread(), hits[i].spread(), waits[i].spread(), failures[i].spread())
		}
	}
}

// soak compares peaks, since memory rises and falls with the collector. The caches fill in the first fifth.
func (p *page) soak() {
	const flat = 1.05
	for _, f := range p.find(rowSoak) {
		p.table("Inferrail's peak memory in each fifth of a soak, MB", p.Notes[rowSoak], "First", "Second", "Third", "Fourth", "Last", "Target")
		var peaks []float64
		var cells []string
		for fifth := range slices.Chunk(f.Values, len(f.Values)/5) {
			peaks, cells = append(peaks, slices.Max(fifth)), append(cells, number(slices.Max(fifth)))
		}
		p.cells(append(cells, verdict(fmt.Sprintf("the last at most %v times the second", flat), peaks[4] <= flat*peaks[1]))...)
	}
}

func (p *page) agreement() {
	const tolerance = 0.1
	if p.find(agreeAnswers) == nil {
		return
	}
	p.table("Two load generators on one trace", "", "", ourLoad, theirLoad, "Target")
	for _, name := range []string{agreeAnswers, agreeTTFT, agreeTPOT, agreeWhole, agreeOutput, agreeHits} {
		ours, theirs := row{name: name}.best(p.sheet, ourLoad), row{name: name}.best(p.sheet, theirLoad)
		p.cells(name, number(ours), number(theirs), verdict("within 10%", math.Abs(ours/theirs-1) <= tolerance))
	}
}
