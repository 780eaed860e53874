package sweep_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/sweep"
	"github.com/inferrail/inferrail/internal/bench/workload"
)

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// parse drops the points' functions, so that sweeps can be compared.
func parse(t *testing.T, text string) *sweep.Sweep {
	t.Helper()
	s, err := sweep.Parse("s.toml", []byte(text), sweep.Virtual)
	if err != nil {
		t.Fatal(err)
	}
	for i := range s.Points {
		s.Points[i].Where = nil
	}
	return s
}

func TestPointsOverrideSharedSettings(t *testing.T) {
	s := parse(t, read(t, "testdata/sweep-1.toml"))
	want := sweep.Point{
		Name: "Uneven", Tags: []string{"agents", "all"},
		Traffic: workload.Spec{Workload: "W3", Arrivals: "gamma", CV: 2, Ramp: "diurnal"},
		Search:  sweep.CapacitySearch, Replicas: []int{2, 4}, Policies: []string{"lmetric"}, Seeds: []uint64{1, 2},
		Profile: "small", SLO: measure.SLO{TTFT: 1500 * time.Millisecond, TPOT: 80 * time.Millisecond}, Requests: 60, Warmup: 0.1,
		Speeds: []float64{1, 0.5}, EngineCurve: true, NonStreamed: 0.25, WaitForAnswers: true,
	}
	if s.Title != "Sample" || len(s.Points) != 4 || !reflect.DeepEqual(s.Points[1], want) {
		t.Fatalf("read %+v", s)
	}
	if p := s.Points[2]; p.Traffic != (workload.Spec{Trace: "trace.jsonl", BlockSize: 64}) || len(p.Policies) != 2 || p.Speeds != nil {
		t.Errorf("a point took from the one before it, or kept the shared workload: %+v", p)
	}
}

func TestEncodingsAndLineEndsReadTheSame(t *testing.T) {
	clean := read(t, "testdata/sweep-1.toml")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"\uFEFF" + strings.ReplaceAll(clean, "\n", " \r\n\r\n"), wide, strings.ReplaceAll(clean, "\n", "\r")} {
		if got := parse(t, text); !reflect.DeepEqual(got, parse(t, clean)) {
			t.Errorf("read %+v", got)
		}
	}
}

func TestProblemsNameFileLineAndField(t *testing.T) {
	const point = "[[point]]\nworkload = 'W1'\nreplicas = 2\nrates = 3\n"
	for _, tt := range []struct{ text, want string }{
		{"", "s.toml:1: point: there is none"},
		{"[point]\nworkload = 'W1'", "s.toml:1: point: must be a list of sections"},
		{"\n[[points]]\n", "s.toml:2: points: is not a key: did you mean point?"},
		{"policy = 'p2c'\n" + point, "s.toml:1: policy: is not a key: did you mean policies?"},
		{point + "title = 'x'", "s.toml:5: title: belongs above"},
		{point + "[point.engine]\nx = 1", "s.toml:5: engine: is not a key: the keys here are workload,"},
		{point + "profile = large", "s.toml:5: profile: .*text needs quotes"},
		{point + "name = “a”", "s.toml:5: name: .*straight quotes"},
		{point + `trace = "C:\data"`, "s.toml:5: trace: .*single quotes"},
		{"```toml\n" + point, "s.toml:1: .*Markdown fence"},
		{point + "seeds =\u00a01", "s.toml:5: seeds: the line has a no-break space"},
		{point + "rates = 4", "s.toml:5: rates: .*already"},
		{point + "slo_ttft = 2", `s.toml:5: slo_ttft: must be a positive time with its unit, such as "2s" or "100ms", not 2`},
		{point + "requests = 0\nseeds = [-1]\nwarmup = nan", "3 problems:\ns.toml:5: requests: .*\ns.toml:6: seeds: .*\ns.toml:7: warmup: "},
		{point + "non_streamed = 50", "s.toml:5: non_streamed: must be from 0 to 1, not 50"},
		{point + "speeds = [1, 2, 3]", "s.toml:5: speeds: 3 factors do not repeat evenly over 2 replicas"},
		{point + "search = 'capacity'", "s.toml:4: rates: has no effect"},
		{point + "arrivals = 'bursty'", "s.toml:5: arrivals: "},
		{point + "arrivals = 'gamma'\ncv = -1", "s.toml:6: cv: "},
		{point + "block_size = 16", "s.toml:5: block_size: "},
		{point + "seeds = [1, 1]", "s.toml:5: seeds: lists 1 twice"},
		{"\npolicies = ['fast']\n" + point + point, `^s.toml:2: policies: "fast" is not one of fleet_cost, [^\n]*$`},
		{"\uFEFF\r\n" + point + "\r\n[[point]]\r\nworkload = 'W9'\r\nrates = 1", "s.toml:8: workload: there is no workload.*\ns.toml:7: replicas: is missing"},
		{"point = [\n{workload = 'W1', replicas = 1, rates = 1},\n{workload = 'W1', replicas = 1, rates = 0},\n]", "s.toml:3: rates: must be from 0.001"},
		{"\"a\\u001b\" = 1", `s.toml:1: "a\\x1b": is not a key`},
		{"x = " + strings.Repeat("[", 500_000), "^s.toml"},
		{strings.Repeat("#", 1<<20+1), "s.toml: is over 1 MiB"},
	} {
		_, err := sweep.Parse("s.toml", []byte(tt.text), sweep.Virtual)
		if err == nil || !regexp.MustCompile(tt.want).MatchString(err.Error()) {
			t.Errorf("%.200q:\ngot  %v\nwant %s", tt.text, err, tt.want)
		}
	}
}

func TestTheProjectsSweepsLoad(t *testing.T) {
	paths, err := filepath.Glob("../../../bench/sweeps/*.toml")
	if err != nil || len(paths) == 0 {
		t.Fatal(paths, err)
	}
	for _, path := range paths {
		if _, err := sweep.Load(path, "", sweep.Virtual); err != nil {
			t.Error(err)
		}
	}
}

func TestTheDocsExampleLoadsAndNamesEveryKey(t *testing.T) {
	docs := read(t, "../../../docs/sweeps.md")
	parse(t, regexp.MustCompile("(?s)```toml\n(.*?)```").FindStringSubmatch(docs)[1])
	_, err := sweep.Parse("s.toml", []byte("[[point]]\nzzz = 1"), sweep.Virtual)
	_, keys, _ := strings.Cut(err.Error(), "the keys here are ")
	for key := range strings.SplitSeq(keys, ", ") {
		if !strings.Contains(docs, "`"+key+"`") || key == "" {
			t.Errorf("docs/sweeps.md lacks %q", key)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(read(f, "testdata/sweep-1.toml")))
	f.Add([]byte("point = [{workload = 'W1', a.b = 1}, 2, [{}]]\n[[point.x]]\n[y]\npoint = []"))
	f.Fuzz(func(t *testing.T, text []byte) {
		s, err := sweep.Parse("s.toml", text, sweep.Virtual)
		var problems sweep.Problems
		if err == nil && len(s.Points) == 0 || err != nil && !errors.As(err, &problems) {
			t.Fatal(s, err)
		}
		for _, problem := range problems {
			if !strings.HasPrefix(problem, "s.toml:") || strings.ContainsAny(problem, "\n\x1b") {
				t.Fatalf("%q", problem)
			}
		}
	})
}
