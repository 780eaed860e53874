package plan

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/bench/capacity"
)

func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return grouped(n) + " " + noun + "s"
}

// figure keeps three digits, which is all that a search resolves, and never uses an exponent.
func figure(v float64) string {
	if v >= 100 {
		return grouped(int(math.Round(v)))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64) // It is FormatFloat's own text.
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// percent shows a decimal where a whole number would mislead: near nothing, and just short of the SLO's share.
func percent(share float64) string {
	whole := math.Round(100 * share)
	switch {
	case share > 0 && share < 0.001:
		return "under 0.1%"
	case share > 0 && whole < 1, share < capacity.Attainment && whole >= 100*capacity.Attainment:
		return fmt.Sprintf("%.1f%%", math.Floor(1000*share)/10)
	}
	return fmt.Sprintf("%.0f%%", whole)
}

func seconds(secs float64) string {
	if secs < 1 {
		return figure(1000*secs) + " ms"
	}
	return figure(secs) + " s"
}

// wrap breaks a paragraph into lines that fit a terminal, with first before the first and as much space before the rest.
func wrap(first, text string) string {
	const width = 100
	var b strings.Builder
	b.WriteString(first)
	column := len(first)
	for i, word := range strings.Fields(text) {
		if i > 0 && column+1+len(word) > width {
			b.WriteString("\n" + strings.Repeat(" ", len(first)))
			column = len(first)
		} else if i > 0 {
			b.WriteByte(' ')
			column++
		}
		b.WriteString(word)
		column += len(word)
	}
	return b.String() + "\n"
}
