package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

// Local is a gateway and its simulated engines in this process, talking over loopback.
type Local struct {
	Engines []simserver.Config
	// Config gets the engines as its replicas, named sim-0 and so on. Its listen addresses are not used.
	Config *config.Config
	// Clients and Admins are the gateway's listeners. Nil picks a free port.
	Clients, Admins net.Listener
}

// Run starts a cold fleet, calls use once it serves, and stops it when use returns.
func (l Local) Run(ctx context.Context, log *slog.Logger, use func(gatewayURL string, engineURLs []string) error) (err error) {
	listeners := make([]net.Listener, 2+len(l.Engines))
	listeners[0], listeners[1] = l.Clients, l.Admins
	for i := range listeners {
		if listeners[i] == nil {
			if listeners[i], err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
				return fmt.Errorf("opening a loopback port: %w", err)
			}
		}
		defer listeners[i].Close()
	}

	var engines sync.WaitGroup
	enginesCtx, stopEngines := context.WithCancel(context.WithoutCancel(ctx))
	defer engines.Wait()
	defer stopEngines()
	cfg := *l.Config
	cfg.Server.MetricsListen = ""
	cfg.Replicas, cfg.Server.DrainDelay, cfg.Server.ShutdownTimeout = nil, 0, 0
	var urls []string
	for i, settings := range l.Engines {
		engine, err := simserver.New(settings)
		if err != nil {
			return err
		}
		listener := listeners[2+i]
		engines.Go(func() {
			if err := engine.Serve(enginesCtx, listener); err != nil {
				log.Error("a simulated engine stopped: " + err.Error())
			}
		})
		urls = append(urls, URL(listener))
		cfg.Replicas = append(cfg.Replicas, config.Replica{ID: fmt.Sprint("sim-", i), URL: urls[i]})
	}

	gateway, err := New(&cfg, log)
	if err != nil {
		return err
	}
	gatewayCtx, stopGateway := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- gateway.Serve(gatewayCtx, listeners[0], listeners[1]) }()
	defer func() {
		stopGateway()
		err = errors.Join(err, <-stopped)
	}()
	<-gateway.Serving()
	return use(URL(listeners[0]), urls)
}
