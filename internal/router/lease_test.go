package router_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

func TestWhatAnAttemptLeavesInTheIndex(t *testing.T) {
	for name, c := range map[string]struct {
		outcome  router.Outcome
		answered bool
		want     int
	}{
		"an answer":                  {router.Succeeded, true, 1600},
		"a hang-up while streaming":  {router.Cancelled, true, 1600},
		"a hang-up before any token": {router.Cancelled, false, 800},
		"a refusal":                  {router.Refused, false, 800},
		"a failure":                  {router.Failed, false, 800},
		"a closed port takes it all": {router.Unreachable, false, 0},
	} {
		b := newBed(t, policy.FleetCost, 1, nil)
		b.finish(b.lease(b.request(1, 800, 5)))
		lease := b.lease(b.request(1, 1600, 5))
		if lease.CachedTokens != 800 || b.cached(b.request(1, 1600, 5))[0] != 1600 {
			t.Fatalf("a prompt in flight is not credited: %+v", lease)
		}
		if c.answered {
			b.FirstToken(b.now, lease)
		}
		b.Done(b.now, lease, c.outcome)
		if got := b.cached(b.request(1, 1600, 5))[0]; got != c.want {
			t.Errorf("%s leaves %d tokens, want %d", name, got, c.want)
		}
	}
}

func TestAHugePromptEvictsOnlyOnceItIsComputed(t *testing.T) {
	for outcome, want := range map[router.Outcome]int{router.Refused: 800, router.Succeeded: 0} {
		b := newBed(t, policy.FleetCost, 1, func(_ *config.Config, spec *fleet.Spec) { spec.KVCapacityBlocks = 100 })
		b.finish(b.lease(b.request(1, 800, 5)))
		b.Done(b.now, b.lease(b.request(0, 0, 1600)), outcome)
		if got := b.cached(b.request(1, 800, 5))[0]; got != want {
			t.Errorf("outcome %d leaves %d tokens of an older prompt, want %d", outcome, got, want)
		}
	}
}

func TestAnAnswerCutShortByItsClientEndsARunOfFailures(t *testing.T) {
	b := newBed(t, policy.FleetCost, 2, nil)
	for range 5 {
		if b.Done(b.now, b.on(0, b.request(0, 0, 9)), router.Failed) != 0 {
			t.Fatal("ejected")
		}
		lease := b.on(0, b.request(0, 0, 9))
		b.FirstToken(b.now, lease)
		b.Done(b.now, lease, router.Cancelled)
	}
}

func TestPredictionsFollowTheEngine(t *testing.T) {
	for name, c := range map[string]struct {
		report fleet.Load
		want   int
	}{
		"the last token is always computed": {fleet.Load{PrefixQueries: 5, StartTime: 1}, 1584},
		"larger blocks":                     {fleet.Load{PrefixQueries: 5, StartTime: 1, BlockSize: 128}, 1536},
		"a smaller cache":                   {fleet.Load{PrefixQueries: 5, StartTime: 1, CapacityTokens: 320}, 320},
		"no prefix caching":                 {fleet.Load{PrefixQueries: 5, StartTime: 1, PrefixCachingOff: true}, 0},
		"a counter went back":               {fleet.Load{PrefixQueries: 4, StartTime: 1}, 0},
		"a new process":                     {fleet.Load{PrefixQueries: 9, StartTime: 2}, 0},
	} {
		b := newBed(t, policy.FleetCost, 1, nil)
		b.Reported(0, b.replicas[0].Targets[0], fleet.Load{PrefixQueries: 5, StartTime: 1})
		b.finish(b.lease(b.request(1, 1600, 0)))
		b.Reported(0, b.replicas[0].Targets[0], c.report)
		if got := b.cached(b.request(1, 1600, 0))[0]; got != c.want {
			t.Errorf("%s: %d tokens, want %d", name, got, c.want)
		}
	}
}

func TestRetriesGoToUntriedReplicasFirst(t *testing.T) {
	b := newBed(t, policy.PrefixHash, 3, nil)
	req := b.request(1, 800, 5)
	for attempt := range 4 {
		lease := b.lease(req)
		if slices.Contains(req.Tried, lease.Replica) != (attempt == 3) {
			t.Fatalf("attempt %d got %+v", attempt, lease)
		}
		b.Done(b.now, lease, router.Refused)
		req.Tried = append(req.Tried, lease.Replica)
	}
}

func TestRejectionsSayWhy(t *testing.T) {
	b := newBed(t, policy.FleetCost, 1, func(_ *config.Config, spec *fleet.Spec) { spec.MaxPending = 1 })
	b.lease(b.request(0, 0, 9))
	if _, _, err := b.Route(0, b.request(0, 0, 9)); !errors.Is(err, router.ErrFleetFull) {
		t.Errorf("a second pending stream: %v", err)
	}
	whole := b.request(0, 0, 9)
	whole.Stream = false
	b.lease(whole)
	b.Probed(0, b.replicas[0], fleet.Closed)
	if _, _, err := b.Route(0, whole); !errors.Is(err, router.ErrNoReplica) || b.Serving(0) {
		t.Errorf("with no replica up: %v", err)
	}
}

func TestProbesTakeAThresholdToFailAndOneToPass(t *testing.T) {
	b := newBed(t, policy.FleetCost, 1, nil)
	var got []bool
	for _, result := range []fleet.Probe{fleet.Failed, fleet.Failed, fleet.Passed, fleet.Failed, fleet.Failed, fleet.Failed, fleet.Passed, fleet.Closed, fleet.Failed} {
		got = append(got, b.Probed(0, b.replicas[0], result))
	}
	if want := []bool{true, true, true, true, true, false, true, false, false}; !slices.Equal(got, want) {
		t.Errorf("up %v, want %v", got, want)
	}
}

func TestEjectionDoublesAndSparesHalfThePool(t *testing.T) {
	b := newBed(t, policy.FleetCost, 2, nil)
	failThrice := func(replica int, outcome router.Outcome) (ejection time.Duration) {
		for i := 0; i < 3 && ejection == 0; i++ {
			ejection = b.Done(b.now, b.on(replica, b.request(0, 0, 9)), outcome)
		}
		return ejection
	}
	if failThrice(0, router.Refused) != 0 || failThrice(0, router.Busy) != 0 {
		t.Error("backpressure ejected a replica")
	}
	for _, want := range []time.Duration{5 * time.Second, 10 * time.Second, 20 * time.Second} {
		if got := failThrice(0, router.Failed); got != want {
			t.Fatalf("ejected for %v, want %v", got, want)
		}
		if failThrice(1, router.Failed) != 0 || b.on(0, b.request(0, 0, 9)).Replica != b.replicas[1] {
			t.Fatal("the other replica should be the only one in rotation")
		}
		b.now += want
	}
	failThrice(0, router.Failed)
	if b.Probed(b.now, b.replicas[1], fleet.Closed); b.lease(b.request(0, 0, 9)).Replica != b.replicas[0] {
		t.Error("an ejected replica is better than none")
	}
	b.Probed(b.now, b.replicas[1], fleet.Passed)
	b.now += time.Minute
	b.finish(b.on(0, b.request(0, 0, 9)))
	if b.now += time.Hour; failThrice(0, router.Failed) != 5*time.Second {
		t.Error("an hour of good behaviour did not reset the back-off")
	}
}
