package router_test

import (
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

func (b *bed) expect(req *router.Request, winner int, steer policy.Steer, term router.Term) router.Explanation {
	b.t.Helper()
	e := b.Explain(b.now, req)
	if e.Winner != b.replicas[winner] || e.Steer != steer || e.DecidedBy != term {
		b.t.Fatalf("%s won, steered by %q and decided by %q; want r%d, %q, %q", e.Winner.ID, e.Steer, e.DecidedBy, winner, steer, term)
	}
	return e
}

func TestCostModelWeighsTheQueueAgainstTheMiss(t *testing.T) {
	b := newBed(t, policy.CostModel, 2, nil)
	b.finish(b.on(0, b.request(1, 4000, 0)))
	probe := b.request(1, 4000, 100)
	b.expect(probe, 0, "", router.ByPrefill)

	long := b.on(0, b.request(0, 0, 10_000))
	b.expect(probe, 1, "", router.ByQueue)
	other := b.on(1, b.request(0, 0, 8000))
	b.expect(probe, 0, "", router.ByPrefill)

	b.FirstToken(b.now, other)
	b.expect(probe, 1, "", router.ByQueue)
	b.now += time.Second // the queue drains with no word from the engine
	b.expect(probe, 0, "", router.ByPrefill)
	b.finish(long)
}

func TestCostModelAvoidsKVPressure(t *testing.T) {
	b := newBed(t, policy.CostModel, 2, nil)
	b.finish(b.on(0, b.request(1, 4000, 0)))
	b.Reported(b.now, b.replicas[0].Targets[0], fleet.Load{KVUsage: 0.93})
	b.expect(b.request(1, 4000, 256), 0, "", router.ByPrefill)
	if e := b.expect(b.request(1, 4000, 257), 1, "", ""); e.Targets[0].Guard != policy.KVPressure || e.KVWaived {
		t.Errorf("%+v", e)
	}
	b.now += 100 * time.Millisecond
	b.Reported(b.now, b.replicas[1].Targets[0], fleet.Load{KVUsage: 0.99})
	if e := b.expect(b.request(1, 4000, 257), 0, "", router.ByPrefill); !e.KVWaived {
		t.Error("with every replica under pressure the guard should be waived")
	}
	b.now += 200 * time.Millisecond // only the second report is still fresh
	if e := b.expect(b.request(1, 4000, 257), 0, "", ""); e.KVWaived {
		t.Error("a stale report was believed")
	}
}

func TestASessionStaysUntilAGuardMovesIt(t *testing.T) {
	b := newBed(t, policy.CostModel, 2, func(c *config.Config, _ *fleet.Spec) {
		c.Routing.SessionAffinity, c.Routing.Epsilon = true, 0.25
	})
	turn := func() *router.Request {
		req := b.request(0, 0, 100)
		req.Session = 7
		return req
	}
	first := b.on(0, turn())
	b.expect(turn(), 0, policy.Session, "")
	second := b.lease(turn())
	if e := b.expect(turn(), 1, "", ""); e.Targets[0].Guard != policy.BoundedLoad {
		t.Errorf("%+v", e.Targets[0])
	}
	for _, lease := range []*router.Lease{first, second, b.lease(turn())} {
		b.finish(lease)
	}
	b.expect(turn(), 1, policy.Session, "")
}

func TestAHotPrefixGainsOwnersButNotItsConversations(t *testing.T) {
	for _, utilization := range []float64{0.5, 0} {
		b := newBed(t, policy.CostModel, 2, func(c *config.Config, _ *fleet.Spec) { c.Routing.HotPrefix.Utilization = utilization })
		var last *router.Request
		for range 400 { // 45 ms of prefill every 50 ms
			b.now += 50 * time.Millisecond
			last = b.request(1, 8000, 320)
			b.finish(b.on(0, last))
		}
		b.on(0, b.request(0, 0, 2500))
		if utilization == 0 {
			b.expect(b.request(1, 8000, 320), 0, "", router.ByPrefill)
			continue
		}
		e := b.expect(b.request(1, 8000, 320), 1, policy.HotPrefix, router.ByQueue)
		last.Tried = nil
		if again := b.Explain(b.now, last); again.Targets[1].Estimate != e.Targets[1].Estimate {
			t.Errorf("the new owner was credited with one conversation's history: %+v", again.Targets[1].Estimate)
		}
		b.now += time.Hour
		b.on(0, b.request(0, 0, 2500))
		b.expect(b.request(1, 8000, 320), 0, "", router.ByPrefill)
	}
}
