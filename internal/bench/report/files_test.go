package report_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/bench/report"
	"github.com/inferrail/inferrail/internal/bench/sweep"
)

// mixed has every kind of table and chart, under one name.
func mixed(name string) []sweep.Result {
	f := sweep.Figures{Attainment: 1, GoodputRPS: 2, TTFTP99Secs: 0.7, HitRate: 0.5}
	results := slices.Concat(
		capacities(name, "capacity", "fleet_cost", 9, 10), capacities(name, "capacity", "lmetric", 10, 12), capacities(name, "capacity", name, 3, 4),
		fleets("fleet_cost", 15), fleets("least_request", 20),
		atRate(name, "", "fleet_cost", 2, f), atRate(name, "", "fleet_cost", 4, sweep.Figures{Errors: 80}), atRate(name, "", name, 4, f),
		live(atRate(name, "", "fleet_cost", 2, f)),
	)
	for i := range results {
		results[i].Label.Sweep, results[i].Label.Traffic = name, name
	}
	return results
}

func TestTheOrderOfResultsChangesNoByte(t *testing.T) {
	want := files(t, mixed("a"))
	if names := slices.Sorted(maps.Keys(want)); !slices.Equal(names, []string{"capacity-a.svg", "goodput-a-a.svg", "knee-a-a.svg", "report.md", "summary.json"}) {
		t.Fatalf("wrote %v", names)
	}
	rapid.Check(t, func(rt *rapid.T) {
		if got := files(t, rapid.Permutation(mixed("a")).Draw(rt, "results")); !maps.EqualFunc(got, want, bytes.Equal) {
			rt.Fatal("the files differ")
		}
	})
}

func TestEachTableNamesItsSource(t *testing.T) {
	wantText(t, files(t, mixed("a"))["report.md"],
		"**Capacity, in requests a second.** Simulated in virtual time.",
		"**p99 TTFT.** Simulated in virtual time.",
		"**At 2 requests a second.** Measured over sockets",
		"none (80 failed)",
	)
}

func TestNamesStayText(t *testing.T) {
	const name = "../<script>|*b*\n# [l](http://www.x.y) &lt; _i_\x1b"
	got := files(t, mixed(name))
	wantText(t, got["report.md"], `## ../\<script\>\|\*b\* \# \[l\](http\://www\.x.y) \&lt; \_i\_ `)
	if raw := regexp.MustCompile(`[^\\](<script|\[l|&lt)|\x1b`).Find(got["report.md"]); raw != nil {
		t.Errorf("report.md has %q", raw)
	}
	if !json.Valid(got["summary.json"]) {
		t.Error("summary.json is not JSON")
	}
	for file, content := range got {
		if !regexp.MustCompile(`^[a-z0-9-]+\.[a-z]+$`).MatchString(file) {
			t.Errorf("a file is named %q", file)
		}
		if strings.HasSuffix(file, ".svg") && !strings.Contains(svgText(t, content), "<script>|*b*") {
			t.Errorf("%s does not show the name", file)
		}
	}
}

// svgText returns what a chart says, and fails if it is not XML or has an element that no chart needs.
func svgText(t *testing.T, svg []byte) string {
	t.Helper()
	var text strings.Builder
	for d := xml.NewDecoder(bytes.NewReader(svg)); ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return text.String()
		} else if err != nil {
			t.Fatal(err)
		}
		switch token := token.(type) {
		case xml.CharData:
			text.Write(token)
		case xml.StartElement:
			if !slices.Contains([]string{"svg", "g", "path", "text"}, token.Name.Local) {
				t.Errorf("a chart has the element %s", token.Name.Local)
			}
		}
	}
}

func TestSavedFilesOfBothKindsOpen(t *testing.T) {
	r, skipped, err := report.Read("testdata", "../sweep/testdata", "../sweep/testdata/result-1.json")
	if err != nil || len(skipped) > 0 {
		t.Fatal(skipped, err)
	}
	if len(r.Cases) != 1 || len(r.Cases[0].Rows[0].Seeds) != 1 || len(r.Singles) != 1 {
		t.Fatalf("read %+v", r)
	}
	got, err := r.Files()
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, got["report.md"], "| gateway | w1 | 2 s, 100 ms | 4.1 | 80 | 97.5% | 3.8 | unknown | 250 ms | 1.5 s | 22 ms | 2 |")
	wantText(t, got["single-runs.svg"], "gateway, w1 at 4.1")
}

func TestReadSaysWhatItCannotUse(t *testing.T) {
	good, err := os.ReadFile("../sweep/testdata/result-1.json")
	if err != nil {
		t.Fatal(err)
	}
	edit := func(from, to string) string { return strings.Replace(string(good), from, to, 1) }
	for _, tt := range []struct{ name, content, problem string }{
		{"cut short", string(good[:200]), "b.json: is not valid JSON"},
		{"a later format", edit("result/1", "result/2"), `b.json: its format is "inferrail.sweep-result/2"`},
		{"a second outcome", edit(`"errors": 0`, `"errors": 1`), "a.json is another result of the same run"},
		{"an impossible figure", edit(`"hit_rate": `, `"hit_rate": -`), "which no run measures"},
		{"saved on Windows", "\uFEFF" + strings.ReplaceAll(string(good), "\n", "\r\n"), ""},
		{"some other JSON", `[{"format": 1}]`, "skipped"},
		{"another format", `{"format": ["x"]}`, "skipped"},
	} {
		dir := t.TempDir()
		if err := errors.Join(os.WriteFile(filepath.Join(dir, "a.json"), good, 0o666), os.WriteFile(filepath.Join(dir, "b.json"), []byte(tt.content), 0o666)); err != nil {
			t.Fatal(err)
		}
		got := ""
		if _, skipped, err := report.Read(dir); err != nil {
			got = err.Error()
		} else if len(skipped) > 0 {
			got = "skipped"
		}
		if !strings.Contains(got, tt.problem) || (got == "") != (tt.problem == "") {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.problem)
		}
	}
}

func FuzzAnyResultThatParsesIsReported(f *testing.F) {
	for _, r := range mixed("a") {
		text, err := json.Marshal(r)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := sweep.ParseResult(text)
		if err != nil {
			return
		}
		others := slices.DeleteFunc(mixed("a"), func(o sweep.Result) bool { return o.Spec.Digest() == r.Spec.Digest() })
		for name, content := range files(t, append(others, r)) {
			if strings.HasSuffix(name, ".svg") {
				svgText(t, content)
			}
		}
	})
}
