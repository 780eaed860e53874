package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

// The loopback address that every system has, and a free port on it.
const (
	Loopback = "127.0.0.1"
	AnyPort  = Loopback + ":0"
)

var hosts atomic.Uint32

// OwnHost returns a loopback address for one server alone, so that no other can take its port while it is down. On a
// system that has only one, it returns Loopback.
func OwnHost() string {
	n := hosts.Add(1)
	host := fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()%250, n/250%250, 1+n%250)
	l, err := net.Listen("tcp", host+":0")
	if err != nil {
		return Loopback
	}
	l.Close()
	return host
}

// Listen opens a TCP port, which the caller closes.
func Listen(t TB, address string) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", address)
	Must(t, err)
	return l
}

// Background runs serve until the test ends or stop is called, and fails the test on its error. stop waits for it.
func Background(t TB, serve func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := serve(ctx); err != nil {
			t.Errorf("a server ended with: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Simulator is a running simulated engine.
type Simulator struct {
	*simserver.Server
	URL  string
	Stop func()
}

// InstantEngine returns the settings of a simulator that serves the model m, takes no time, and reports its cache hits.
func InstantEngine() simserver.Config {
	c := simserver.DefaultConfig()
	c.Model, c.PromptTokensDetails, c.Engine.Latency = "m", true, engine.Latency{}
	return c
}

// Simulate starts a simulator at an address.
func Simulate(t TB, address string, c simserver.Config) *Simulator {
	t.Helper()
	sim, err := simserver.New(c)
	Must(t, err)
	return Serve(t, sim, Listen(t, address))
}

// Serve starts a simulator that the caller has made, on a port that it has opened.
func Serve(t TB, sim *simserver.Server, l net.Listener) *Simulator {
	return &Simulator{sim, server.URL(l), Background(t, func(ctx context.Context) error { return sim.Serve(ctx, l) })}
}
