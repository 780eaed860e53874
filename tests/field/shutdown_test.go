package field_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

func (g *gateway) listens() bool {
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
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
		if got := g.get("/ready"); got.status != http.StatusOK {
			t.Fatalf("/ready: got %v", got)
		}

		began := time.Now()
		g.terminate(nil)
		within(t, time.Second, "/ready fails", func() bool { return g.get("/ready").status == http.StatusServiceUnavailable })
		if got := g.get("/health"); got.status != http.StatusOK {
			t.Errorf("/health: got %v", got)
		}
		for i := 0; time.Since(began) < 5*time.Second; i++ {
			// A request that a starved machine holds up until the port has closed says nothing of the gateway.
			if got := g.do(chat(named("unaware", i), whole)); !got.served() && time.Since(began) < g.config.Server.DrainDelay {
				t.Errorf("during the drain delay: got %v", got)
			}
			time.Sleep(200 * time.Millisecond)
		}
		eventually(t, "the port closes", func() bool { return !g.listens() })
		if open := time.Since(began); open < g.config.Server.DrainDelay || closed(g.stopped) {
			t.Errorf("the port closed after %v; the gateway has stopped: %t", open, closed(g.stopped))
		}
		finish.open()
		waitForStreams()
		eventually(t, "the gateway stops", func() bool { return closed(g.stopped) })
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
		g.terminate(nil)
		if got := readAll(resp); got.err == nil {
			return fmt.Errorf("it ended cleanly: %v", got)
		}
		<-g.stopped
		return expired(f, began, g.config.Server.DrainDelay+g.config.Server.ShutdownTimeout)
	})
}
