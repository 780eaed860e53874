package router_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// splitBed has a replica for each letter: p for prefill, d for decode and b for both.
func splitBed(t failer, roles string) *bed {
	return newBed(t, policy.FleetCost, 0, nil).cast(roles, fleet.Spec{})
}

func (b *bed) cast(roles string, spec fleet.Spec) *bed {
	for _, initial := range roles {
		spec.ID, spec.Role = fmt.Sprint("r", len(b.replicas)), map[rune]fleet.Role{'p': fleet.Prefill, 'd': fleet.Decode}[initial]
		b.replicas = append(b.replicas, b.AddReplica(spec))
		b.Probed(0, b.replicas[len(b.replicas)-1], fleet.Passed)
	}
	b.SetMembers(b.pool, b.replicas)
	return b
}

func (b *bed) splittable(split router.Split, family uint64, shared, unique int) *router.Request {
	req := b.request(family, shared, unique)
	req.Split = split
	return req
}

// legs names a lease's replicas, that of the prefill first.
func legs(l *router.Lease) string {
	if l.Prefill == nil {
		return l.Replica.ID
	}
	return l.Prefill.Replica.ID + ">" + l.Replica.ID
}

func TestWhoComputesAndWhoAnswers(t *testing.T) {
	const never, may, must = router.SplitNever, router.SplitIfWorthIt, router.SplitAlways
	cordon := func(i int) func(*bed, *router.Request) {
		return func(b *bed, _ *router.Request) { b.Cordon(0, b.replicas[i], true) }
	}
	tried := func(i int, elsewhere bool) func(*bed, *router.Request) {
		return func(b *bed, req *router.Request) { req.Tried, req.Elsewhere = b.replicas[i:i+1], elsewhere }
	}
	for name, c := range map[string]struct {
		roles  string
		split  router.Split
		tokens int
		adjust func(*bed, *router.Request)
		want   string
		err    error
	}{
		"a long prompt":                     {"pd", may, 256, nil, "r0>r1", nil},
		"a short prompt":                    {"pd", may, 255, nil, "r1", nil},
		"a short prompt that must be split": {"pd", must, 10, nil, "r0>r1", nil},
		"no exchange":                       {"pd", never, 4000, nil, "r1", nil},
		"no exchange, beside a whole one":   {"pdb", never, 4000, nil, "r2", nil},
		"trivial":                           {"pd", must, 4000, func(_ *bed, req *router.Request) { req.Trivial = true }, "r1", nil},
		"one owner":                         {"pdd", may, 4000, func(b *bed, req *router.Request) { req.Only = b.replicas[2] }, "r2", nil},
		"no roles":                          {"b", must, 4000, nil, "r0", nil},
		"prefill alone":                     {"pp", may, 4000, nil, "", router.ErrNoDecode},
		"decode alone":                      {"d", may, 4000, nil, "r0", nil},
		"decode alone, which cannot answer": {"d", must, 10, nil, "", router.ErrNoPrefill},
		"prefill is out":                    {"pd", may, 4000, cordon(0), "r1", nil},
		"prefill is out, and is needed":     {"pd", must, 4000, cordon(0), "", router.ErrNoPrefill},
		"prefill is out, but not the whole": {"pdb", must, 4000, cordon(0), "r2", nil},
		"decode is out":                     {"pd", may, 4000, cordon(1), "", router.ErrNoDecode},
		"decode is out, but not the whole":  {"pdb", must, 4000, cordon(1), "r2", nil},
		"another prefill":                   {"ppd", must, 4000, tried(0, true), "r1>r2", nil},
		"another decode":                    {"pdd", must, 4000, tried(1, true), "r0>r2", nil},
		"no other prefill":                  {"pd", may, 4000, tried(0, false), "r1", nil},
		"the same prefill again":            {"pd", must, 4000, tried(0, false), "r0>r1", nil},
		"never the same prefill":            {"pd", must, 4000, tried(0, true), "", router.ErrNoPrefill},
	} {
		b := splitBed(t, c.roles)
		req, got := b.splittable(c.split, 0, 0, c.tokens), ""
		if c.adjust != nil {
			c.adjust(b, req)
		}
		lease, _, err := b.Route(0, req)
		if lease != nil {
			got = legs(lease)
		}
		if got != c.want || !errors.Is(err, c.err) || err != nil && !errors.Is(err, router.ErrNoReplica) {
			t.Errorf("%s: got %q and %v, want %q and %v", name, got, err, c.want, c.err)
		}
	}
}

func TestPrefillFollowsTheCacheAndDecodeTheLoad(t *testing.T) {
	b := splitBed(t, "ppdd")
	first := b.lease(b.splittable(router.SplitAlways, 1, 4000, 100))
	b.finish(first.Prefill)
	for range 19 {
		l := b.lease(b.splittable(router.SplitAlways, 1, 4000, 100))
		if b.finish(l.Prefill); l.Prefill.Replica != first.Prefill.Replica || l.Prefill.CachedTokens != 4000 {
			t.Fatalf("%s with %d cached, after %s", legs(l), l.Prefill.CachedTokens, legs(first))
		}
	}
	if n := first.Replica.InFlight(); n < 9 || n > 11 {
		t.Errorf("one of two decode replicas has %d of 20 requests", n)
	}
}

func TestDecodeGoesWhereThereIsRoom(t *testing.T) {
	b := splitBed(t, "pdd")
	b.Reported(0, b.replicas[1].Targets[0], fleet.Load{KVUsage: 0.94, CapacityTokens: 100_000})
	b.Reported(0, b.replicas[2].Targets[0], fleet.Load{Running: 50, KVUsage: 0.5, CapacityTokens: 100_000})
	if got := legs(b.lease(b.splittable(router.SplitAlways, 0, 0, 4000))); got != "r0>r2" {
		t.Errorf("a long prompt went to %s", got)
	}
	if got := legs(b.lease(b.splittable(router.SplitAlways, 0, 0, 100))); got != "r0>r1" {
		t.Errorf("a short prompt went to %s", got)
	}
}

func TestAShortTurnStaysOnTheDecodeReplicaThatHasItsHistory(t *testing.T) {
	b := splitBed(t, "pddd")
	first := b.lease(b.splittable(router.SplitIfWorthIt, 1, 4000, 0))
	b.finish(first)
	if next := b.lease(b.splittable(router.SplitIfWorthIt, 1, 4000, 200)); legs(next) != first.Replica.ID || next.CachedTokens != 4000 {
		t.Errorf("%s with %d cached, after %s", legs(next), next.CachedTokens, legs(first))
	}
}

func TestOnlyThePrefillLegTeachesSpeed(t *testing.T) {
	b := splitBed(t, "pd")
	for i := range 40 {
		req := b.splittable(router.SplitAlways, 0, 0, 500+100*i)
		req.Stream = i%2 == 0
		price := b.Explain(b.now, req).Targets[0].Prefill
		l := b.lease(req)
		b.now += 3 * price
		b.Done(b.now, l.Prefill, router.Succeeded)
		b.now += price
		b.finish(l)
	}
	views := b.Explain(b.now, b.request(0, 0, 1)).Targets
	if views[0].Pace < 2.9 || views[0].Pace > 3.1 || views[1].Pace != 0 {
		t.Errorf("paces %v and %v", views[0].Pace, views[1].Pace)
	}
}

func TestADecodeLegOwesNothingUntilItsPrefillEnds(t *testing.T) {
	b, stall := splitBed(t, "pdd"), config.Default().RouterConfig().Health.StallTimeout
	l := b.lease(b.splittable(router.SplitAlways, 0, 0, 300))
	silence := func(l *router.Lease) fleet.Silence { return b.Watch(b.now, l.Replica, fleet.Signs{}).Silence }
	if b.now += 2 * stall; silence(l) != fleet.Excused || silence(l.Prefill) != fleet.Hung {
		t.Fatalf("during the prefill: %v and %v", silence(l), silence(l.Prefill))
	}
	b.Done(b.now, l.Prefill, router.Succeeded)
	if b.now += time.Second; silence(l) != fleet.Excused {
		t.Errorf("just after the prefill: %v", silence(l))
	}
	if b.now += 2 * stall; silence(l) != fleet.Hung {
		t.Errorf("long after the prefill: %v", silence(l))
	}
}

func TestAHungReplicaIsGivenUpOnlyForOneThatCanDoItsPart(t *testing.T) {
	for split, want := range map[router.Split]bool{router.SplitAlways: false, router.SplitIfWorthIt: true} {
		b := splitBed(t, "pd")
		l := b.lease(b.splittable(split, 0, 0, 300))
		if v := b.Watch(time.Hour, l.Prefill.Replica, fleet.Signs{}); v.Abandon != want {
			t.Errorf("split %d: %+v", split, v)
		}
	}
}

func TestEndingALeaseEndsItsPrefillLeg(t *testing.T) {
	for outcome, want := range map[router.Outcome]int{router.Cancelled: 0, router.Failed: 0, router.Succeeded: 4000} {
		b := splitBed(t, "pd")
		l := b.lease(b.splittable(router.SplitAlways, 1, 4000, 0))
		b.Done(0, l, outcome)
		b.Done(0, l.Prefill, router.Unreachable) // too late to count
		prefill, cached := l.Prefill.Replica, b.cached(b.request(1, 4000, 1))
		if prefill.InFlight() != 0 || !prefill.Up() || prefill.Failing() || cached[0] != want || cached[1] != want {
			t.Errorf("%v: %d in flight, %v cached", outcome, prefill.InFlight(), cached)
		}
	}
}

func TestOnlyThePrefillLegIsAudited(t *testing.T) {
	b, miss := splitBed(t, "pd"), fleet.Usage{PromptTokens: 4001, HasCached: true}
	for round := range 2 {
		for family := range uint64(4) {
			b.now += time.Second
			l := b.lease(b.splittable(router.SplitAlways, family, 4000, 1))
			b.Router.Done(b.now, l.Prefill, router.Succeeded, miss)
			if b.Router.Done(b.now, l, router.Succeeded, miss); round == 0 && l.CachedTokens != 0 {
				t.Fatalf("%d tokens of a new prompt are cached", l.CachedTokens)
			}
		}
	}
	if prefill, decode := b.replicas[0].Targets[0].Resets(), b.replicas[1].Targets[0].Resets(); prefill != 1 || decode != 0 {
		t.Errorf("%d and %d resets", prefill, decode)
	}
}

func TestASplitRequestWaitsForItsPrefillAndHoldsNoDecodeMeanwhile(t *testing.T) {
	b := splitBed(t, "pd")
	b.teach(0)
	first := b.lease(b.splittable(router.SplitAlways, 0, 0, 8000))
	_, ticket, _ := b.Route(b.now, b.splittable(router.SplitAlways, 0, 0, 8000))
	if ticket == nil || first.Replica.InFlight() != 1 {
		t.Fatalf("ticket %v, and %d on the decode replica", ticket, first.Replica.InFlight())
	}
	if b.Done(b.now, first.Prefill, router.Succeeded); ticket.Lease == nil || legs(ticket.Lease) != "r0>r1" {
		t.Fatalf("after the first prefill: %+v", ticket)
	}
	if b.Cancel(b.now, ticket); b.replicas[0].InFlight() != 0 || b.replicas[1].InFlight() != 1 {
		t.Errorf("%d and %d in flight", b.replicas[0].InFlight(), b.replicas[1].InFlight())
	}
}
