//go:build browser

package browser

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

func listen(t *testing.T, address string) net.Listener {
	l, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

const anyPort = "127.0.0.1:0"

// background runs serve until the test ends, or the returned function is called.
func background(t *testing.T, serve func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := serve(ctx); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// startEngine returns the URL of a simulated engine whose answers carry no count of cached tokens.
func startEngine(t *testing.T, model string) string {
	settings := simserver.DefaultConfig()
	settings.Model = model
	engine, err := simserver.New(settings)
	if err != nil {
		t.Fatal(err)
	}
	l := listen(t, anyPort)
	background(t, func(ctx context.Context) error { return engine.Serve(ctx, l) })
	return server.URL(l)
}

func configOf(replicas ...config.Replica) *config.Config {
	cfg := config.Default()
	cfg.Replicas, cfg.Server.DrainDelay, cfg.Server.ShutdownTimeout = replicas, 0, 0
	return cfg
}

type gateway struct {
	url, admin string
	stop       func()
}

func startGateway(t *testing.T, cfg *config.Config, adminAddress string) gateway {
	s, err := server.New(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	clients, admins := listen(t, anyPort), listen(t, adminAddress)
	stop := background(t, func(ctx context.Context) error { return s.Serve(ctx, clients, admins) })
	<-s.Serving()
	return gateway{server.URL(clients), server.URL(admins), stop}
}

// post fails unless the answer is a 200.
func post(t *testing.T, url, body string) {
	t.Helper()
	resp, err := http.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if answer, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: %d %s (%v)", url, resp.StatusCode, answer, err)
	}
}
