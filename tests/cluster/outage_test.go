//go:build outside

package cluster_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

const (
	joinedSeries = "inferrail_cluster_joined"
	aloneLine    = "going on alone"
)

func TestLosingTheStoreFailsNoRequest(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lose, restore func(*store)
		words         string
	}{
		"killed, and back empty": {(*store).kill, func(s *store) { s.start() }, "connection refused"},
		"paused":                 {func(s *store) { s.signal(syscall.SIGSTOP) }, func(s *store) { s.signal(syscall.SIGCONT) }, "did not answer within 1s"},
		"full": {
			func(s *store) { s.do("config", "set", "maxmemory", "1") }, func(s *store) { s.do("config", "set", "maxmemory", "0") }, "maxmemory",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, s := startStore(t), &splitter{fleet: newFleet(t, 4, quick)}
			s.gateways = s.startCluster(3, store.config())
			s.converse(map[int]func(){
				1: func() { c.lose(store) },
				3: func() {
					awaitAlone(s.gateways, c.words)
					for _, g := range s.gateways {
						if g.Value(joinedSeries) != 0 || g.status().Share != 1.0/3 || !strings.Contains(g.Log(), aloneLine) {
							t.Errorf("a gateway does not say that it is alone with a third: %+v", g.status())
						}
					}
				},
				5: func() { c.restore(store) },
			})
			awaitTogether(s.gateways)

			c.lose(store)
			awaitAlone(s.gateways, c.words)
			whileAlone := chat(1, rig.Words(-1, 500))
			replica := s.gateways[0].serve(whileAlone)
			c.restore(store)
			awaitTogether(s.gateways)
			s.gateways[1].awaitBelief(whileAlone, replica)
			if joined := s.gateways[0].Value(joinedSeries); joined != 1 {
				t.Errorf("%s is %v", joinedSeries, joined)
			}
		})
	}
}

func TestAGatewayStartsAndStopsWithoutItsStore(t *testing.T) {
	t.Parallel()
	f, store := newFleet(t, 2, quick), newStore(t)
	all := f.startMany(2, store.config())
	awaitAlone(all, "connection refused")
	all[0].serve(chat(1, "Hello"))
	store.start()
	awaitTogether(all)

	store.signal(syscall.SIGSTOP)
	late := f.start(store.config())
	late.serve(chat(1, "Hello"))
	late.Stop()
	all[0].Stop()
}

// After the flush, a turn that only referred to the conversation's start would tell a newcomer nothing.
func TestAConversationIsSpelledOutAgainForAStoreThatWasFlushed(t *testing.T) {
	t.Parallel()
	f, store := newFleet(t, 3, quick), startStore(t)
	all, opening := f.startCluster(2, store.config()), rig.Words(1, 4000)
	awaitPlacement(all[0], all, chat(1, opening))
	store.do("flushall")
	all[1].AwaitLog("has lost what it held")
	next := chat(1, opening, "Yes.", "Go on.")
	replica := all[1].serve(next)
	all[1].Stop()
	if believed := f.start(store.config()).believed(next); believed[replica] < 3000 {
		t.Errorf("the conversation is on %s, and believed to be at %v", replica, believed)
	}
}
