// Package server puts a gateway together from a config, and owns its listeners and the order in which it stops.
// It may import any package but cli and demo.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/admin"
	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/monitor"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

const (
	// firstLookWait is how long the first clients are kept waiting for engines that are slow to say anything.
	firstLookWait  = 3 * time.Second
	maxHeaderBytes = 256 << 10
)

// Server is one gateway.
type Server struct {
	config     *config.Config
	log        *slog.Logger
	dispatcher *dispatch.Dispatcher
	catalog    *catalog.Catalog
	monitors   []*monitor.Monitor
	probes     *http.Client
	gateway    *gateway.Gateway
	admin      *admin.Admin
	serving    chan struct{}
}

// New wires a gateway from a validated config. It opens nothing.
func New(cfg *config.Config, log *slog.Logger) (*Server, error) {
	s := &Server{config: cfg, log: log, dispatcher: dispatch.New(cfg.RouterConfig()), serving: make(chan struct{})}
	s.catalog = catalog.New(cfg, s.dispatcher, log)
	s.probes = probe.NewHTTPClient(probe.Options{
		H2C: cfg.Upstream.HTTP2, ConnectTimeout: cfg.Upstream.ConnectTimeout, IdleTimeout: cfg.Upstream.IdleTimeout,
	})
	engines := map[*fleet.Replica]*upstream.Client{}
	for _, replica := range cfg.Replicas {
		m, err := s.addReplica(replica)
		if err != nil {
			return nil, err
		}
		s.monitors, engines[m.Replica] = append(s.monitors, m), m.Traffic
	}
	intake := &gateway.Intake{Catalog: s.catalog, MaxBodyBytes: cfg.Server.MaxBodyBytes, UploadTimeout: cfg.Server.RequestTimeout}
	s.gateway = gateway.New(cfg, intake, s.dispatcher, engines, log)
	s.admin = &admin.Admin{Intake: intake, Dispatcher: s.dispatcher, Token: string(cfg.Server.AdminToken)}
	return s, nil
}

func (s *Server) addReplica(r config.Replica) (*monitor.Monitor, error) {
	u := s.config.Upstream
	traffic, err := upstream.New(upstream.Options{
		URL: r.URL, APIKey: string(r.APIKey),
		HTTP2: u.HTTP2, ConnectTimeout: u.ConnectTimeout, IdleTimeout: u.IdleTimeout, MaxIdle: u.MaxIdleConnections,
	})
	if err != nil {
		return nil, fmt.Errorf("replica %s: %w", r.ID, err)
	}
	replica := s.dispatcher.AddReplica(fleet.Spec{
		ID: r.ID, MaxConcurrency: r.MaxConcurrency, MaxPending: r.MaxPending, KVCapacityBlocks: r.KVCapacityBlocks,
	})
	return &monitor.Monitor{
		Health: s.config.Health, Scraping: s.config.Load,
		Replica:    replica,
		Probe:      &probe.Client{URL: r.URL, APIKey: string(r.APIKey), HTTP: s.probes},
		Traffic:    traffic,
		Entry:      s.catalog.AddEngine(replica, r.Models),
		Dispatcher: s.dispatcher,
		Log:        s.log.With("replica", r.ID),
	}, nil
}

// Serving is closed once the engines have had their first look and requests are being answered.
func (s *Server) Serving() <-chan struct{} { return s.serving }

// Serve answers on both listeners until ctx is done, lets running requests finish for up to server.shutdown_timeout,
// and returns when everything it started has stopped.
func (s *Server) Serve(ctx context.Context, clients, admins net.Listener) error {
	// The feeds outlive ctx, because requests that are finishing may still wait in the queue or be retried.
	feedsCtx, stopFeeds := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer s.probes.CloseIdleConnections()
	defer running.Wait()
	defer stopFeeds()
	s.startFeeds(feedsCtx, &running, ctx.Done())

	clientPort, adminPort := s.newHTTPServer(s.gateway), s.newHTTPServer(s.admin)
	failed := make(chan error, 2)
	running.Go(func() { failed <- clientPort.Serve(clients) })
	running.Go(func() { failed <- adminPort.Serve(admins) })
	s.log.Info("listening", "url", URL(clients), "admin", URL(admins))
	close(s.serving)

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.gateway.Drain()
	s.log.Info("stopping once running requests have finished", "at_most", s.config.Server.ShutdownTimeout)
	grace, cancel := context.WithTimeout(feedsCtx, s.config.Server.ShutdownTimeout)
	defer cancel()
	if errors.Is(clientPort.Shutdown(grace), context.DeadlineExceeded) {
		s.log.Warn("cutting the requests that outlasted server.shutdown_timeout")
	}
	clientPort.Close()
	adminPort.Close()
	return err
}

// startFeeds returns when every engine has had a first look, so that the first request finds the fleet known.
func (s *Server) startFeeds(ctx context.Context, running *sync.WaitGroup, interrupted <-chan struct{}) {
	s.catalog.Prepare()
	running.Go(func() { s.dispatcher.Run(ctx) })
	settled := make(chan struct{}, len(s.monitors))
	for _, m := range s.monitors {
		running.Go(func() { m.Run(ctx, func() { settled <- struct{}{} }) })
		running.Go(func() { m.Traffic.Run(ctx) })
	}
	timeout := time.After(firstLookWait)
	for range s.monitors {
		select {
		case <-settled:
		case <-timeout:
			return
		case <-interrupted:
			return
		}
	}
}

func (s *Server) newHTTPServer(handler http.Handler) *http.Server {
	server := &http.Server{
		Handler:           gateway.BoundUploads(handler, s.config.Server.RequestTimeout),
		ReadHeaderTimeout: s.config.Server.HeaderReadTimeout,
		IdleTimeout:       s.config.Server.HeaderReadTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		Protocols:         new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}
