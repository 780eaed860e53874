package server_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/plan"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

const recordedReplicas = 3

// Conversations that repeat their answers go through simulators too small to hold them all.
func TestARecordingGivenToPlanPredictsTheLiveHitRate(t *testing.T) {
	small, err := profile.Load(profile.Small)
	rig.Must(t, err)
	// The limit on sequences makes three the fewest replicas that will do, so that plan answers for the fleet that ran.
	small.Engine.NumBlocks, small.Engine.MaxNumSeqs = 2100, 6
	roomy, turns := small, chatsWithLongPauses(t)
	roomy.Engine.NumBlocks *= 20

	for _, tokenizer := range []string{prompt.Sim, "builtin:text"} {
		t.Run(tokenizer, func(t *testing.T) {
			live, trace := recordInOrder(t, turns, small.Engine, tokenizer)
			planned, unevicted := plannedHitRate(t, trace, small), plannedHitRate(t, trace, roomy)
			unlinked := plannedHitRate(t, bytes.ReplaceAll(trace, []byte("continues"), []byte("ignored")), small)
			t.Logf("hit rate: %.1f%% live, %.1f%% planned; %.1f%% with nothing evicted, %.1f%% with no answer reused", live, planned, unevicted, unlinked)
			if math.Abs(planned-live) > 3 {
				t.Error("the plan is off by more than 3 points")
			}
			if min(unevicted-planned, planned-unlinked) < 3 {
				t.Error("this traffic does not show eviction and the reuse of answers")
			}
		})
	}
}

// chatsWithLongPauses is w2, with one pause in four so long that the conversation is evicted.
func chatsWithLongPauses(t *testing.T) []workload.Request {
	chats, err := workload.Load(workload.Spec{Workload: "w2"})
	rig.Must(t, err)
	turns, last := chats.Generate(6, 1200, 1), map[int]time.Duration{}
	end := turns[len(turns)-1].At
	for i := range turns {
		if at, ok := last[turns[i].Session]; ok {
			turns[i].At = at + time.Duration([...]int{5, 6, 7, 45}[i%4])*time.Second
		}
		last[turns[i].Session] = turns[i].At
	}
	slices.SortStableFunc(turns, func(a, b workload.Request) int { return cmp.Compare(a.At, b.At) })
	return slices.DeleteFunc(turns, func(r workload.Request) bool { return r.At > end })
}

// recordInOrder returns the hit rate in percent, and the recording. So that the machine's speed decides nothing, it sends
// one request at a time to engines that take none, and puts the times of the schedule into the trace.
func recordInOrder(t *testing.T, turns []workload.Request, e engine.Config, tokenizer string) (float64, []byte) {
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	local, sim := server.Local{Config: config.Default()}, simserver.DefaultConfig()
	local.Config.Tokenizer.Default, local.Config.Routing.Seed, local.Config.Observability.Recording.Path = tokenizer, 1, path
	sim.Engine, sim.PromptTokensDetails = fleetsim.Faster(e, 1e6), true
	local.Engines = slices.Repeat([]simserver.Config{sim}, recordedReplicas)
	atOnce := slices.Clone(turns)
	for i := range atOnce {
		atOnce[i].At = time.Duration(i)
	}
	var live *loadgen.Result
	if err := local.Run(t.Context(), slog.New(slog.DiscardHandler), func(url string, _ []string) (err error) {
		live, err = loadgen.Run(t.Context(), atOnce, loadgen.Options{BaseURL: url, NonStreamed: true, MaxInFlight: 1, Warmup: measure.DefaultWarmup})
		return err
	}); err != nil || live.Summary.Errors > 0 {
		t.Fatalf("the live run failed: %v", err)
	}
	trace, err := os.ReadFile(path)
	if lines := bytes.Count(trace, []byte("\n")); err != nil || lines != len(turns) {
		t.Fatalf("%d of %d requests were recorded (%v)", lines, len(turns), err)
	}
	return 100 * live.Summary.HitRate, regexp.MustCompile(`"timestamp":\d+`).ReplaceAllFunc(trace, func([]byte) []byte {
		at := turns[0].At
		turns = turns[1:]
		return fmt.Appendf(nil, `"timestamp":%d`, at.Milliseconds())
	})
}

func plannedHitRate(t *testing.T, trace []byte, with profile.Profile) float64 {
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	if err := os.WriteFile(path, trace, 0o600); err != nil {
		t.Fatal(err)
	}
	source, err := workload.Load(workload.Spec{Trace: path})
	rig.Must(t, err)
	report, err := plan.Run(t.Context(), plan.Question{Source: source, Profile: with, Policies: []string{policy.FleetCost}, Seed: 1}, io.Discard)
	rig.Must(t, err)
	if got := report.Results[0].Replicas; got != recordedReplicas {
		t.Fatalf("plan answers for %d replicas", got)
	}
	return 100 * report.Results[0].Summary.HitRate
}
