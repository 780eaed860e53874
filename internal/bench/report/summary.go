package report

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
)

// summaryFormat is the value of summary.json's "format" key.
const summaryFormat = "inferrail.report-summary/1"

// summary puts each entry on a line of its own, which keeps the file small and its diffs readable.
func (r *Report) summary() ([]byte, error) {
	text := fmt.Appendf(nil, `{"format":%q`, summaryFormat)
	text, err1 := appendList(text, "verdicts", r.Verdicts)
	text, err2 := appendList(text, "cases", r.Cases)
	text, err3 := appendList(text, "single_runs", r.Singles)
	return append(text, "}\n"...), errors.Join(err1, err2, err3)
}

func appendList[T any](text []byte, key string, entries []T) ([]byte, error) {
	text = fmt.Appendf(text, ",\n%q:[", key)
	for i, entry := range entries {
		line, err := json.Marshal(entry)
		if err != nil {
			return text, err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(text, '\n'), line...)
	}
	return append(text, ']'), nil
}
