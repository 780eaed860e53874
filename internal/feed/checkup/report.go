package checkup

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

// A row is one line of facts about an engine. They are printed in this order, and empty ones are left out.
type row int

const (
	rowEngine row = iota
	rowRole
	rowAuth
	rowProbeTime
	rowModels
	rowAdapters
	rowWeights
	rowContext
	rowMetrics
	rowBlockSize
	rowCapacity
	rowPrefixCaching
	rowGeneration
	rowUsage
	rowEvents
	rowTokenizer
	rowCount
)

func (r row) String() string {
	return [rowCount]string{
		rowEngine: "engine", rowRole: "role", rowAuth: "auth", rowProbeTime: "probe time", rowWeights: "weights", rowContext: "context",
		rowModels: "models", rowAdapters: "adapters", rowMetrics: "metrics", rowBlockSize: "block size",
		rowCapacity: "KV capacity", rowPrefixCaching: "prefix caching", rowGeneration: "generation",
		rowUsage: "usage details", rowEvents: "KV events", rowTokenizer: "tokenizer",
	}[r]
}

// recapAbove is the number of engines beyond which their problems have scrolled away, and are listed again.
const recapAbove = 3

// A Report is what was found out about a fleet.
type Report struct {
	exams []*exam
	// These are about no single engine.
	warnings, errors []string
}

// Print writes the engines in the config's order, and then what concerns the fleet. It returns an error if an engine
// or a model cannot be used, or if there is none.
func (r *Report) Print(w io.Writer) error {
	var text strings.Builder
	linef := func(format string, args ...any) { text.WriteString(printable(fmt.Sprintf(format, args...)) + "\n") }
	var failures, warnings groups
	unusable := 0
	for _, e := range r.exams {
		verdict := "usable"
		if !e.usable() {
			verdict = "UNUSABLE"
			unusable++
		}
		linef("%s (%s): %s", e.replica.ID, e.replica.URL, verdict)
		item := func(label any, value string) { linef("  %-15s %s", label, e.hide(value)) }
		for label, value := range e.facts {
			if value != "" {
				item(row(label), value)
			}
		}
		for _, problem := range e.errors {
			item("error", problem)
			failures.add(e.hide(problem), e.replica.ID)
		}
		for _, problem := range e.warnings {
			item("warning", problem)
			warnings.add(e.hide(problem), e.replica.ID)
		}
		linef("")
	}
	if len(r.exams) > recapAbove {
		for _, problem := range warnings.order {
			linef("warning on %s: %s", list(warnings.ids[problem]), problem)
		}
		for _, problem := range failures.order {
			linef("error on %s: %s", list(failures.ids[problem]), problem)
		}
	}
	for _, warning := range r.warnings {
		linef("warning: %s", warning)
	}
	for _, problem := range r.errors {
		linef("error: %s", problem)
	}

	var verdict error
	switch engines := Counted(len(r.exams), "engine"); {
	case len(r.exams) == 0:
		verdict = errors.New("no engine was found")
	case unusable > 0:
		verdict = fmt.Errorf("%d of %s cannot be used", unusable, engines)
	case len(r.errors) > 0:
		verdict = errors.New("the replicas' roles leave a model that cannot be served")
	default:
		linef("%d of %s can be used", len(r.exams), engines)
	}
	_, err := io.WriteString(w, text.String())
	return errors.Join(verdict, err)
}
