package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/bench/sweep"
)

// maxFileBytes is far above any result, which takes a few kilobytes.
const maxFileBytes = 16 << 20

// Single is the result of one `bench run`.
type Single struct {
	Name         string        `json:"name"`
	Traffic      string        `json:"traffic"`
	Interrupted  bool          `json:"interrupted,omitzero"`
	OfferedRPS   float64       `json:"offered_rps"`
	SLO          sweep.SLO     `json:"slo"`
	HitRateKnown bool          `json:"hit_rate_known"`
	Figures      sweep.Figures `json:"figures"`
}

// Read builds a report from result files, and from those in folders at any depth. It also returns the JSON files that
// it passed over for being of another kind. A result that is damaged is an error, since a report without it could mislead.
func Read(paths ...string) (report *Report, skipped []string, err error) {
	r := reader{first: map[string]origin{}}
	for _, root := range paths {
		info, err := os.Stat(root)
		if err != nil {
			return nil, nil, err
		}
		if !info.IsDir() {
			err = r.file(root)
		} else {
			err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
				if err != nil {
					return fmt.Errorf("%s: %w", root, err)
				}
				if entry.IsDir() || filepath.Ext(path) != ".json" || strings.HasPrefix(entry.Name(), ".") {
					return nil
				}
				return r.file(filepath.Join(root, path))
			})
		}
		if err != nil {
			return nil, nil, err
		}
	}
	if len(r.results) == 0 && len(r.singles) == 0 {
		return nil, r.skipped, fmt.Errorf("there is no result in %s: `bench sweep` writes them, and `bench compare` and `bench run` with --out", strings.Join(paths, ", "))
	}
	slices.SortFunc(r.singles, func(a, b Single) int {
		return cmp.Or(cmp.Compare(a.Traffic, b.Traffic), cmp.Compare(a.Name, b.Name), cmp.Compare(a.OfferedRPS, b.OfferedRPS),
			cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	})
	return New(r.results, slices.Compact(r.singles)), r.skipped, nil
}

type reader struct {
	results []sweep.Result
	singles []Single
	skipped []string
	first   map[string]origin // by sweep and digest
}

type origin struct {
	path  string
	index int // in results
}

func (r *reader) file(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return err
	}
	if len(text) > maxFileBytes {
		r.skipped = append(r.skipped, path)
		return nil
	}
	if err := r.parse(path, text); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (r *reader) parse(path string, text []byte) error {
	// A shell's redirection or an editor may have added a byte order mark.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return err
	}
	var document any
	if err := json.Unmarshal(text, &document); err != nil {
		return fmt.Errorf("is not valid JSON, so move it away or run it again: %w", err)
	}
	members, _ := document.(map[string]any)
	switch members["format"] {
	case summaryFormat:
		return nil
	case loadgen.FileFormat:
		return r.single(path, text)
	case nil:
		r.skipped = append(r.skipped, path)
		return nil
	}
	result, err := sweep.ParseResult(text)
	if errors.Is(err, sweep.ErrNotResult) {
		r.skipped = append(r.skipped, path)
		return nil
	} else if err != nil {
		return err
	}
	key := result.Spec.Digest() + result.Label.Sweep
	first, repeated := r.first[key]
	if !repeated {
		r.first[key], r.results = origin{path, len(r.results)}, append(r.results, result)
	} else if !reflect.DeepEqual(r.results[first.index], result) {
		return fmt.Errorf("%s is another result of the same run: leave out one of them, or give their sweeps different titles", first.path)
	}
	return nil
}

func (r *reader) single(path string, text []byte) error {
	f, err := loadgen.ParseFile(text)
	if err != nil {
		return err
	}
	r.singles = append(r.singles, Single{
		Name:         cmp.Or(f.Label, Flat(strings.TrimSuffix(filepath.Base(path), ".json"))),
		Traffic:      f.Workload,
		Interrupted:  f.Interrupted,
		OfferedRPS:   sweep.Round(f.Summary.OfferedRPS),
		SLO:          sweep.SLO{TTFTSecs: f.SLOTTFTSecs, TPOTSecs: f.SLOTPOTSecs},
		HitRateKnown: f.Summary.HitRateKnown,
		Figures:      sweep.FiguresOf(f.Summary),
	})
	return nil
}
