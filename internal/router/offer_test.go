package router_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

func TestAnOfferOutlastsLaterDecisions(t *testing.T) {
	b := newBed(t, policy.FleetCost, 2, nil)
	b.SetRanks(b.replicas[1], 2)
	routed := func(tokens int) *router.Offer {
		req := b.request(0, 0, tokens)
		req.Offer = new(router.Offer)
		b.lease(req)
		return req.Offer
	}
	first := routed(100)
	candidates := slices.Clone(first.Candidates)
	b.SetRanks(b.replicas[1], 1)
	b.Explain(b.now, b.request(0, 0, 2000))
	second := routed(3000)
	if len(candidates) != 3 || !slices.Equal(first.Candidates, candidates) {
		t.Errorf("the candidates were %+v, and became %+v", candidates, first.Candidates)
	}
	whole, ranked := router.Offered{Replica: b.replicas[0], Rank: -1}, b.replicas[1]
	if want := []router.Offered{whole, {Replica: ranked, Rank: 0}, {Replica: ranked, Rank: 1}}; !slices.Equal(first.Targets, want) {
		t.Errorf("with two ranks the targets are %v, want %v", first.Targets, want)
	}
	if want := []router.Offered{whole, {Replica: ranked, Rank: -1}}; !slices.Equal(second.Targets, want) {
		t.Errorf("with one rank the targets are %v, want %v", second.Targets, want)
	}
}

func TestNothingIsOfferedToARequestWhoseOwnerIsDown(t *testing.T) {
	b := newBed(t, policy.FleetCost, 2, nil)
	b.Probed(b.now, b.replicas[1], fleet.Closed)
	b.Explain(b.now, b.request(0, 0, 5000))
	chained := b.request(0, 0, 100)
	chained.Only = b.replicas[1]
	e := b.Explain(b.now, chained)
	if !errors.Is(e.Err, router.ErrOwnerDown) || len(e.Targets) != 2 {
		t.Fatalf("explained as %+v", e)
	}
	for _, view := range e.Targets {
		if view.Offered || view.UnpinnedTokens != 100 {
			t.Errorf("%s is shown as it stood for another request: %+v", view.Replica.ID, view)
		}
	}
}
