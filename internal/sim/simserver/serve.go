package simserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const headerTimeout = time.Minute

// Serve runs the engine and answers HTTP/1.1 and h2c on l, which it closes. When ctx ends it drops every connection at
// once, as a killed engine would, joins its goroutines and returns nil. It may then be called again, and finds the
// cache as it left it; a restart is a new Server. One with KV events or a side channel serves only once.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	defer l.Close()
	if !s.serving.CompareAndSwap(false, true) {
		return errors.New("the simulator is already serving")
	}
	defer s.serving.Store(false)
	if s.served.Swap(true) && (s.config.KVEvents.enabled() || s.side != nil) {
		return errors.New("the simulator's event sockets or its side channel are closed, so it cannot serve again")
	}

	// Handlers and the engine are told to stop only once the sockets are closed, so that no answer ends tidily.
	alive, kill := context.WithCancel(context.WithoutCancel(ctx))
	var work workGroup
	base := context.WithValue(alive, lifeKey{}, &life{alive, &work})
	srv := &http.Server{
		Handler: work.guard(http.HandlerFunc(s.route)),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				work.Add(1)
				s.traffic.connections.Add(1)
			case http.StateClosed:
				work.Done()
			}
		},
		BaseContext:       func(net.Listener) context.Context { return base },
		ConnContext:       withConnection,
		Protocols:         new(http.Protocols),
		IdleTimeout:       s.config.IdleTimeout,
		ReadHeaderTimeout: headerTimeout,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	srv.Protocols.SetHTTP1(true)
	srv.Protocols.SetUnencryptedHTTP2(true)

	for _, d := range s.ranks {
		work.Go(func() { d.run(alive) })
		if d.announcer != nil {
			work.Go(func() { d.announcer.publisher.Run(alive) })
		}
	}
	side := &http.Server{Handler: work.guard(s.sideChannel()), ReadHeaderTimeout: headerTimeout, ErrorLog: srv.ErrorLog}
	if s.side != nil {
		work.Go(func() { _ = side.Serve(s.side) }) // if it fails, so do transfers, which say why
	}
	unhook := context.AfterFunc(ctx, func() { l.Close() })
	err := srv.Serve(l)
	unhook()
	srv.Close()
	side.Close()
	kill()
	work.closeAndWait()
	s.peers.CloseIdleConnections()
	for _, d := range s.ranks {
		d.withdrawAll()
	}
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("the simulator stopped accepting connections: %w", err)
}

// life is one run of Serve, for the work that outlasts the handler which starts it.
type life struct {
	alive context.Context
	work  *workGroup
}

type lifeKey struct{}

func lifeOf(request context.Context) *life { return request.Value(lifeKey{}).(*life) }

// workGroup is a WaitGroup that can turn latecomers away: an HTTP/2 handler may start after its connection has closed.
type workGroup struct {
	sync.WaitGroup
	mu     sync.Mutex // guards closed
	closed bool
}

func (g *workGroup) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.enter() {
			defer g.Done()
			next.ServeHTTP(w, r)
		}
	})
}

func (g *workGroup) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.Add(1)
	}
	return !g.closed
}

func (g *workGroup) closeAndWait() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.Wait()
}

// connection is what a handler knows of its socket.
type connection struct {
	net.Conn
	requests atomic.Int64
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{Conn: conn})
}

func countRequest(ctx context.Context) {
	if c, ok := ctx.Value(connectionKey{}).(*connection); ok {
		c.requests.Add(1)
	}
}

// resetIfReused does what a client sees when its request crosses the closing of an idle connection.
func resetIfReused(ctx context.Context) {
	c, ok := ctx.Value(connectionKey{}).(*connection)
	if !ok || c.requests.Load() == 1 {
		return
	}
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // if that fails, a plain close will do
	}
	c.Close()
	panic(http.ErrAbortHandler)
}
