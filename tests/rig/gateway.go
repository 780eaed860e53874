package rig

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/server"
)

// Config returns the defaults, with a fixed seed and no waiting at shutdown, for replicas named r0, r1 and so on.
func Config(urls ...string) *config.Config {
	cfg := config.Default()
	cfg.Routing.Seed, cfg.Server.DrainDelay, cfg.Server.ShutdownTimeout = 1, 0, 0
	for i, url := range urls {
		cfg.Replicas = append(cfg.Replicas, config.Replica{ID: fmt.Sprint("r", i), URL: url})
	}
	return cfg
}

// Setup is how to start a gateway. It needs either Config or File.
type Setup struct {
	Config *config.Config
	File   string           // is loaded, and then followed
	Flags  config.Overrides // win over File
	Debug  bool             // logs at that level

	Listen, AdminListen string  // AnyPort if empty; the config's addresses are not used
	Client              *Client // a new one if nil
}

// Gateway is a running server, and a client for it.
type Gateway struct {
	*Client
	T          TB
	Config     *config.Config // the one that it started with
	URL, Admin string
	// Terminate starts a shutdown as SIGTERM does, and Stopped is closed at its end.
	Terminate func()
	Stopped   <-chan struct{}

	cancel context.CancelCauseFunc
	log    logBuffer
}

// Start returns a gateway that serves. The test fails if it logs a panic, and shows the log if it fails.
func Start(t TB, setup Setup) *Gateway {
	t.Helper()
	g := &Gateway{Client: setup.Client, T: t, Config: setup.Config}
	if g.Client == nil {
		g.Client = NewClient(t)
	}
	s := g.newServer(setup)
	clients, admins, err := server.ListenBoth(config.Server{Listen: cmp.Or(setup.Listen, AnyPort), AdminListen: cmp.Or(setup.AdminListen, AnyPort)})
	Must(t, err)
	scheme := map[bool]string{false: "http://", true: "https://"}
	g.URL = scheme[g.Config.Server.TLS.CertFile != ""] + clients.Addr().String()
	g.Admin = scheme[g.Config.Server.AdminTLS.CertFile != ""] + admins.Addr().String()

	ctx, cancel := context.WithCancelCause(context.Background())
	stopped := make(chan struct{})
	g.cancel, g.Terminate, g.Stopped = cancel, func() { cancel(nil) }, stopped
	go func() {
		defer close(stopped)
		if err := s.Serve(ctx, clients, admins); err != nil {
			t.Errorf("the gateway ended with: %v", err)
		}
	}()
	t.Cleanup(g.finish)
	select {
	case <-s.Serving():
	case <-stopped:
		t.Fatalf("the gateway never served")
	}
	return g
}

func (g *Gateway) newServer(setup Setup) *server.Server {
	var followed *server.File
	var err error
	if setup.File != "" {
		followed = server.OpenFile(setup.File, setup.Flags)
		g.Config, _, err = config.Load(setup.File, setup.Flags)
		Must(g.T, err)
	}
	var options slog.HandlerOptions
	if setup.Debug {
		options.Level = slog.LevelDebug
	}
	s, err := server.New(g.Config, slog.New(slog.NewTextHandler(&g.log, &options)))
	if Must(g.T, err); followed != nil {
		s.Follow(followed)
	}
	return s
}

// Stop skips the drain delay, and returns once every request has been dealt with.
func (g *Gateway) Stop() {
	g.Transport.CloseIdleConnections()
	g.cancel(server.ErrInterrupted)
	<-g.Stopped
}

func (g *Gateway) finish() {
	const shown = 3000 // bytes
	g.Stop()
	log := g.Log()
	if at := strings.Index(log, "panic"); at >= 0 {
		g.T.Errorf("the gateway logged a %.*s", shown, log[at:])
	}
	if len(log) > 2*shown {
		log = log[:shown] + "\n...\n" + log[len(log)-shown:]
	}
	if g.T.Failed() {
		g.T.Logf("the gateway's log:\n%s", log)
	}
}

// Chat sends a body to the chat route.
func (g *Gateway) Chat(body string, header ...string) Response {
	return g.Post(g.URL+ChatPath, body, header...)
}

// Log returns all that the gateway has logged.
func (g *Gateway) Log() string {
	g.log.mu.Lock()
	defer g.log.mu.Unlock()
	return g.log.text.String()
}

// Logged counts the times that the words occur in the log.
func (g *Gateway) Logged(words string) int { return strings.Count(g.Log(), words) }

// AwaitLog returns once they do.
func (g *Gateway) AwaitLog(words string) {
	g.T.Helper()
	Eventually(g.T, "the log says "+words, func() bool { return g.Logged(words) > 0 })
}

type logBuffer struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}
