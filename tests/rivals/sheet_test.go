//go:build bench && linux

package rivals

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// sheet is one part's figures, as they are saved.
type sheet struct {
	Date    string            `json:"date"`
	Machine string            `json:"machine"`
	Notes   map[string]string `json:"notes,omitempty"` // by row
	Figures []*figure         `json:"figures"`

	mu sync.Mutex // guards Notes and Figures while a benchmark runs
}

// figure is what one program measured on one row, in each round.
type figure struct {
	Row     string    `json:"row"`
	Program string    `json:"program"`
	Setting string    `json:"setting"`
	Values  []float64 `json:"values"`
}

func (f *figure) median() float64 { return quantile(f.Values, 0.5) }

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(math.Round(q*float64(len(values)-1)))]
}

// newSheet returns a sheet that is printed and saved when the benchmark ends, unless that has failed.
func newSheet(b *testing.B) *sheet {
	if b.N > 1 {
		b.Fatal("each part runs once: pass -benchtime 1x")
	}
	b.ReportMetric(0, "ns/op")
	s := &sheet{Date: time.Now().UTC().Format(time.DateOnly), Machine: machine(), Notes: map[string]string{}}
	b.Cleanup(func() {
		if b.Failed() {
			return
		}
		slices.SortFunc(s.Figures, func(x, y *figure) int {
			return cmp.Or(cmp.Compare(x.Row, y.Row), cmp.Compare(x.Program, y.Program), cmp.Compare(x.Setting, y.Setting))
		})
		for _, f := range s.Figures {
			fmt.Printf("  %-20s %-12s %-26s %s\n", f.Row, f.Program, f.spread(), f.Setting)
		}
		text, err := json.Marshal(s)
		must(b, err)
		text = []byte(strings.ReplaceAll(string(text), `{"row"`, "\n"+`{"row"`) + "\n")
		name := strings.NewReplacer("benchmark", "", "/", "-").Replace(strings.ToLower(b.Name()))
		must(b, os.MkdirAll(*out, 0o755))
		must(b, os.WriteFile(filepath.Join(*out, name+".json"), text, 0o644))
	})
	return s
}

func readSheet(file string) (*sheet, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	s := new(sheet)
	if err := json.Unmarshal(text, s); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return s, nil
}

func (s *sheet) add(row string, e entrant, value float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.Figures, func(f *figure) bool { return f.Row == row && f.Program == e.program && f.Setting == e.setting() })
	if at < 0 {
		at, s.Figures = len(s.Figures), append(s.Figures, &figure{Row: row, Program: e.program, Setting: e.setting()})
	}
	s.Figures[at].Values = append(s.Figures[at].Values, math.Round(value*1e3)/1e3)
}

func (s *sheet) find(row string) (figures []*figure) {
	for _, f := range s.Figures {
		if f.Row == row {
			figures = append(figures, f)
		}
	}
	return figures
}

func (s *sheet) note(row, format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Notes[row] = fmt.Sprintf(format, args...)
}

func machine() string {
	name := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // not every architecture names its model
	if found := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); found != nil {
		name = string(found[1])
	}
	return fmt.Sprintf("%d cores of %s", runtime.NumCPU(), name)
}

// spread is the median, and the range if there were several rounds.
func (f *figure) spread() string {
	if len(f.Values) == 1 {
		return number(f.median())
	}
	return fmt.Sprintf("%s (%s to %s)", number(f.median()), number(slices.Min(f.Values)), number(slices.Max(f.Values)))
}

func number(x float64) string {
	switch size := math.Abs(x); {
	case math.IsNaN(x):
		return ""
	case size >= 100 || x == 0:
		return fmt.Sprintf("%.0f", x)
	case size >= 10:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.2f", x)
}
