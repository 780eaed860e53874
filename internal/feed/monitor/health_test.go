package monitor

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

func TestAReplicaThatLeavesDuringItsFirstLookIsLetGoQuietly(t *testing.T) {
	// The roster takes a replica out of the router and then stops its monitor, so a probe can end between the two.
	for name, stopped := range map[string]bool{"removed": false, "removed and stopped": true} {
		t.Run(name, func(t *testing.T) {
			var current atomic.Pointer[config.Config]
			current.Store(config.Default())
			dispatcher := dispatch.New(current.Load().RouterConfig())
			replica := dispatcher.AddReplica(fleet.Spec{ID: "r"})
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			engine := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/metrics" && dispatcher.RemoveReplica(replica) && stopped {
					stop()
				}
			}))
			defer engine.Close()
			traffic, err := upstream.New(upstream.Options{URL: engine.URL})
			if err != nil {
				t.Fatal(err)
			}
			var logged strings.Builder
			log := slog.New(slog.NewTextHandler(&logged, nil))
			m := New(Subject{
				Replica: replica, Probe: &probe.Client{URL: engine.URL, HTTP: probe.NewHTTPClient(probe.Options{})}, Traffic: traffic,
				Entry:      catalog.New(current.Load(), dispatcher, log).AddEngine(replica, nil, nil),
				Dispatcher: dispatcher, Log: log, Config: &current, FleetSize: new(atomic.Int64),
			})
			defer m.Probe.HTTP.CloseIdleConnections()

			m.check(ctx)
			if m.Up() || strings.Contains(logged.String(), "replica is") {
				t.Errorf("up is %t, and the log has:\n%s", m.Up(), &logged)
			}
		})
	}
}
