package router_test

import (
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

func (b *bed) outside() (requests []int) {
	for _, t := range b.Explain(b.now, b.request(0, 0, 9)).Targets {
		requests = append(requests, t.Outside)
	}
	return requests
}

func TestLoadThatOthersSentIsAvoidedWhileItsReportIsFresh(t *testing.T) {
	b := newBed(t, policy.FleetCost, 3, nil)
	b.Reported(b.now, b.replicas[0].Targets[0], fleet.Load{Running: 30, Waiting: 10})
	b.Reported(b.now, b.replicas[1].Targets[0], fleet.Load{})
	if got := b.outside(); !slices.Equal(got, []int{40, 0, 10}) {
		t.Fatalf("outside load %v", got)
	}
	for range 15 {
		if b.lease(b.request(0, 0, 900)).Replica == b.replicas[0] {
			t.Fatal("a request joined the crowd")
		}
	}
	b.now += 250 * time.Millisecond
	b.Reported(b.now, b.replicas[1].Targets[0], fleet.Load{Running: 99, Took: 250 * time.Millisecond})
	if got := b.outside(); !slices.Equal(got, []int{0, 0, 0}) {
		t.Errorf("stale reports count for %v", got)
	}
}

func TestOurOwnRequestsInALateReportAreNotOutsideLoad(t *testing.T) {
	b := newBed(t, policy.LeastRequest, 1, nil)
	var leases []*router.Lease
	for range 8 {
		leases = append(leases, b.lease(b.request(0, 0, 9)))
	}
	b.now += time.Minute
	for _, lease := range leases {
		b.finish(lease)
	}
	for _, want := range []int{0, 0, 8} {
		b.Reported(b.now, b.replicas[0].Targets[0], fleet.Load{Running: 8})
		if got := b.outside()[0]; got != want {
			t.Errorf("at %v: %d", b.now, got)
		}
		b.now += time.Second
	}
}

func TestMissesShowThatACacheWasEmptied(t *testing.T) {
	const conversations, tokens = 8, 1600
	for name, c := range map[string]struct {
		byCounter bool
		served    []int // the cached tokens of the next turns, one conversation after the other
		want      int
	}{
		"three misses":                {served: []int{0, 0, 0}},
		"only a shared start is warm": {served: []int{0, 1200, 1200}},
		"two misses":                  {served: []int{0, 0}, want: tokens},
		"a hit in between":            {served: []int{0, 0, tokens, 0, 0}, want: tokens},
		"a block short":               {served: []int{1584, 1584, 1584}, want: tokens},
		"no usage, and no hits":       {byCounter: true, served: []int{0, 0, 0}},
		"no usage, and hits":          {byCounter: true, served: []int{tokens, tokens, tokens}, want: tokens},
	} {
		b := newBed(t, policy.FleetCost, 1, nil)
		load := fleet.Load{PrefixHits: 16}
		b.Reported(b.now, b.replicas[0].Targets[0], load)
		for i := range uint64(conversations) {
			b.finish(b.lease(b.request(1+i, tokens, 5)))
		}
		for i, served := range c.served {
			lease := b.lease(b.request(1+uint64(i), tokens, 40))
			usage := fleet.Usage{PromptTokens: tokens + 40, CachedTokens: served, HasCached: !c.byCounter}
			b.FirstToken(b.now, lease)
			b.Router.Done(b.now, lease, router.Succeeded, usage)
			b.now += 100 * time.Millisecond
			load.PrefixHits += float64(served)
			b.Reported(b.now, b.replicas[0].Targets[0], load)
		}
		if got := b.cached(b.request(conversations, tokens, 40))[0]; got != c.want {
			t.Errorf("%s: an untouched conversation has %d tokens, want %d", name, got, c.want)
		}
		if got := b.cached(b.request(1, tokens, 40))[0]; got != tokens {
			t.Errorf("%s: a conversation that was computed anew has %d tokens", name, got)
		}
	}
}
