package checkup

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// maxListed is how many names one list shows.
	maxListed = 8
	// minHiddenKey is the shortest key that is looked for in an engine's text. A shorter one would be given away by
	// the holes that it left in ordinary words.
	minHiddenKey = 6
)

// Counted gives "1 model" or "2 models".
func Counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func list(names []string) string {
	if more := len(names) - maxListed; more > 0 {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:maxListed], ", "), more)
	}
	return strings.Join(names, ", ")
}

func duration(d time.Duration) string {
	if d >= time.Second {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%d ms", max(d.Milliseconds(), 1))
}

func kilobytes(n int) string { return fmt.Sprintf("%d KB", (n+999)/1000) }

// hide takes the engine's key out of text that the engine may have chosen. It must come before any cutting or escaping.
func (e *exam) hide(text string) string {
	if key := string(e.replica.APIKey); len(key) >= minHiddenKey {
		return strings.ReplaceAll(text, key, "[hidden]")
	}
	return text
}

// quote bounds and marks off a name that the engine chose.
func (e *exam) quote(name string) string { return fmt.Sprintf("%.200q", e.hide(name)) }

// printable escapes whatever a terminal would act on, or would not show.
func printable(line string) string {
	var out strings.Builder
	for _, c := range line {
		if strconv.IsPrint(c) && c != utf8.RuneError {
			out.WriteRune(c)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		}
	}
	return out.String()
}
