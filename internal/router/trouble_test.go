package router_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// attempts sends one request as the gateway would, to engines that end each attempt as told. It returns the replicas
// that were tried, and whether one answered.
func (b *bed) attempts(outcome func(*fleet.Replica) router.Outcome) (tried []*fleet.Replica, served bool) {
	req := b.request(0, 0, 9)
	for range 3 {
		lease, _, err := b.Route(b.now, req)
		if err != nil {
			break
		}
		req.Tried, req.Charged = append(req.Tried, lease.Replica), true
		if o := outcome(lease.Replica); o != router.Succeeded {
			req.Elsewhere = o == router.Busy
			b.Done(b.now, lease, o)
			continue
		}
		b.finish(lease)
		return req.Tried, true
	}
	return req.Tried, false
}

func TestRetriesOnAnOverloadedPoolStayWithinTheBudget(t *testing.T) {
	b := newBed(t, policy.FleetCost, 4, nil)
	sent := 0
	for i := range 1000 {
		b.now += 10 * time.Millisecond
		tried, _ := b.attempts(func(*fleet.Replica) router.Outcome {
			if i%2 == 0 {
				return router.Succeeded
			}
			return router.Busy
		})
		sent += len(tried)
	}
	if sent < 1050 || sent > 1120 || slices.ContainsFunc(b.replicas, func(r *fleet.Replica) bool { return !r.InRotation(b.now) }) {
		t.Errorf("%d attempts for 1000 requests", sent)
	}
}

func TestReplicasThatFailFastCostNoRequestAndAttractFew(t *testing.T) {
	for _, fault := range []router.Outcome{router.Busy, router.Failed} {
		b := newBed(t, policy.FleetCost, 3, nil)
		good, wasted := b.replicas[2], 0
		for range 20 { // the good one looks the busiest
			b.FirstToken(b.now, b.on(2, b.request(0, 0, 9)))
		}
		for range 1000 {
			b.now += 10 * time.Millisecond
			tried, served := b.attempts(func(r *fleet.Replica) router.Outcome {
				if r == good {
					return router.Succeeded
				}
				return fault
			})
			if wasted += len(tried) - 1; !served {
				t.Fatalf("outcome %d: a request failed beside a good replica", fault)
			}
		}
		if wasted > 120 {
			t.Errorf("outcome %d: %d attempts went to failing replicas", fault, wasted)
		}
	}
}

func TestAReplicaThatRefusesEverythingGetsNoMoreThanItsTurn(t *testing.T) {
	b := newBed(t, policy.FleetCost, 4, nil)
	refused := 0
	for range 400 {
		if lease := b.lease(b.request(0, 0, 900)); lease.Replica == b.replicas[0] {
			refused++
			b.Done(b.now, lease, router.Refused)
		} else {
			b.FirstToken(b.now, lease)
		}
	}
	if refused < 90 || refused > 108 {
		t.Errorf("it got %d of 400 requests", refused)
	}
}

func TestAReadmittedReplicaIsTriedWithOneRequest(t *testing.T) {
	b := newBed(t, policy.LeastRequest, 2, nil)
	for range 3 {
		b.Done(b.now, b.on(0, b.request(0, 0, 9)), router.Failed)
	}
	for range 5 {
		b.on(1, b.request(0, 0, 9))
	}
	b.now += 5 * time.Second
	trial := b.lease(b.request(0, 0, 9))
	if trial.Replica != b.replicas[0] || b.lease(b.request(0, 0, 9)).Replica != b.replicas[1] {
		t.Fatal("want one request on the readmitted replica, and the next elsewhere")
	}
	if b.FirstToken(b.now, trial); b.lease(b.request(0, 0, 9)).Replica != b.replicas[0] {
		t.Error("output did not end the trial")
	}
}

// silence lets seconds pass with replica 0 silent, and returns when it is first passed over and first abandoned, or 0.
func (b *bed) silence(signs fleet.Signs, peerProduces bool) (suspect, abandoned time.Duration) {
	for b.now < 30*time.Minute && abandoned == 0 {
		b.now += time.Second
		for _, peer := range b.replicas[1:] {
			b.Watch(b.now, peer, fleet.Signs{Progressed: peerProduces})
		}
		v := b.Watch(b.now, b.replicas[0], signs)
		if v.Silence >= fleet.Suspect && suspect == 0 {
			suspect = b.now
		}
		if v.Abandon {
			abandoned = b.now
		}
	}
	return suspect, abandoned
}

func TestHowLongSilenceIsBorne(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		replicas, requests, tokens, maxOutput int
		whole, idlePeer                       bool
		signs                                 fleet.Signs
		suspect, abandoned                    time.Duration
	}{
		"two streams":                    {replicas: 2, requests: 2, suspect: 16 * s, abandoned: 31 * s},
		"one stream":                     {replicas: 2, requests: 1, suspect: 16 * s, abandoned: 121 * s},
		"no peer is seen to work":        {replicas: 2, requests: 2, idlePeer: true, suspect: 16 * s, abandoned: 121 * s},
		"nowhere to go":                  {replicas: 1, requests: 2, suspect: 16 * s},
		"long prompts":                   {replicas: 2, requests: 2, tokens: 100_000, suspect: 122 * s, abandoned: 137 * s},
		"others' tokens flow":            {replicas: 2, requests: 2, signs: fleet.Signs{Progressed: true}},
		"one whole answer":               {replicas: 2, requests: 1, whole: true},
		"whole answers of any length":    {replicas: 2, requests: 2, whole: true, suspect: 121 * s},
		"whole answers of 100 tokens":    {replicas: 2, requests: 2, whole: true, maxOutput: 100, suspect: 41 * s, abandoned: 56 * s},
		"whole answers, frozen counters": {replicas: 2, requests: 2, whole: true, signs: fleet.Signs{Counts: true}, suspect: 16 * s, abandoned: 31 * s},
	} {
		b := newBed(t, policy.LeastRequest, c.replicas, nil)
		for range c.requests {
			req := b.request(0, 0, max(c.tokens, 9))
			req.Stream, req.MaxOutput = !c.whole, c.maxOutput
			b.on(0, req)
		}
		if suspect, abandoned := b.silence(c.signs, !c.idlePeer); suspect != c.suspect || abandoned != c.abandoned {
			t.Errorf("%s: passed over at %v and abandoned at %v", name, suspect, abandoned)
		}
		if b.replicas[0].InRotation(b.now) != (c.abandoned == 0) {
			t.Errorf("%s: ejection does not follow abandonment", name)
		}
	}
}

func TestCountingTokensIsNoSignOfLife(t *testing.T) {
	b := newBed(t, policy.LeastRequest, 2, nil)
	b.on(0, b.request(0, 0, 9))
	b.now = 100 * time.Second
	count := b.request(0, 0, 1)
	count.Stream, count.Trivial = false, true
	b.finish(b.on(0, count))
	if _, abandoned := b.silence(fleet.Signs{}, true); abandoned != 121*time.Second {
		t.Errorf("abandoned at %v", abandoned)
	}
}

func TestAReplicaThatAnswersInSpiteOfItsProbesIsTheLastResort(t *testing.T) {
	b := newBed(t, policy.FleetCost, 2, nil)
	for i := range 3 {
		for _, replica := range b.replicas {
			b.Probed(b.now, replica, fleet.Failed)
		}
		if b.now += time.Second; i == 0 {
			b.finish(b.on(1, b.request(0, 0, 9)))
		}
	}
	lease := b.lease(b.request(0, 0, 9))
	if lease.Replica != b.replicas[1] || !b.Serving(b.now) {
		t.Fatalf("routed to %s", lease.Replica.ID)
	}
	b.Done(b.now, lease, router.Failed)
	if _, _, err := b.Route(b.now, b.request(0, 0, 9)); !errors.Is(err, router.ErrNoReplica) {
		t.Errorf("after it failed a request too: %v", err)
	}
}

func TestAChainFollowsItsOwnerThroughACordon(t *testing.T) {
	b := newBed(t, policy.FleetCost, 2, nil)
	chained := b.request(0, 0, 9)
	chained.Only = b.replicas[1]
	b.Cordon(0, chained.Only, true)
	if b.lease(chained).Replica != chained.Only || b.on(1, b.request(0, 0, 9)).Replica != b.replicas[0] {
		t.Fatal("a cordon should hold for all but the chain")
	}
	b.Probed(0, chained.Only, fleet.Closed)
	if _, _, err := b.Route(0, chained); !errors.Is(err, router.ErrOwnerDown) {
		t.Errorf("with its owner down: %v", err)
	}
}

func TestANewReplicaGetsItsShareGradually(t *testing.T) {
	b := newBed(t, policy.LeastRequest, 2, nil)
	for range 80 {
		b.lease(b.request(0, 0, 9))
	}
	newcomer := b.AddReplica(fleet.Spec{ID: "new"})
	b.SetMembers(b.pool, append(b.replicas, newcomer))
	b.Probed(b.now, newcomer, fleet.Passed)
	var got []int
	for range 3 {
		for range 20 {
			b.lease(b.request(0, 0, 9))
		}
		got = append(got, newcomer.InFlight())
		b.now += 15 * time.Second
	}
	if want := []int{12, 29, 47}; !slices.Equal(got, want) {
		t.Errorf("the newcomer had %v, want %v", got, want)
	}
}
