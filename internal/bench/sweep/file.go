package sweep

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/inferrail/inferrail/internal/bench/profile"
)

const (
	maxFileBytes = 1 << 20
	maxPoints    = 2000
)

// Sweep is a list of points under a title.
type Sweep struct {
	Title  string
	Points []Point
}

// Load reads a sweep file and checks it for a mode. Relative paths in it start at its folder, except that those of
// traces and ShareGPT files start at traces if that is given.
func Load(path, traces string, mode Mode) (*Sweep, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	s, err := Parse(path, text, mode)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(path)
	for i := range s.Points {
		p := &s.Points[i]
		p.Traffic.Trace = under(cmp.Or(traces, dir), p.Traffic.Trace)
		p.Traffic.ShareGPT = under(cmp.Or(traces, dir), p.Traffic.ShareGPT)
		if !slices.Contains(profile.Presets(), p.Profile) {
			p.Profile = under(dir, p.Profile)
		}
	}
	return s, nil
}

func under(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// Parse reads the content of the sweep file of that name. Its error is Problems.
func Parse(name string, text []byte, mode Mode) (*Sweep, error) {
	if len(text) > maxFileBytes {
		return nil, Problems{fmt.Sprintf("%s: is over %d MiB, so it is not a sweep file", name, maxFileBytes>>20)}
	}
	// A byte order mark is dropped, and PowerShell's UTF-16 is known by it.
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text); err == nil {
		text = decoded
	}
	if !bytes.Contains(text, []byte("\n")) { // lines that end in a carriage return alone
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	var document map[string]any
	if err := toml.Unmarshal(text, &document); err != nil {
		return nil, Problems{syntaxProblem(name, text, err)}
	}
	r := reader{name: name}
	sharedLines, pointLines := locate(text)
	shared := table{values: document, lines: sharedLines}

	s := &Sweep{Title: valid(strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)))}
	base := DefaultPoint()
	baseOK := r.read(shared, append(settings(&base), setting{"title", one(&s.Title, asName)}, setting{"point", isPointList}))
	entries, _ := document["point"].([]any)
	if baseOK && len(entries) == 0 {
		r.problems.add(r.place(1, "point"), "there is none: add a [[point]] section with a workload, replicas and rates")
	}
	for i, entry := range entries[:min(len(entries), maxPoints)] {
		own := table{}
		own.values, _ = entry.(map[string]any)
		if i < len(pointLines) {
			own.lines = pointLines[i]
		}
		p, ok := r.point(base, shared, own)
		if ok && baseOK { // or else a value that did not read would also be called missing
			for _, problem := range p.Check(mode) {
				if !slices.Contains(r.problems, problem) {
					r.problems = append(r.problems, problem)
				}
			}
		}
		s.Points = append(s.Points, p)
	}
	if len(r.problems) > 0 {
		return nil, r.problems
	}
	return s, nil
}

// table is the top of a file, or one point.
type table struct {
	values map[string]any
	lines  lines
}

func (t table) has(key string) bool {
	_, ok := t.values[key]
	return ok
}

type reader struct {
	name     string
	problems Problems
}

func (r *reader) place(line int, key string) string {
	return fmt.Sprintf("%s:%d: %s", r.name, max(line, 1), printable(key))
}

// read applies a table's keys in the file's order, and reports whether all were good.
func (r *reader) read(t table, known []setting) bool {
	ok := true
	for _, key := range slices.SortedFunc(maps.Keys(t.values), func(a, b string) int {
		return cmp.Or(cmp.Compare(t.lines.of(a), t.lines.of(b)), cmp.Compare(a, b))
	}) {
		var err error
		if i := slices.IndexFunc(known, func(s setting) bool { return s.key == key }); i >= 0 {
			err = known[i].set(t.values[key])
		} else {
			err = unknownKey(key, known)
		}
		if err != nil {
			r.problems.add(r.place(t.lines.of(key), key), "%v", err)
			ok = false
		}
	}
	return ok
}

// point lays a point's own keys over the shared ones.
func (r *reader) point(p Point, shared, own table) (Point, bool) {
	p.Where = func(key string) string {
		if key != "point" && !own.has(key) && shared.has(key) {
			return r.place(shared.lines.of(key), key)
		}
		return r.place(own.lines.of(key), key)
	}
	if own.has("workload") || own.has("trace") || own.has("sharegpt") {
		p.Traffic.Workload, p.Traffic.Trace, p.Traffic.ShareGPT = "", "", ""
	}
	sharedTags := p.Tags
	ok := r.read(own, append(settings(&p), setting{"name", one(&p.Name, asName)}))
	p.Tags = slices.Compact(slices.Sorted(slices.Values(slices.Concat(sharedTags, p.Tags))))

	// A shared key may be meant for other points, but a point's own must not be dropped in silence.
	var idle []string
	switch p.Search {
	case CapacitySearch:
		idle, p.Rates = []string{"rates", "requests", "warmup"}, nil
	case ReplicasSearch:
		idle, p.Replicas = []string{"replicas", "requests", "warmup"}, nil
	}
	for _, key := range idle {
		if own.has(key) {
			r.problems.add(p.Where(key), "has no effect where search is %q, which chooses it: remove it, or set search = %q", p.Search, NoSearch)
		}
	}
	return p, ok
}

func syntaxProblem(name string, text []byte, err error) string {
	message := printable(strings.TrimPrefix(err.Error(), "toml: "))
	var at *toml.DecodeError
	if !errors.As(err, &at) {
		return fmt.Sprintf("%s: %s", name, message)
	}
	row, _ := at.Position()
	all := bytes.Split(text, []byte("\n"))
	line := all[min(max(row, 1), len(all))-1]
	place := fmt.Sprintf("%s:%d", name, row)
	key, value, assigns := bytes.Cut(line, []byte("="))
	if key = bytes.TrimSpace(key); assigns && len(key) > 0 {
		place += ": " + printable(string(key))
	}
	value = bytes.TrimSpace(value)
	switch {
	case !utf8.Valid(line):
		message += "; save the file as UTF-8"
	case bytes.HasPrefix(line, []byte("```")):
		message += "; remove the Markdown fence"
	case bytes.ContainsAny(line, "“”‘’"):
		message += "; use straight quotes"
	case bytes.ContainsRune(line, '\u00a0'):
		message = "the line has a no-break space; type a plain one"
	case bytes.Contains(value, []byte(`\`)):
		message += "; put a path with backslashes in single quotes"
	case len(value) > 0 && !bytes.ContainsAny(value, `"'`) && bytes.ContainsFunc(value, isLetter):
		message += "; text needs quotes"
	}
	return place + ": " + message
}

func isLetter(r rune) bool { return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' }
