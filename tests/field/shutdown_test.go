package field_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/tests/rig"
)

func (g *gateway) listens() bool {
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestARolloutBehindASlowBalancerFailsNothing(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		finish := newGate()
		f := newFleet(t, 2, generatingUntil(finish))
		g := start(t, f, protocol)
		waitForStreams := g.streamOnEach(f, "long")
		if got := g.get("/ready"); got.Status != http.StatusOK {
			t.Fatalf("/ready: got %v", got)
		}

		began := time.Now()
		g.Terminate()
		rig.Within(t, time.Second, "/ready fails", func() bool { return g.get("/ready").Status == http.StatusServiceUnavailable })
		if got := g.get("/health"); got.Status != http.StatusOK {
			t.Errorf("/health: got %v", got)
		}
		for i := 0; time.Since(began) < 5*time.Second; i++ {
			// A request that a starved machine holds up until the port has closed says nothing of the gateway.
			if got := g.do(chat(named("unaware", i), whole)); !served(got) && time.Since(began) < g.Config.Server.DrainDelay {
				t.Errorf("during the drain delay: got %v", got)
			}
			time.Sleep(200 * time.Millisecond)
		}
		rig.Eventually(t, "the port closes", func() bool { return !g.listens() })
		if open := time.Since(began); open < g.Config.Server.DrainDelay || closed(g.Stopped) {
			t.Errorf("the port closed after %v; the gateway has stopped: %t", open, closed(g.Stopped))
		}
		finish.open()
		waitForStreams()
		rig.Eventually(t, "the gateway stops", func() bool { return closed(g.Stopped) })
		f.ranNothingTwice()
	})
}

func TestAStreamThatOutlastsTheShutdownTimeoutIsCut(t *testing.T) {
	t.Parallel()
	scaled(t, 1, func(g *gateway, f fleet, _ func(time.Duration) time.Duration) error {
		f.set(generatingUntil(newGate()))
		resp, err := g.open(g.clients, chat("endless", streamed))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		began := time.Now()
		g.Terminate()
		if got := rig.Read(resp, nil); got.Err == nil {
			return fmt.Errorf("it ended cleanly: %v", got)
		}
		<-g.Stopped
		return expired(f, began, g.Config.Server.DrainDelay+g.Config.Server.ShutdownTimeout)
	})
}
