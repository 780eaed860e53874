// Package events_test checks the exact index from outside: a gateway with its default settings follows simulated or
// scripted engines over real sockets, and what it believes is compared with what the engines hold.
package events_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const completionPath = "/v1/completions"

// gateway has its engines as r0, r1 and so on.
type gateway struct {
	*rig.Gateway
	engines []*engine
}

func startGateway(t testing.TB, adjust func(*config.Config), engines ...*engine) *gateway {
	cfg := rig.Config()
	cfg.Tokenizer.Default = prompt.Sim
	for i, e := range engines {
		cfg.Replicas = append(cfg.Replicas, config.Replica{ID: fmt.Sprint("r", i), URL: e.URL, ReplicaSettings: config.ReplicaSettings{KVEvents: e.sockets}})
	}
	if adjust != nil {
		adjust(cfg)
	}
	g := &gateway{rig.Start(t, rig.Setup{Config: cfg}), engines}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the gateway's index:\n%s", g.Get(g.Admin+"/admin/index").Body)
		}
	})
	return g
}

// answer holds where a request went, what the gateway predicted, and what the engine counted.
type answer struct {
	replica           string
	rank              int
	predicted, cached int
	prompt            int
	text              string
}

func ask(client *rig.Client, url, body string, header ...string) (answer, error) {
	r := client.Post(url, body, header...)
	var reply struct {
		Choices []struct{ Message struct{ Content string } }
		Usage   rig.Usage
	}
	err := json.Unmarshal([]byte(r.Body), &reply)
	if err != nil || !r.OK() {
		return answer{}, fmt.Errorf("%s: got %v", url, r)
	}
	a := answer{replica: r.Replica(), cached: reply.Usage.Details.Cached, prompt: reply.Usage.Prompt, text: reply.Choices[0].Message.Content}
	a.rank, _ = strconv.Atoi(r.Header.Get("X-Inferrail-Rank"))
	if a.predicted, err = strconv.Atoi(r.Header.Get("X-Inferrail-Cached-Tokens")); err != nil {
		a.predicted = -1
	}
	return a, nil
}

func (g *gateway) send(r request, header ...string) answer {
	g.T.Helper()
	a, err := ask(g.Client, g.URL+completionPath, r.body(), header...)
	rig.Must(g.T, err)
	return a
}

// target is a row of /admin/index.
type target struct {
	Replica, Mode, Reason string
	Rank, Blocks, Resets  int
	BlockSize             int `json:"block_size"`
	CapacityBlocks        int `json:"capacity_blocks"`
	CPUBlocks             int `json:"cpu_blocks"`
	DiskBlocks            int `json:"disk_blocks"`
	Events                struct{ Batches, Gaps, Replays, Restarts, Faults, Skipped, Orphans int }
}

func (g *gateway) index() []target {
	g.T.Helper()
	var index struct{ Replicas []target }
	g.Get(g.Admin+"/admin/index").Into(g.T, &index)
	return index.Replicas
}

// await returns the i-th target once it is as wanted.
func (g *gateway) await(i int, what string, wanted func(target) bool) target {
	g.T.Helper()
	return rig.Await(g.T, fmt.Sprint("target ", i, " is ", what), g.index, func(all []target) bool { return i < len(all) && wanted(all[i]) })[i]
}

func isExact(t target) bool { return t.Mode == "exact" }

func isLearning(t target) bool { return strings.Contains(t.Reason, "has not turned over") }

func isUnconfirmed(t target) bool { return strings.Contains(t.Reason, "do not turn up") }

// patientScrapes keeps a busy machine from making every report of load too old to be used.
func patientScrapes(c *config.Config) {
	c.Load.MaxAge, c.Load.ScrapeTimeout = rig.Patience, rig.Patience
}

func (g *gateway) awaitExact() {
	g.T.Helper()
	i := 0
	for _, e := range g.engines {
		for range max(e.config.DataParallelSize, 1) {
			g.await(i, "to be exact", isExact)
			i++
		}
	}
}

// match is the tokens of a prompt that would come from the GPU, the CPU and the disk.
type match struct {
	GPU  int `json:"cached_tokens"`
	CPU  int `json:"cpu_tokens"`
	Disk int `json:"disk_tokens"`
}

type explanation struct {
	Winner     string
	WinnerRank int `json:"winner_rank"`
	Replicas   []view
}

type view struct {
	match
	Replica       string
	Rank, Outside int
	Estimate      struct {
		Prefill float64 `json:"prefill_secs"`
		Tier    float64 `json:"tier_secs"`
	}
}

// explain lists the targets in the order of the index.
func (g *gateway) explain(r request) (e explanation) {
	g.T.Helper()
	g.Post(g.Admin+"/admin/explain"+completionPath, r.body()).Into(g.T, &e)
	slices.SortFunc(e.Replicas, func(a, b view) int { return cmp.Or(cmp.Compare(a.Replica, b.Replica), a.Rank-b.Rank) })
	return e
}

// believes waits until the i-th target is thought to hold just so much of a prompt.
func (g *gateway) believes(i int, r request, want match) {
	g.T.Helper()
	rig.Await(g.T, fmt.Sprintf("target %d is thought to hold %+v", i, want),
		func() match { return g.explain(r).Replicas[i].match }, func(got match) bool { return got == want })
}

// followed returns an engine and a gateway that hears it.
func followed(t *testing.T, options ...option) (*engine, *gateway) {
	e := startEngine(t, options...)
	g := startGateway(t, nil, e)
	e.awaitSubscriber()
	return e, g
}
