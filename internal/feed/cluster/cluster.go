// Package cluster lets gateways share their load, placements, stored responses and tenants' spending, through streams in
// Valkey or Redis. One goroutine makes one transaction a tick, which appends what is new here and reads what is new
// elsewhere; no request waits for it. It imports the services and the router core.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/tenant"
)

const (
	// tick is the pause between exchanges. News waits for one at its sender and one at its reader.
	tick = 25 * time.Millisecond
	// wholeEvery is how often a beat is sent even if nothing has changed, and with every bucket that is not full. It
	// must be well within the time for which the router believes in a peer's queue.
	wholeEvery = 100 * time.Millisecond
	retryEvery = 500 * time.Millisecond
	// maxCausesLogged bounds the lines of one spell alone.
	maxCausesLogged = 4
)

// Parts is what a gateway shares.
type Parts struct {
	Config     *atomic.Pointer[config.Config] // the one in effect
	Dispatcher *dispatch.Dispatcher
	Tenants    *tenant.Directory
	// Learn is told of a response that was made through another gateway.
	Learn func(response kv.Hash, replica, tenant string)
	Log   *slog.Logger
}

// Cluster is one gateway's membership. Its methods are safe for concurrent use.
type Cluster struct {
	Parts
	settings *config.Cluster // the first
	self     string
	metrics  *metrics
	owned    ownershipLog
	status   atomic.Pointer[Status]

	// The rest belongs to Run.
	store      store
	epoch      string
	windows    [streams]window
	dictionary dictionary
	placed     placementQueue
	sent       beat
	wholeAt    time.Time
	peers      map[string]*peer
	share      float64

	joined                  bool
	started, since, retryAt time.Time // since is when joined last changed
	failure                 string    // the last, while alone
	causes                  map[string]bool
}

// New returns a member that has not joined. It opens nothing.
func New(parts Parts) *Cluster {
	host, _ := os.Hostname() // only for people to read
	settings := &parts.Config.Load().Cluster
	c := &Cluster{
		Parts: parts, settings: settings, self: fmt.Sprintf("%.63s-%s", host, strings.ToLower(rand.Text()[:10])),
		store: &redisStore{current: parts.Config, name: settings.Name}, peers: map[string]*peer{}, causes: map[string]bool{}, share: 1,
	}
	c.metrics = newMetrics(c)
	c.rewind()
	c.publish(time.Now())
	return c
}

// Share tells the other gateways of a response that was made through this one. It does not block.
func (c *Cluster) Share(response kv.Hash, replica, tenant string) {
	if max(len(replica), len(tenant)) > maxTextBytes || c.owned.add(ownership{response, replica, tenant}) {
		c.metrics.drop(ownerships, 1)
	}
}

// Run shares until ctx is done, and then says goodbye. It should start once the replicas are known, since placements on
// others are ignored. It calls warm once all that the store held has been taken in, or the store has failed.
func (c *Cluster) Run(ctx context.Context, warm func()) {
	warm = sync.OnceFunc(warm)
	defer c.store.close()
	c.Dispatcher.Join(c.self)
	c.started, c.since = time.Now(), time.Now()
	// An exchange that was broken off would lose the last spending, and is short anyway.
	exchanges := context.WithoutCancel(ctx)
	for ticks := time.Tick(tick); ctx.Err() == nil; {
		hurry := c.turn(exchanges, false)
		if !c.joined || !c.behind() {
			warm()
		}
		if !hurry {
			select {
			case <-ctx.Done():
			case <-ticks:
			}
		}
	}
	if c.joined {
		c.turn(exchanges, true)
	}
}

// turn makes one exchange if one is due, and reports whether there is more to send or read at once.
func (c *Cluster) turn(ctx context.Context, leaving bool) (hurry bool) {
	began := time.Now()
	b, changed := c.collect(began, leaving)
	if began.Before(c.retryAt) {
		return false
	}
	req, delivered := c.compose(began, b, changed)
	rep, err := c.store.exchange(ctx, req)
	now := time.Now()
	if err != nil {
		c.fail(now, err)
		c.review(now)
	} else {
		c.metrics.exchanges.Observe(now.Sub(began).Seconds())
		c.join(now)
		hurry = delivered()
		c.receive(now, rep)
		hurry = hurry || c.behind()
	}
	c.publish(now)
	return hurry
}

func (c *Cluster) behind() bool { return c.windows[placements].behind || c.windows[ownerships].behind }

// rewind has every stream read from its start.
func (c *Cluster) rewind() {
	c.windows = [streams]window{placements: newWindow(placementsBytes), ownerships: newWindow(ownershipsBytes)}
}

func (c *Cluster) join(now time.Time) {
	if c.joined {
		return
	}
	c.Log.Info("joined the cluster", "name", c.settings.Name, "store", c.settings.RedisURL, "as", c.self)
	c.joined, c.since, c.failure = true, now, ""
	clear(c.causes)
	for _, p := range c.peers {
		p.awaited = now // the others may need longer to come back
	}
}

func (c *Cluster) fail(now time.Time, err error) {
	if c.metrics.failures.Inc(); errors.Is(err, errForeignKey) {
		c.metrics.ignore(garbage, 1)
	}
	if c.joined {
		c.joined, c.since = false, now
	}
	c.failure, c.retryAt = err.Error(), now.Add(retryEvery)
	// Nothing lasting is sent until a read has shown what the store still holds.
	c.windows[placements].behind, c.windows[placements].count = true, minReadCount
	c.windows[ownerships].behind, c.windows[ownerships].count = true, minReadCount

	cause, _, _ := strings.Cut(c.failure, ":")
	if !c.causes[cause] && len(c.causes) < maxCausesLogged {
		c.causes[cause] = true
		c.Log.Warn("going on alone until the store can be used", "store", c.settings.RedisURL, "cause", c.failure,
			"share_of_limits", fmt.Sprintf("1/%d", 1+len(c.peers)))
	}
}
