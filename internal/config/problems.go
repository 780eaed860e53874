package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxProblems bounds one report, and separately its warnings.
	maxProblems = 200
	// maxUnlisted is how many more are counted before the reading stops. Aliases can repeat a mistake a million times.
	maxUnlisted = 800
)

// A Problem is one mistake in a config file.
type Problem struct {
	File string
	// Line is 0, and Path is "", when the mistake has no such place.
	Line int
	Path string
	// Text says what is wrong and how to fix it.
	Text string
}

// String gives "file:line: path: text".
func (p Problem) String() string {
	s := p.File
	if p.Line > 0 {
		s += fmt.Sprint(":", p.Line)
	}
	if p.Path != "" {
		s += ": " + p.Path
	}
	return s + ": " + p.Text
}

// A FileError lists a file's problems in the order of their lines.
type FileError struct {
	Problems []Problem
	// More counts the problems beyond those listed.
	More int
	// InNamedFiles says that the text is sound by itself, so a key or certificate that it names may yet put it right.
	InNamedFiles bool
}

func (e *FileError) Error() string {
	if len(e.Problems) == 1 {
		return e.Problems[0].String()
	}
	bound := ""
	if e.More == maxUnlisted {
		bound = "at least "
	}
	lines := []string{fmt.Sprintf("the config has %s%d problems:", bound, len(e.Problems)+e.More)}
	for _, p := range e.Problems {
		lines = append(lines, p.String())
	}
	if e.More > 0 {
		lines = append(lines, fmt.Sprintf("and %s%d more", bound, e.More))
	}
	return strings.Join(lines, "\n")
}

// A FlagError is a mistake on the command line, as opposed to in a file.
type FlagError struct {
	// Flag is the flag with its dashes, or which engine URL is meant.
	Flag string
	Text string
}

func (e *FlagError) Error() string { return e.Flag + ": " + e.Text }

// A report collects what is wrong with one config. It knows where each value came from, so a check names only a
// path, such as "replicas[2].url".
type report struct {
	file string
	// lines has the line of each key that the file sets, and flags the flag behind each value that one sets.
	lines map[string]int
	flags map[string]string
	// failed has the paths with a problem already. A second one there, or below, would only follow from the first.
	failed map[string]bool
	// guessed has the lines whose indentation was repaired, so that the path of what they hold may be wrong.
	guessed map[int]bool

	files reading
	// textIsSound is set if nothing was wrong before other files were read.
	textIsSound bool

	problems, warnings []Problem
	more               int
	flagErrors         []error
}

func newReport(file string) *report {
	return &report{
		file:    file,
		lines:   map[string]int{},
		flags:   map[string]string{},
		failed:  map[string]bool{},
		guessed: map[int]bool{},
	}
}

// full reports whether there are so many problems that looking for more is pointless.
func (r *report) full() bool { return r.more == maxUnlisted }

// failf records a problem with the value at path.
func (r *report) failf(path, format string, args ...any) {
	if r.hasFailed(path) {
		return
	}
	r.failed[path] = true
	if flag, ok := r.flags[path]; ok {
		r.flagErrors = append(r.flagErrors, &FlagError{Flag: flag, Text: fmt.Sprintf(format, args...)})
		return
	}
	r.failAtf(r.lineOf(path), path, format, args...)
}

// failAtf records a problem at a given line, whatever else is wrong there.
func (r *report) failAtf(line int, path, format string, args ...any) {
	switch {
	case r.guessed[line]:
	case len(r.problems) == maxProblems:
		r.more = min(r.more+1, maxUnlisted)
	default:
		r.problems = append(r.problems, Problem{r.file, line, path, fmt.Sprintf(format, args...)})
	}
}

func (r *report) warnf(path, format string, args ...any) {
	if len(r.warnings) < maxProblems {
		r.warnings = append(r.warnings, Problem{r.file, r.lineOf(path), path, fmt.Sprintf(format, args...)})
	}
}

func (r *report) hasFailed(path string) bool {
	for ; path != ""; path = parent(path) {
		if r.failed[path] {
			return true
		}
	}
	return false
}

func (r *report) isSet(path string) bool { return r.lines[path] > 0 || r.flags[path] != "" }

// lineOf falls back on the nearest section for a key that the file leaves out.
func (r *report) lineOf(path string) int {
	for ; path != ""; path = parent(path) {
		if line := r.lines[path]; line > 0 {
			return line
		}
	}
	return 0
}

// origin names the value at path in a message about another one.
func (r *report) origin(path string) string {
	if flag, ok := r.flags[path]; ok {
		return flag
	}
	if line := r.lines[path]; line > 0 {
		return fmt.Sprintf("%s (line %d)", path, line)
	}
	return path
}

func (r *report) result() (warnings []string, err error) {
	byLine := func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) }
	slices.SortStableFunc(r.warnings, byLine)
	for _, w := range r.warnings {
		warnings = append(warnings, w.String())
	}
	errs := r.flagErrors
	if len(r.problems) > 0 {
		slices.SortStableFunc(r.problems, byLine)
		errs = append(errs, &FileError{Problems: r.problems, More: r.more, InNamedFiles: r.textIsSound})
	}
	return warnings, errors.Join(errs...)
}

func child(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func item(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

func parent(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }

// quote makes the user's text safe and short enough for one line of a message.
func quote(s string) string {
	const most = 80
	if short := fmt.Sprintf("%.*s", most, s); len(short) < len(s) {
		s = short + "..."
	}
	return fmt.Sprintf("%q", s)
}

// keyName quotes a key unless it is a plain word.
func keyName(key string) string {
	if key == "" || len(key) > 64 || strings.ContainsFunc(key, func(c rune) bool { return !isWordRune(c) }) {
		return quote(key)
	}
	return key
}

func isWordRune(c rune) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' || c == '-'
}
