package cluster

import (
	"context"
	"errors"
	goflag "flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/tenant"
)

// TestMain fixes the property tests' seed. Pass -rapid.seed=0 for a random one.
func TestMain(m *testing.M) {
	if err := errors.Join(goflag.Set("rapid.seed", "1"), goflag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

// memory models the store for tests in virtual time. tests/cluster has the real one.
type memory struct {
	mu      sync.Mutex // guards the rest
	epoch   int
	skew    time.Duration // of its clock
	streams [streams][]entry
}

// empty is a restart, on a machine whose clock is behind.
func (m *memory) empty() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.epoch, m.skew, m.streams = m.epoch+1, m.skew-time.Hour, [streams][]entry{}
}

func (m *memory) bytes(s stream) (n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range m.streams[s] {
		n += e.size()
	}
	return n
}

func (m *memory) transact(req *request) *reply {
	m.mu.Lock()
	defer m.mu.Unlock()
	rep := &reply{epoch: fmt.Sprint(m.epoch), now: time.Now().Add(m.skew)}
	for s, r := range req.streams {
		list := m.streams[s]
		if r.add != nil {
			id := entryID{ms: uint64(rep.now.UnixMilli())}
			if n := len(list); n > 0 && !id.after(list[n-1].id) {
				id = entryID{list[n-1].id.ms, list[n-1].id.serial + 1}
			}
			if list, rep.added[s] = append(list, entry{id, r.add}), id; stream(s) == beats {
				list = list[max(len(list)-beatsKept, 0):]
			}
		}
		list = list[sort.Search(len(list), func(i int) bool { return !r.cut.after(list[i].id) }):]
		unread := list[sort.Search(len(list), func(i int) bool { return list[i].id.after(r.after) }):]
		m.streams[s], rep.entries[s] = list, slices.Clone(unread[:min(len(unread), r.count)])
	}
	return rep
}

// link is one gateway's way to the store.
type link struct {
	*memory
	cut atomic.Bool
}

func (l *link) exchange(_ context.Context, req *request) (*reply, error) {
	if l.cut.Load() {
		return nil, errors.New("the link is cut")
	}
	return l.transact(req), nil
}

func (l *link) close() {}

const (
	perSecond, burst = 100, 200 // the tenant's requests
	blockTokens      = 16
)

// member is a gateway without its ports, before two replicas.
type member struct {
	*Cluster
	t    testing.TB
	link *link
	pool *router.Pool
	log  strings.Builder // written by Run
	stop func()

	mu      sync.Mutex // guards learned
	learned map[kv.Hash]ownership
}

func newMember(t testing.TB, store *memory) *member {
	cfg, current := config.Default(), new(atomic.Pointer[config.Config])
	cfg.Index.DefaultCapacityBlocks = 1 << 18
	cfg.Tenants = []config.Tenant{{Name: "search", RequestsPerMinute: 60 * perSecond, BurstRequests: burst}}
	current.Store(cfg)
	m := &member{t: t, link: &link{memory: store}, learned: map[kv.Hash]ownership{}}
	var err error
	if m.pool, err = router.NewPool(policy.RoundRobin, policy.Settings{}); err != nil {
		t.Fatal(err)
	}
	d := dispatch.New(cfg.RouterConfig())
	replicas := []*fleet.Replica{d.AddReplica(fleet.Spec{ID: "a"}), d.AddReplica(fleet.Spec{ID: "b"})}
	d.SetMembers(m.pool, replicas)
	for _, r := range replicas {
		d.Probed(r, fleet.Passed)
	}
	m.Cluster = New(Parts{
		Config: current, Dispatcher: d, Tenants: tenant.NewDirectory(current), Log: slog.New(slog.NewTextHandler(&m.log, nil)),
		Learn: func(response kv.Hash, replica, tenant string) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.learned[response] = ownership{response, replica, tenant}
		},
	})
	m.store = m.link
	return m
}

// start returns a member that is warm.
func start(t testing.TB, store *memory) *member {
	m, warm, stopped := newMember(t, store), make(chan struct{}), make(chan struct{})
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer close(stopped)
		m.Run(ctx, func() { close(warm) })
	}()
	m.stop = func() {
		cancel()
		<-stopped
	}
	t.Cleanup(m.stop)
	<-warm
	return m
}

// inCluster runs a test in virtual time, with three members that hear one another and whose exchanges are out of step.
func inCluster(t *testing.T, test func(t *testing.T, store *memory, all []*member)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store, all := new(memory), []*member{}
		for range 3 {
			all = append(all, start(t, store))
			time.Sleep(tick / 3)
		}
		pass(time.Second)
		test(t, store, all)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// hashes returns a chain, of which a shorter one with the same seed is the start.
func hashes(seed, n int) []uint64 {
	random, list := rand.New(rand.NewPCG(uint64(seed), 0)), make([]uint64, n)
	for i := range list {
		list[i] = random.Uint64()
	}
	return list
}

func (m *member) request(blocks []uint64) *router.Request {
	prompt := &kv.Prompt{Exact: true, Tokens: len(blocks)*blockTokens + 1, BlockTokens: blockTokens, Blocks: make([]kv.Hash, len(blocks))}
	for i, h := range blocks {
		prompt.Blocks[i].Lo = h
	}
	return &router.Request{Pool: m.pool, Prompt: prompt, Stream: true}
}

// send books a prompt, and returns what ends it.
func (m *member) send(blocks []uint64) (end func()) {
	lease, err := m.Dispatcher.Acquire(context.Background(), m.request(blocks))
	if err != nil {
		m.t.Fatal(err)
	}
	return func() { m.Dispatcher.Done(lease, router.Succeeded, fleet.Usage{}) }
}

// view returns the most blocks of a prompt that the member believes any replica to hold, and all requests in flight.
func (m *member) view(blocks []uint64) (held, inFlight int) {
	for _, t := range m.Dispatcher.Explain(m.request(blocks)).Targets {
		held, inFlight = max(held, t.Match[kv.GPU]/blockTokens), inFlight+t.InFlight
	}
	return held, inFlight
}

// admit makes up to n requests as the tenant, and returns how many were allowed.
func (m *member) admit(n int) (allowed int) {
	for ; allowed < n; allowed++ {
		claim, refusal := m.Tenants.Roll().Named("search").Admit(time.Now())
		if refusal != nil {
			break
		}
		claim.Settle(time.Now(), tenant.Used{})
	}
	return allowed
}

// count reads a counter by its name without the prefix, and its label's value.
func (m *member) count(name, label string) int {
	registry := prometheus.NewRegistry()
	err := m.Register(registry)
	families, gatherErr := registry.Gather()
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "inferrail_cluster_"+name && series.GetLabel()[0].GetValue() == label {
				return int(series.GetCounter().GetValue())
			}
		}
	}
	m.t.Fatalf("no %s of %s (%v, %v)", name, label, err, gatherErr)
	return 0
}
