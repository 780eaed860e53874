package simserver

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// offer is one transfer as its sender sees it. With SGLang either leg may come first.
type offer struct {
	id string
	// These are closed when the receiver has asked for the KV, when that exists, and when the transfer is over.
	wanted, ready, dropped chan struct{}
	g                      *generation // set before ready is closed
	hasSender, hasReceiver bool        // guarded by the lock of offers
}

// offers are the transfers under way.
type offers struct {
	mu   sync.Mutex // guards byID
	byID map[string]*offer
}

// enter adds one leg to a transfer, which it opens unless limit are open. It returns nil if it cannot, or if the transfer
// has had that leg: each is used once.
func (os *offers) enter(id string, sender bool, limit int) *offer {
	os.mu.Lock()
	defer os.mu.Unlock()
	o := os.byID[id]
	if o == nil && len(os.byID) < limit {
		o = &offer{id: id, wanted: make(chan struct{}), ready: make(chan struct{}), dropped: make(chan struct{})}
		os.byID[id] = o
	}
	switch {
	case o == nil, sender && o.hasSender, !sender && o.hasReceiver:
		return nil
	case sender:
		o.hasSender = true
	default:
		o.hasReceiver = true
		close(o.wanted)
	}
	return o
}

func (os *offers) find(id string) *offer {
	os.mu.Lock()
	defer os.mu.Unlock()
	return os.byID[id]
}

// drop ends a transfer. It may be repeated, and given nil.
func (os *offers) drop(o *offer) {
	os.mu.Lock()
	defer os.mu.Unlock()
	if o != nil && os.byID[o.id] == o {
		delete(os.byID, o.id)
		close(o.dropped)
	}
}

func (s *Server) startSending(ctx context.Context, life *life, g *generation) *openai.Error {
	o := s.offers.enter(g.leg.id, true, s.config.MaxQueued)
	if o == nil {
		return transferFailed("its id is in use, or %d transfers are open", s.config.MaxQueued)
	}
	defer func() {
		if !g.leg.started {
			s.offers.drop(o)
		}
	}()
	if s.config.Manner == SGLang {
		if err := s.awaitReceiver(ctx, o); err != nil {
			return err
		}
	}
	err := g.driver.submit(g)
	if err == nil {
		g.leg.started = true
		life.work.Go(func() { s.keep(life.alive, o, g) })
	}
	return err
}

// awaitReceiver holds SGLang's prefill back until the decode engine has blocks for it.
func (s *Server) awaitReceiver(ctx context.Context, o *offer) *openai.Error {
	s.traffic.awaitingDecode.Add(1)
	defer s.traffic.awaitingDecode.Add(-1)
	timeout := s.config.Disaggregation.Timeout
	for expired := time.After(timeout); ; {
		faults := s.faults.Load()
		if faults.on.has(Dead) {
			return engineFailure()
		}
		select {
		case <-o.wanted:
			return nil
		case <-o.dropped:
			return receiverLeft()
		case <-expired:
			return transferFailed("no decode engine came to room %s within %v", o.id, timeout)
		case <-ctx.Done():
			panic(http.ErrAbortHandler)
		case <-faults.changed:
		}
	}
}

func receiverLeft() *openai.Error {
	return transferFailed("the decode engine has given up the request")
}

// keep offers g's blocks from when they are computed until they have been read, or their lease ends.
func (s *Server) keep(ctx context.Context, o *offer, g *generation) {
	defer s.offers.drop(o)
	defer g.driver.release(g)
	select {
	case <-g.leg.retired.Done():
	case <-o.dropped:
		g.driver.fail(g, receiverLeft())
		return
	}
	if !g.driver.holds(g) {
		return
	}
	o.g = g
	close(o.ready)
	for beat := time.Tick(s.heartbeat()); g.driver.holds(g); {
		select {
		case <-beat:
		case <-o.dropped:
			return
		case <-ctx.Done():
			return
		}
	}
}

// heartbeat is how often vLLM renews a lease.
func (s *Server) heartbeat() time.Duration {
	return max(s.config.Engine.Transfer.Lease/6, time.Millisecond)
}

// SideChannelPort returns the port on which other simulators ask this one for KV, or 0 if it sends none.
func (s *Server) SideChannelPort() int {
	if s.side == nil {
		return 0
	}
	return s.side.Addr().(*net.TCPAddr).Port
}

// sideChannel stands for NIXL and for SGLang's bootstrap server. Only simulators speak its protocol.
func (s *Server) sideChannel() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(http.MethodGet+" "+kvPath+"{id}", s.serveKV)
	mux.HandleFunc(http.MethodPut+" "+kvPath+"{id}", func(_ http.ResponseWriter, r *http.Request) {
		if o := s.offers.find(r.PathValue("id")); o != nil && isClosed(o.ready) {
			o.g.driver.renew(o.g)
		}
	})
	mux.HandleFunc(http.MethodDelete+" "+kvPath+"{id}", func(_ http.ResponseWriter, r *http.Request) {
		s.offers.drop(s.offers.find(r.PathValue("id")))
	})
	return mux
}

const kvPath = "/kv/"

// parcel stands for a prompt's KV.
type parcel struct {
	Prompt       kv.Hash
	CachedTokens int
}

func (s *Server) serveKV(w http.ResponseWriter, r *http.Request) {
	limit := 0 // vLLM's receiver never comes first
	if s.config.Manner == SGLang {
		limit = s.config.MaxQueued
	}
	o := s.offers.enter(r.PathValue("id"), false, limit)
	if o == nil {
		w.WriteHeader(http.StatusGone)
		return
	}
	select {
	case <-o.ready:
		if cached, held := o.g.driver.renew(o.g); held {
			writeValue(w, parcel{o.g.leg.prompt, cached})
			return
		}
	case <-o.dropped:
	case <-r.Context().Done():
	}
	s.offers.drop(o)
	w.WriteHeader(http.StatusGone)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// holds reports whether g has finished and still has its blocks.
func (d *driver) holds(g *generation) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.engine.Expire(d.now())
	return g.request.Holding()
}

func (d *driver) renew(g *generation) (cached int, held bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return g.cached, d.engine.Renew(&g.request, d.now())
}

func (d *driver) release(g *generation) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.engine.Release(&g.request)
}
