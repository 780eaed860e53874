package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/inferrail/inferrail/internal/bench/sweep"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// number keeps three significant digits, and every digit before the point.
func number(x float64) string {
	if math.Abs(x) >= 100 {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// exact shows a number that the user gave, such as a rate.
func exact(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// times rounds a ratio down, so that one which misses a target never reads as if it met it.
func times(ratio float64) string { return fmt.Sprintf("%.3f", math.Floor((ratio+slack)*1000)/1000) }

// seconds shows a latency, of which 0 means that no answer had one.
func seconds(secs float64) string {
	switch {
	case secs == 0:
		return "none"
	case secs < 1:
		return number(secs*1000) + " ms"
	}
	return number(secs) + " s"
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func (r *Row) capacityText() string {
	switch r.reach() {
	case noRate:
		return "no rate" + r.missedOn()
	case everyRate:
		return "over " + number(r.Capacity)
	}
	return number(r.Capacity)
}

func (r *Row) replicasText() string {
	if !r.met() {
		return "no fleet" + r.missedOn()
	}
	return strconv.Itoa(r.Replicas)
}

// predictionsText rounds down, so that a share which misses a target never reads as if it met it.
func (r *Row) predictionsText() string {
	return percent(math.Floor((r.PredictedExactly+slack)*1000) / 1000)
}

func (r *Row) missedOn() string {
	if r.MetSeeds == 0 {
		return ""
	}
	return fmt.Sprintf(" on %d of %d seeds", len(r.Seeds)-r.MetSeeds, len(r.Seeds))
}

// source says where a table's figures come from.
func source(mode sweep.Mode) string {
	if mode == sweep.Live {
		return "Measured over sockets, with simulated engines."
	}
	return "Simulated in virtual time."
}

// rivalsNote says what the rival rules are, if any has run.
func rivalsNote(cases []*Case) string {
	rivals := slices.DeleteFunc(policiesOf(cases...), func(name string) bool {
		return slices.Contains(policy.Names(), name) || !slices.Contains(policy.AllNames(), name)
	})
	if len(rivals) == 0 {
		return ""
	}
	return fmt.Sprintf("The rival rules (%s) are re-implementations inside this router, not their projects' own code.", strings.Join(rivals, ", "))
}

// setup describes what a case's name may not.
func (c *Case) setup() string {
	s := &c.Spec
	parts := []string{c.Label.Traffic, "profile " + c.Label.Profile}
	if s.Replicas > 0 {
		parts = append(parts, count(s.Replicas, "replica"))
	}
	if len(s.Speeds) > 0 {
		factors := make([]string, len(s.Speeds))
		for i, factor := range s.Speeds {
			factors[i] = exact(factor)
		}
		parts = append(parts, "speed "+strings.Join(factors, ", "))
	}
	if s.EngineCurve {
		parts = append(parts, "step times off the router's formula")
	}
	if s.NonStreamed > 0 {
		parts = append(parts, number(100*s.NonStreamed)+"% not streamed")
	}
	if s.WaitForAnswers {
		parts = append(parts, "clients wait for answers")
	}
	parts = append(parts, c.caches()...)
	if s.Requests > 0 {
		parts = append(parts, fmt.Sprintf("%s, the first %s%% as warm-up", count(s.Requests, "request"), number(100*s.Warmup)))
	}
	parts = append(parts, fmt.Sprintf("SLO of %s TTFT and %s TPOT", seconds(s.SLO.TTFTSecs), seconds(s.SLO.TPOTSecs)))
	fewest, most := math.MaxInt, 0
	for _, row := range c.Rows {
		fewest, most = min(fewest, len(row.Seeds)), max(most, len(row.Seeds))
	}
	if fewest < most {
		parts = append(parts, fmt.Sprintf("%d to %d seeds", fewest, most))
	} else {
		parts = append(parts, count(most, "seed"))
	}
	if c.LeftOut > 0 {
		parts = append(parts, count(c.LeftOut, "run")+" left out, for want of the same seed from every policy")
	}
	return strings.Join(parts, "; ")
}

// caches describes the index and the tiers, where the case names any.
func (c *Case) caches() (parts []string) {
	e := &c.Spec.Engine
	if c.Spec.Index != "" {
		parts = append(parts, c.Spec.Index+" index")
	}
	tier := func(name string, blocks int, loadSecs float64) {
		if blocks > 0 {
			parts = append(parts, fmt.Sprintf("a %s tier of %s at %s µs each", name, count(blocks*e.BlockSize, "token"), number(1e6*loadSecs)))
		}
	}
	tier("CPU", e.CPUBlocks, e.CPULoadTokenSecs)
	tier("disk", e.DiskBlocks, e.DiskLoadTokenSecs)
	return parts
}

// Flat puts a user's text on one line, without the characters that steer a terminal or break XML.
func Flat(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

// escape makes text stand for itself in Markdown, anywhere but at the start of a line.
func escape(text string) string {
	runes := []rune(Flat(text))
	inWord := func(i int) bool {
		return i >= 0 && i < len(runes) && (unicode.IsLetter(runes[i]) || unicode.IsDigit(runes[i]))
	}
	var out strings.Builder
	for i, r := range runes {
		switch {
		case strings.ContainsRune("\\`*[]<>|&#~$!", r),
			r == '_' && (!inWord(i-1) || !inWord(i+1)),
			// Bare addresses would become links.
			r == ':' && i+1 < len(runes) && runes[i+1] == '/',
			r == '.' && strings.EqualFold(string(runes[max(i-3, 0):i]), "www"):
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}
