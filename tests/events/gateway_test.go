// Package events_test checks the exact index from outside: a gateway with its default settings follows simulated or
// scripted engines over real sockets, and what it believes is compared with what the engines hold.
package events_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	chatPath       = "/v1/chat/completions"
	completionPath = "/v1/completions"
	patience       = time.Minute
)

// gateway is a running server whose replicas are named r0, r1 and so on.
type gateway struct {
	t          testing.TB
	url, admin string
	engines    []*engine
	client     *http.Client
	log        logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return l
}

func startGateway(t testing.TB, adjust func(*config.Config), engines ...*engine) *gateway {
	cfg := config.Default()
	cfg.Routing.Seed, cfg.Server.DrainDelay, cfg.Server.ShutdownTimeout, cfg.Tokenizer.Default = 1, 0, 0, prompt.Sim
	for i, e := range engines {
		cfg.Replicas = append(cfg.Replicas, config.Replica{ID: fmt.Sprint("r", i), URL: e.url, ReplicaSettings: config.ReplicaSettings{KVEvents: e.sockets}})
	}
	if adjust != nil {
		adjust(cfg)
	}
	clients, admins := listen(t), listen(t)
	g := &gateway{t: t, url: server.URL(clients), admin: server.URL(admins), engines: engines, client: newClient(t)}
	s, err := server.New(cfg, slog.New(slog.NewTextHandler(&g.log, nil)))
	must(t, err)
	stop := background(t, func(ctx context.Context) error { return s.Serve(ctx, clients, admins) })
	t.Cleanup(func() {
		if t.Failed() {
			_, index, err := exchange(g.client, http.MethodGet, g.admin+"/admin/index", "")
			t.Logf("the gateway's index:\n%s %v\nits log:\n%.20000s", index, err, g.log.String())
		}
		g.client.CloseIdleConnections()
		stop()
	})
	<-s.Serving()
	return g
}

// background runs serve until the test ends, or stop is called.
func background(t testing.TB, serve func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- serve(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func newClient(t testing.TB) *http.Client {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Second}, Timeout: patience}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

// exchange takes anything but a 200 for an error. header holds names and values in turn.
func exchange(client *http.Client, method, url, body string, header ...string) (http.Header, []byte, error) {
	req, err := http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %d %.300s", method, url, resp.StatusCode, text)
	}
	return resp.Header, text, err
}

// answer holds where a request went, what the gateway predicted, and what the engine counted.
type answer struct {
	replica           string
	rank              int
	predicted, cached int
	prompt            int
	text              string
}

func ask(client *http.Client, url, body string, header ...string) (answer, error) {
	head, text, err := exchange(client, http.MethodPost, url, body, header...)
	if err != nil {
		return answer{}, err
	}
	var reply struct {
		Choices []struct{ Message struct{ Content string } }
		Usage   struct {
			Prompt  int `json:"prompt_tokens"`
			Details struct {
				Cached int `json:"cached_tokens"`
			} `json:"prompt_tokens_details"`
		}
	}
	if err := json.Unmarshal(text, &reply); err != nil {
		return answer{}, err
	}
	a := answer{
		replica: head.Get("X-Inferrail-Replica"), cached: reply.Usage.Details.Cached, prompt: reply.Usage.Prompt,
		text: reply.Choices[0].Message.Content,
	}
	a.rank, _ = strconv.Atoi(head.Get("X-Inferrail-Rank"))
	if a.predicted, err = strconv.Atoi(head.Get("X-Inferrail-Cached-Tokens")); err != nil {
		a.predicted = -1
	}
	return a, nil
}

func (g *gateway) send(r request, header ...string) answer {
	g.t.Helper()
	a, err := ask(g.client, g.url+completionPath, r.body(), header...)
	must(g.t, err)
	return a
}

func (g *gateway) read(into any, method, path, body string) {
	g.t.Helper()
	_, text, err := exchange(g.client, method, g.admin+path, body)
	must(g.t, err)
	must(g.t, json.Unmarshal(text, into))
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
	g.t.Helper()
	var index struct{ Replicas []target }
	g.read(&index, http.MethodGet, "/admin/index", "")
	return index.Replicas
}

// await returns the i-th target once it is as wanted.
func (g *gateway) await(i int, what string, wanted func(target) bool) (found target) {
	g.t.Helper()
	eventually(g.t, func() error {
		index := g.index()
		if i >= len(index) || !wanted(index[i]) {
			return fmt.Errorf("waited for target %d %s: %+v", i, what, index)
		}
		found = index[i]
		return nil
	})
	return found
}

func isExact(t target) bool { return t.Mode == "exact" }

func isLearning(t target) bool { return strings.Contains(t.Reason, "has not turned over") }

func isUnconfirmed(t target) bool { return strings.Contains(t.Reason, "do not turn up") }

// patientScrapes keeps a busy machine from making every report of load too old to be used.
func patientScrapes(c *config.Config) { c.Load.MaxAge, c.Load.ScrapeTimeout = patience, patience }

func (g *gateway) awaitExact() {
	g.t.Helper()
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
	g.t.Helper()
	g.read(&e, http.MethodPost, "/admin/explain"+completionPath, r.body())
	slices.SortFunc(e.Replicas, func(a, b view) int { return cmp.Or(cmp.Compare(a.Replica, b.Replica), a.Rank-b.Rank) })
	return e
}

// believes waits until the i-th target is thought to hold just so much of a prompt.
func (g *gateway) believes(i int, r request, want match) {
	g.t.Helper()
	eventually(g.t, func() error {
		if got := g.explain(r).Replicas[i].match; got != want {
			return fmt.Errorf("target %d is thought to hold %+v, want %+v", i, got, want)
		}
		return nil
	})
}

// eventually polls for a state that another goroutine brings about and that nothing announces.
func eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			must(t, err)
			return
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func unless(holds bool, complaint string) error {
	if holds {
		return nil
	}
	return errors.New(complaint)
}
