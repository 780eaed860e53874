// Package server puts a gateway together from a config, and owns its listeners and the order in which it stops.
// It may import any package but cli and demo.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inferrail/inferrail/internal/admin"
	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/telemetry/metrics"
	"github.com/inferrail/inferrail/internal/tenant"
)

const (
	// firstLookWait is how long the first clients are kept waiting for engines that are slow to say anything.
	firstLookWait = 3 * time.Second
	warmUpWait    = 5 * time.Second
)

// ErrInterrupted skips the drain delay, if it is the cause of the end of Serve's context. It stands for a person at a
// terminal, who has no load balancer to wait for.
var ErrInterrupted = errors.New("interrupted")

// Server is one gateway.
type Server struct {
	config     *config.Config // the first, for what cannot change
	current    atomic.Pointer[config.Config]
	reloads    reloads
	log        *slog.Logger
	dispatcher *dispatch.Dispatcher
	catalog    *catalog.Catalog
	roster     *roster.Roster
	gateway    *gateway.Gateway
	admin      *admin.Admin
	metrics    *metrics.Metrics
	refusedTLS *prometheus.CounterVec
	serving    chan struct{}

	// workers run from before the first request until after the last has finished.
	workers []func(context.Context)
	// latecomers are workers that start once the engines have had their first look. Serving waits, for at most warmUpWait,
	// until each has called ready.
	latecomers []func(ctx context.Context, ready func())
}

// New wires a gateway from a validated config. It opens no connection.
func New(cfg *config.Config, log *slog.Logger) (*Server, error) {
	cfg = new(*cfg)
	cfg.Generation = 1
	s := &Server{config: cfg, log: log, dispatcher: dispatch.New(cfg.RouterConfig()), serving: make(chan struct{})}
	s.current.Store(cfg)
	s.catalog = catalog.New(cfg, s.dispatcher, log)
	var err error
	if s.roster, err = roster.New(&s.current, s.catalog, s.dispatcher, log); err != nil {
		return nil, err
	}
	intake := &gateway.Intake{Catalog: s.catalog, Bodies: gateway.NewBodies(cfg.Server), Owners: gateway.NewOwners(s.roster), Tenants: tenant.NewDirectory(&s.current)}
	s.gateway = gateway.New(&cfg.Server, intake, s.dispatcher, s.roster, log)
	s.admin = admin.New(admin.Parts{Config: &s.current, Intake: intake, Dispatcher: s.dispatcher, Roster: s.roster, Patch: s.Patch, Reload: s.Reload})
	for _, wire := range s.telemetry() {
		if err := wire(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Serving is closed once the engines have had their first look and requests are being answered.
func (s *Server) Serving() <-chan struct{} { return s.serving }

// Serve answers on both listeners until ctx is done, and for server.drain_delay more. It then lets running requests
// finish for up to server.shutdown_timeout, and returns when everything it started has stopped.
func (s *Server) Serve(ctx context.Context, clients, admins net.Listener) error {
	closeMetricsPort, err := s.openMetricsPort()
	if err != nil {
		clients.Close()
		admins.Close()
		return err
	}
	defer closeMetricsPort()
	// The feeds outlive ctx, because requests that are finishing may still wait in the queue or be retried.
	feedsCtx, stopFeeds := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stopFeeds()
	s.startFeeds(feedsCtx, &running, ctx.Done())

	clientPort, adminPort := s.newClientPort(), s.newAdminPort()
	failed := make(chan error, 2)
	running.Go(func() { failed <- clientPort.serve(clients) })
	running.Go(func() { failed <- adminPort.serve(admins) })
	s.log.Info("listening", "url", clientPort.url(clients), "admin", adminPort.url(admins))
	running.Go(func() { s.keepReloading(feedsCtx) })
	close(s.serving)

	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.gateway.Drain()
	if delay := s.config.Server.DrainDelay; delay > 0 && err == nil && !errors.Is(context.Cause(ctx), ErrInterrupted) {
		s.log.Info("failing /ready, and serving on until load balancers have noticed", "for", delay)
		time.Sleep(delay)
	}
	s.log.Info("stopping once running requests have finished", "at_most", s.config.Server.ShutdownTimeout)
	grace, cancel := context.WithTimeout(feedsCtx, s.config.Server.ShutdownTimeout)
	defer cancel()
	if errors.Is(clientPort.Shutdown(grace), context.DeadlineExceeded) {
		s.log.Warn("cutting the requests that outlasted server.shutdown_timeout")
	}
	clientPort.Close()
	s.gateway.Wait()
	adminPort.Close()
	return err
}

// startFeeds returns when every engine has had a first look, so that the first request finds the fleet known.
func (s *Server) startFeeds(ctx context.Context, running *sync.WaitGroup, interrupted <-chan struct{}) {
	s.catalog.Prepare()
	running.Go(func() { s.dispatcher.Run(ctx) })
	for _, work := range s.workers {
		running.Go(func() { work(ctx) })
	}
	await := func(work func(context.Context, func()), limit time.Duration) {
		ready := make(chan struct{})
		running.Go(func() { work(ctx, sync.OnceFunc(func() { close(ready) })) })
		select {
		case <-ready:
		case <-time.After(limit):
		case <-interrupted:
		}
	}
	await(s.roster.Run, firstLookWait)
	for _, work := range s.latecomers {
		await(work, warmUpWait)
	}
}
