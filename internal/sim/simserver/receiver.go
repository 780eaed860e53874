package simserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	noticeTimeout  = 5 * time.Second // for a renewal or a release
	maxParcelBytes = 1 << 10
)

// receive gets g's KV once g has blocks for it, and keeps its lease alive until then. However that ends, it tells the
// sender to let go.
func (s *Server) receive(alive context.Context, g *generation) {
	l := g.leg
	defer s.notify(alive, http.MethodDelete, l)
	if !s.renewUntil(l, l.allocated) {
		return
	}
	p, err := s.pull(l)
	if err != nil {
		if g.driver.fail(g, transferFailed("%v", err)) {
			s.traffic.failedTransfers.Add(1)
		}
		return
	}
	g.driver.supply(g, p.CachedTokens)
	s.renewUntil(l, l.arrived)
}

// renewUntil reports false if the request leaves the engine first.
func (s *Server) renewUntil(l *leg, reached <-chan struct{}) bool {
	for beat := time.Tick(s.heartbeat()); ; {
		select {
		case <-reached:
			return true
		case <-l.retired.Done():
			return false
		case <-beat:
			s.notify(l.retired, http.MethodPut, l)
		}
	}
}

func (s *Server) pull(l *leg) (p parcel, err error) {
	timeout := s.config.Disaggregation.Timeout
	ctx, cancel := context.WithTimeoutCause(l.retired, timeout, fmt.Errorf("it sent nothing within %v", timeout))
	defer cancel()
	resp, err := s.askSender(ctx, http.MethodGet, l)
	if err != nil {
		return p, fmt.Errorf("the prefill engine at %.300s: %w", l.sender(), err)
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusGone:
		return p, errors.New("the prefill engine holds no such blocks: they were read before, their lease has ended, or its request was aborted")
	case resp.StatusCode != http.StatusOK || json.UnmarshalRead(io.LimitReader(resp.Body, maxParcelBytes), &p) != nil:
		return p, fmt.Errorf("%.300s is not the side channel of a simulator", l.sender())
	case p.Prompt != l.prompt:
		return p, errors.New("the prefill engine computed another prompt")
	case s.Faults().has(FailedPull):
		return p, errors.New("a simulated fault is on")
	}
	return p, nil
}

// notify is for what the lease makes up for if it is lost.
func (s *Server) notify(ctx context.Context, method string, l *leg) {
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	if resp, err := s.askSender(ctx, method, l); err == nil {
		resp.Body.Close()
	}
}

func (l *leg) sender() string { return net.JoinHostPort(l.host, strconv.Itoa(l.port)) }

func (s *Server) askSender(ctx context.Context, method string, l *leg) (*http.Response, error) {
	if !mayContact(s.config.Disaggregation.Host, l.host) {
		return nil, errors.New("a simulator that listens on loopback contacts only loopback; see --host")
	}
	to := url.URL{Scheme: "http", Host: l.sender(), Path: kvPath + l.id}
	req, err := http.NewRequestWithContext(ctx, method, to.String(), nil)
	if err != nil {
		return nil, err
	}
	return s.peers.RoundTrip(req)
}

func mayContact(own, peer string) bool {
	loopback := func(host string) bool {
		ip, err := netip.ParseAddr(host)
		return host == "localhost" || err == nil && ip.IsLoopback()
	}
	return !loopback(own) || loopback(peer)
}

// rejected does what vLLM does for a decode request that it refuses, unless its web framework did so first.
func (s *Server) rejected(ctx context.Context, l *leg, err *openai.Error) {
	if l != nil && !l.sends && !l.started && s.config.Manner == VLLM && err.Type != schemaError {
		life := lifeOf(ctx)
		life.work.Go(func() { s.notify(life.alive, http.MethodDelete, l) })
	}
}

func (d *driver) supply(g *generation, senderCached int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	g.leg.senderCached = senderCached
	d.engine.Supply(&g.request, d.now())
}

// announceTransfers follows each BeginStep, under the lock.
func (d *driver) announceTransfers() {
	allocated, arrived := d.engine.Transfers()
	for _, r := range allocated {
		signal(r.Owner.(*generation).leg.allocated)
	}
	for _, r := range arrived {
		signal(r.Owner.(*generation).leg.arrived)
	}
}
