// Package roster keeps the fleet's membership: the replicas of the config, and those of DNS and Kubernetes groups. It
// starts the feeds of each, and sees out the ones that leave. It imports the other feeds, the gateway's upstream, the
// services and the router core.
package roster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/kube"
	"github.com/inferrail/inferrail/internal/feed/kvevents"
	"github.com/inferrail/inferrail/internal/feed/monitor"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// Member is one replica, with the means to reach it.
type Member struct {
	*monitor.Monitor
	Config config.Replica // as it was added; its models and limits may have changed since
	Events *kvevents.Feed

	leaving atomic.Bool
	seen    atomic.Bool // it has had its first look
	stop    context.CancelFunc
}

// Leaving reports whether the member is gone from its group or the config, and only finishes its requests.
func (m *Member) Leaving() bool { return m.leaving.Load() }

// setLeaving takes the member out of its pools or puts it back, and reports whether that is a change.
func (m *Member) setLeaving(leaving bool) (changed bool) {
	if m.leaving.Swap(leaving) == leaving {
		return false
	}
	m.Entry.Away(leaving)
	return true
}

// Roster is safe for concurrent use.
type Roster struct {
	current    *atomic.Pointer[config.Config]
	config     *config.Config // the first, for what cannot change
	catalog    *catalog.Catalog
	dispatcher *dispatch.Dispatcher
	log        *slog.Logger

	byReplica sync.Map // of *fleet.Replica to *Member
	size      atomic.Int64
	running   sync.WaitGroup
	listeners kvevents.Listeners
	changes   chan change
	ended     chan struct{}
	static    []*Member // those of the config, and those that have left it; owned by Run
	groups    []*group

	mu      sync.Mutex // guards members
	members []*Member  // in the order they joined
}

// New returns a roster of the configured replicas. It opens nothing.
func New(current *atomic.Pointer[config.Config], c *catalog.Catalog, d *dispatch.Dispatcher, log *slog.Logger) (*Roster, error) {
	cfg := current.Load()
	r := &Roster{current: current, config: cfg, catalog: c, dispatcher: d, log: log, changes: make(chan change), ended: make(chan struct{})}
	for _, replica := range cfg.Replicas {
		m, err := r.add(replica)
		if err != nil {
			return nil, err
		}
		r.static = append(r.static, m)
	}
	for _, g := range cfg.Discovery.DNS {
		r.addGroup(g.Name, lookUp(g))
	}
	for _, g := range cfg.Discovery.Kubernetes {
		service, err := kube.Open(g, log)
		if err != nil {
			return nil, fmt.Errorf("the Kubernetes group %s: %w", g.Name, err)
		}
		r.addGroup(g.Name, watch(service))
	}
	return r, nil
}

// Member returns a replica's member, or nil if it has left. One that holds a lease has not.
func (r *Roster) Member(replica *fleet.Replica) *Member {
	found, _ := r.byReplica.Load(replica)
	m, _ := found.(*Member)
	return m
}

// Members returns them all, in the order they joined.
func (r *Roster) Members() []*Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.members)
}

// Run watches the members and follows the groups until ctx is done. It calls settled once every group has been
// looked up and every engine has had a first look.
func (r *Roster) Run(ctx context.Context, settled func()) {
	defer r.running.Wait()
	var unseen sync.WaitGroup
	for _, m := range r.Members() {
		r.start(ctx, m, &unseen)
	}
	for _, g := range r.groups {
		unseen.Add(1)
		r.running.Go(func() { g.follow(ctx, &unseen) })
	}
	r.running.Go(func() {
		unseen.Wait()
		settled()
	})
	defer close(r.ended)
	for reaping := time.Tick(reapEvery); ; {
		select {
		case <-ctx.Done():
			return
		case c := <-r.changes:
			r.apply(ctx, c)
		case <-reaping:
			r.reap()
		}
	}
}

func specOf(c config.Replica) fleet.Spec {
	return fleet.Spec{
		ID: c.ID, Role: config.RoleOf(c.Role), Ranks: c.DataParallelSize,
		MaxConcurrency: c.MaxConcurrency, MaxPending: c.MaxPending, KVCapacityBlocks: c.KVCapacityBlocks,
	}
}

func (r *Roster) add(c config.Replica) (*Member, error) {
	u := r.config.Upstream
	// Keys and certificates are read from the config in effect, so that they can change under a running member.
	key := func() string { return r.current.Load().EngineKey(&c) }
	secure := func() *tls.Config { return r.current.Load().Upstream.TLS() }
	traffic, err := upstream.New(upstream.Options{
		URL: c.URL, Address: c.Address, Key: key, TLS: secure,
		HTTP2: u.HTTP2, ConnectTimeout: u.ConnectTimeout, IdleTimeout: u.IdleTimeout, MaxIdle: u.MaxIdleConnections,
	})
	if err != nil {
		return nil, fmt.Errorf("replica %s: %w", c.ID, err)
	}
	prober := &probe.Client{URL: c.URL, Key: key, HTTP: probe.NewHTTPClient(probe.Options{
		H2C: u.HTTP2, ConnectTimeout: u.ConnectTimeout, IdleTimeout: u.IdleTimeout, TLS: secure, Address: c.Address,
	})}
	ask := func(ctx context.Context, path string, body []byte) ([]byte, error) {
		answer, err := prober.Post(ctx, path, body)
		if refusal, ok := errors.AsType[*probe.StatusError](err); ok {
			return nil, openai.Errorf(refusal.Status, "%v", refusal)
		}
		return answer, err
	}
	replica := r.dispatcher.AddReplica(specOf(c))
	m := &Member{Config: c, Monitor: monitor.New(monitor.Subject{
		Replica: replica, Probe: prober, Traffic: traffic, Entry: r.catalog.AddEngine(replica, c.Models, ask),
		Dispatcher: r.dispatcher, Log: r.log.With("replica", c.ID), Config: r.current, FleetSize: &r.size,
	})}
	m.Events = kvevents.New(m.Monitor, c, r.config.Index, &r.listeners)
	r.byReplica.Store(replica, m)
	r.size.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = append(r.members, m)
	return m, nil
}

// start runs a member's monitor, and after that one's first look its feed of events. It stays in unseen until theirs.
func (r *Roster) start(ctx context.Context, m *Member, unseen *sync.WaitGroup) {
	ctx, m.stop = context.WithCancel(ctx)
	unseen.Add(1)
	r.running.Go(func() {
		m.Run(ctx, func() {
			m.seen.Store(true)
			r.running.Go(func() { m.Events.Run(ctx, unseen.Done) })
		})
	})
}

// remove forgets a member that is leaving, and reports false if requests still run there.
func (r *Roster) remove(m *Member) bool {
	if !r.dispatcher.RemoveReplica(m.Replica) {
		return false
	}
	m.stop()
	m.Entry.Remove()
	r.byReplica.Delete(m.Replica)
	r.size.Add(-1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = slices.DeleteFunc(r.members, func(other *Member) bool { return other == m })
	return true
}
