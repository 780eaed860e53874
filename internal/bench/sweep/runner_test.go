package sweep_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/bench/sweep"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const eightRuns = `
policies = ["fleet_cost", "round_robin"]
seeds = [1, 2]
[[point]]
workload = "W1"
replicas = 2
rates = [2, 4]
requests = 60
`

// load plans a sweep file in a folder of its own, with other files as pairs of name and content.
func load(t *testing.T, text string, files ...string) ([]sweep.Run, error) {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(append(files, "s.toml", text), 2) {
		if err := os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	s, err := sweep.Load(filepath.Join(dir, "s.toml"), "", sweep.Virtual)
	if err != nil {
		t.Fatal(err)
	}
	return s.Plan(sweep.Virtual)
}

func plan(t *testing.T, text string, files ...string) []sweep.Run {
	t.Helper()
	runs, err := load(t, text, files...)
	if err != nil {
		t.Fatal(err)
	}
	return runs
}

func newStore(t *testing.T) (*sweep.Store, string) {
	t.Helper()
	dir := t.TempDir()
	store, err := sweep.OpenStore(dir)
	if err != nil {
		t.Fatal(err)
	}
	return store, dir
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, entry := range entries {
		files[entry.Name()] = read(t, filepath.Join(dir, entry.Name()))
	}
	return files
}

// simulate runs a sweep into a store and returns how many runs it had to do.
func simulate(t *testing.T, r sweep.Runner, runs []sweep.Run) int {
	t.Helper()
	var reports []int
	r.Execute, r.Progress = sweep.Simulate, func(finished int) { reports = append(reports, finished) }
	if _, err := r.Run(t.Context(), runs); err != nil {
		t.Fatal(err)
	}
	return len(reports) - 1
}

func TestPoliciesRunInnermost(t *testing.T) {
	var got []string
	for _, r := range plan(t, eightRuns) {
		got = append(got, fmt.Sprintf("%v/%d/%c", r.Spec.Rate, r.Spec.Seed, r.Spec.Policy[0]))
	}
	if want := "2/1/f 2/1/r 2/2/f 2/2/r 4/1/f 4/1/r 4/2/f 4/2/r"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestAnInterruptedSweepResumesToTheSameBytes(t *testing.T) {
	whole, wholeDir := newStore(t)
	simulate(t, sweep.Runner{Store: whole, Jobs: 4}, plan(t, eightRuns))

	store, dir := newStore(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	started := 0
	r := sweep.Runner{Store: store, Execute: func(ctx context.Context, run *sweep.Run) (sweep.Outcome, error) {
		if started++; started == 4 {
			interrupt()
			return sweep.Outcome{}, ctx.Err()
		}
		return sweep.Simulate(ctx, run)
	}}
	if _, err := r.Run(ctx, plan(t, eightRuns)); !errors.Is(err, context.Canceled) || len(contents(t, dir)) != 3 {
		t.Fatalf("got %v and %d files, want a cancellation and 3", err, len(contents(t, dir)))
	}
	if done := simulate(t, sweep.Runner{Store: store}, plan(t, eightRuns)); done != 5 {
		t.Errorf("resuming did %d runs, want 5", done)
	}
	if !maps.Equal(contents(t, dir), contents(t, wholeDir)) {
		t.Error("the resumed sweep's files differ from those of one in four jobs")
	}
}

func TestOnlyAChangedSpecificationRunsAgain(t *testing.T) {
	store, dir := newStore(t)
	runs := plan(t, eightRuns)
	simulate(t, sweep.Runner{Store: store}, runs)
	if done := simulate(t, sweep.Runner{Store: store}, plan(t, eightRuns+"name = 'Renamed'\nspeeds = 1")); done != 0 {
		t.Errorf("a new name did %d runs", done)
	}
	if r, _ := store.Find(runs[0].Spec); r.Label.Point != "Renamed @ 2" {
		t.Errorf("the saved label is %+v", r.Label)
	}
	if err := os.Truncate(filepath.Join(dir, runs[2].Spec.Digest()+".json"), 100); err != nil {
		t.Fatal(err)
	}
	if done := simulate(t, sweep.Runner{Store: store}, runs); done != 1 {
		t.Errorf("one damaged file did %d runs", done)
	}
	if done := simulate(t, sweep.Runner{Store: store, Redo: true}, runs[:2]); done != 2 {
		t.Errorf("redoing two did %d runs", done)
	}
	twin := sweep.Result{Format: sweep.Format, Spec: runs[1].Spec}
	twin.Spec.Mode = sweep.Live
	if err := store.Save(twin); err != nil {
		t.Fatal(err)
	}
	if strays, err := store.Strays(runs[1:]); err != nil || !slices.Equal(strays, []string{runs[0].Spec.Digest() + ".json"}) {
		t.Errorf("strays are %v, %v", strays, err)
	}
}

func TestEverySettingReachesTheDigestAndTheRun(t *testing.T) {
	const base = "policies = 'fleet_cost'\nworkload = 'W3'\nreplicas = 2\nrates = 3\nrequests = 150\n[[point]]\n"
	digests, outcomes := map[string]string{}, map[sweep.Outcome]string{}
	for _, change := range []string{
		"", "workload = 'W2'", "replicas = 3", "rates = 4", "requests = 151", "warmup = 0.5", "seeds = 2", "policies = 'random'",
		"profile = 'large'", "slo_ttft = '150ms'", "slo_tpot = '22ms'", "speeds = 2", "speeds = [2, 1]", "engine_curve = true",
		"non_streamed = 1", "wait_for_answers = true", "arrivals = 'gamma'", "arrivals = 'gamma'\ncv = 2", "ramp = 'diurnal'",
		"index = 'approximate'", "index = 'exact'", "cpu_cache_tokens = 1e6", "cpu_cache_tokens = 1e6\ncpu_load_token = '9us'",
		"cpu_cache_tokens = 20_000\ndisk_cache_tokens = 1e6",
		"cpu_cache_tokens = 20_000\ndisk_cache_tokens = 1e6\ndisk_load_token = '19us'",
	} {
		run := &plan(t, base+change)[0]
		outcome, err := sweep.Simulate(t.Context(), run)
		if err != nil {
			t.Fatal(err)
		}
		if other, ok := digests[run.Spec.Digest()]; ok {
			t.Errorf("%q has the digest of %q", change, other)
		}
		if other, ok := outcomes[outcome]; ok {
			t.Errorf("%q has the outcome of %q", change, other)
		}
		digests[run.Spec.Digest()], outcomes[outcome] = change, change
	}
}

func TestJobsOverlapAndAFailureKeepsThoseInProgress(t *testing.T) {
	store, dir := newStore(t)
	runs, broken := plan(t, eightRuns)[:3], errors.New("broken")
	var together sync.WaitGroup
	together.Add(3)
	r := sweep.Runner{Store: store, Jobs: 3, Execute: func(ctx context.Context, run *sweep.Run) (sweep.Outcome, error) {
		together.Done()
		if together.Wait(); run == &runs[1] {
			return sweep.Outcome{}, broken
		}
		return sweep.Simulate(ctx, run)
	}}
	_, err := r.Run(t.Context(), runs)
	if !errors.Is(err, broken) || !strings.HasPrefix(err.Error(), "W1 @ 2, 2 req/s, seed 1, round_robin: ") || len(contents(t, dir)) != 2 {
		t.Errorf("got %v and %d files", err, len(contents(t, dir)))
	}
}

func TestATraceIsKnownByItsContent(t *testing.T) {
	const trace = `{"timestamp":0,"input_length":600,"output_length":5,"hash_ids":[1,2]}
{"timestamp":2000,"input_length":700,"output_length":5,"hash_ids":[1,3]}
`
	first := func(name, content string) sweep.Run {
		return plan(t, "[[point]]\nreplicas = 1\ntrace = '"+name+"'", name, content)[0]
	}
	a, moved, edited := first("a.jsonl", trace), first("b.jsonl", trace), first("a.jsonl", strings.Replace(trace, "700", "701", 1))
	if a.Spec.Digest() != moved.Spec.Digest() || a.Spec.Digest() == edited.Spec.Digest() {
		t.Errorf("digests are %s, moved %s, edited %s", a.Spec.Digest(), moved.Spec.Digest(), edited.Spec.Digest())
	}
	store, dir := newStore(t)
	simulate(t, sweep.Runner{Store: store}, []sweep.Run{a})
	if saved := contents(t, dir)[a.Spec.Digest()+".json"]; !strings.Contains(saved, `"traffic": "a.jsonl"`) || strings.Contains(saved, t.Name()) {
		t.Errorf("want the trace's name and no path in %s", saved)
	}
}

func TestPlanningNamesThePlaceOfEachProblem(t *testing.T) {
	_, err := load(t, "replicas = 1\nrates = 1\n[[point]]\ntrace = 'gone.jsonl'\n[[point]]\nworkload = 'W1'\nprofile = 'gone.yaml'\n"+
		"[[point]]\nworkload = 'W1'\n[[point]]\nworkload = 'w1'\n")
	for _, want := range []string{"s.toml:4: trace: ", "s.toml:7: profile: ", "s.toml:10: point: repeats runs of ", "s.toml:8: point; merge"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in %v", want, err)
		}
	}
}

// A changed digest would orphan every result that users have saved.
func TestASavedResultKeepsItsName(t *testing.T) {
	r, err := sweep.ParseResult([]byte(read(t, "testdata/result-1.json")))
	if err != nil {
		t.Fatal(err)
	}
	if r.Spec.Digest() != "c0b70ad02235580acaef" || r.Spec.Policy != "fleet_cost" || r.Spec.Traffic.Workload != "w3" || !r.Outcome.Met || r.Outcome.Rate != 4.3444 {
		t.Errorf("read %+v as %s", r, r.Spec.Digest())
	}
}
