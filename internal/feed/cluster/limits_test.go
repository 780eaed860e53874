package cluster

import (
	"math"
	"testing"
	"time"
)

// rate has the tenant take all it can through some members, and returns its requests a second once that has settled.
func rate(through ...*member) float64 {
	const settling, measured, step = 3 * time.Second, 5 * time.Second, 7 * time.Millisecond
	allowed := 0
	for spent := time.Duration(0); spent < settling+measured; spent += step {
		for _, m := range through {
			if n := m.admit(3); spent >= settling {
				allowed += n
			}
		}
		time.Sleep(step)
	}
	return float64(allowed) / measured.Seconds()
}

func wantRate(t *testing.T, when string, share float64, through ...*member) {
	t.Helper()
	if got := rate(through...); math.Abs(got/(share*perSecond)-1) > 0.03 {
		t.Errorf("%s: %.1f requests a second, want %.1f", when, got, share*perSecond)
	}
}

func cut(on bool, members ...*member) {
	for _, m := range members {
		m.link.cut.Store(on)
	}
}

func TestALimitHoldsThroughAnOutageOfTheStore(t *testing.T) {
	inCluster(t, func(t *testing.T, store *memory, all []*member) {
		wantRate(t, "through one", 1, all[0])
		wantRate(t, "through all", 1, all...)
		cut(true, all...)
		wantRate(t, "alone, through one", 1.0/3, all[0])
		pass(10 * goneAfter)
		all[0].admit(burst)
		all[1].admit(burst)
		all[2].admit(burst)
		wantRate(t, "alone for long, through all", 1, all...)

		store.empty()
		cut(false, all[0])
		wantRate(t, "the first to be back", 1.0/3, all[0])
		cut(false, all...)
		pass(time.Second)
		all[0].admit(burst)
		wantRate(t, "together again, through all", 1, all...)
	})
}

func TestASilentPeerKeepsItsShareForAWhileAndOneThatLeftDoesNot(t *testing.T) {
	inCluster(t, func(t *testing.T, _ *memory, all []*member) {
		all[2].send(hashes(1, 10))
		pass(2 * tick)
		cut(true, all[2])
		pass(silentAfter + tick)
		if _, inFlight := all[0].view(nil); inFlight != 0 {
			t.Errorf("a silent peer still has %d in flight", inFlight)
		}
		for _, m := range all {
			m.admit(burst)
		}
		wantRate(t, "while one serves without the store", 1, all...)
		pass(goneAfter - 8*time.Second)
		if s := all[0].Status(); s.Share != 1 || len(s.Peers) != 1 {
			t.Errorf("once it is taken to be gone: %+v", s)
		}
		all[1].stop()
		pass(tick)
		if s := all[0].Status(); s.Share != 1 || len(s.Peers) != 0 {
			t.Errorf("after a goodbye: %+v", s)
		}
	})
}

func TestBucketsAreLevelledWhenSpendingWasNotHeardOf(t *testing.T) {
	inCluster(t, func(t *testing.T, store *memory, all []*member) {
		cut(true, all[0])
		pass(retryEvery - 2*tick)
		all[0].admit(burst)
		cut(false, all[0])
		pass(4 * tick)
		const refilled = perSecond / 10
		for _, m := range []*member{all[1], start(t, store)} {
			if left := m.Tenants.Roll().Named("search").Standing(time.Now()).Requests.Remaining; left > refilled+3 || left < refilled-3 {
				t.Errorf("%d requests are left, 100 ms after the last was taken", left)
			}
		}
	})
}

func TestABurstOnEveryGatewayAtOnceIsPaidBack(t *testing.T) {
	inCluster(t, func(t *testing.T, _ *memory, all []*member) {
		for _, m := range all {
			m.admit(burst)
		}
		pass(2*burst/perSecond*time.Second - tick)
		if n := all[0].admit(1); n > 0 {
			t.Error("a request was allowed in debt")
		}
		pass(time.Second + tick)
		if n := all[0].admit(burst); n < perSecond-5 || n > perSecond+5 {
			t.Errorf("%d were allowed, a second after the debt was paid", n)
		}
	})
}
