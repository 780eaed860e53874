// Package simserver puts the simulated engine behind real sockets, with the routes, wire format and metrics of vLLM
// or SGLang, and with faults that a test can switch on. It may import the engine core, prompt, wire and kv.
package simserver

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// Stats are the engine's gauges and counters.
type Stats = engine.Stats

// Server is one simulated server. It is safe for concurrent use.
type Server struct {
	config          Config
	epoch           time.Time // zero on the ranks' timeline
	ranks           []*driver
	turn            atomic.Uint64 // of the requests that named no rank
	vocabulary      vocabulary
	routes          routes
	fingerprint     string
	scratch         sync.Pool // of *scratch
	serving, served atomic.Bool

	faults     *switchboard
	cacheEpoch atomic.Uint64 // part of every block's hash, so that raising it hides all that is cached
	traffic    traffic
	adapters   adapters
	responses  shelf[string, *response]
	tokenized  shelf[kv.Hash, string] // texts, by their tokens

	offers offers
	side   net.Listener   // nil unless it may send KV
	peers  http.Transport // to the side channels of others
}

// New checks config and returns a server with an empty cache. It starts nothing, but binds the event sockets and
// the side channel, which Serve closes.
func New(config Config) (*Server, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	var err error
	if config.Encoder == nil {
		if config.Encoder, err = prompt.Load(prompt.Sim, prompt.Options{}); err != nil {
			return nil, err
		}
	}
	vocabulary, err := newVocabulary(config.Encoder)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, epoch: time.Now(), vocabulary: vocabulary, fingerprint: fingerprint(config), faults: newSwitchboard()}
	for _, adapter := range config.Adapters {
		if err := s.LoadAdapter(adapter); err != nil {
			return nil, fmt.Errorf("--lora-modules: %w", err)
		}
	}
	s.Enable(config.Faults)
	s.scratch.New = func() any { return new(scratch) }
	s.routes = s.newRoutes()
	if err := s.bindSideChannel(); err != nil {
		return nil, err
	}
	if err := s.addRanks(); err != nil {
		if s.side != nil {
			s.side.Close()
		}
		return nil, err
	}
	return s, nil
}

func (s *Server) bindSideChannel() (err error) {
	d := s.config.Disaggregation
	s.offers.byID, s.peers.IdleConnTimeout, s.peers.MaxIdleConnsPerHost = map[string]*offer{}, DefaultIdleTimeout, 64
	if d.Role == Unified || d.Role == Decode && s.config.Manner == SGLang {
		return nil
	}
	if s.side, err = net.Listen("tcp", net.JoinHostPort(d.Host, strconv.Itoa(d.Port))); err != nil {
		return fmt.Errorf("the port for KV transfers cannot be opened; on SGLang, choose another with --disaggregation-bootstrap-port: %w", err)
	}
	return nil
}

func (s *Server) addRanks() error {
	for rank := range s.config.DataParallelSize {
		d, err := newDriver(s.config.Engine, s.config.MaxQueued, s.faults)
		if err != nil {
			return err
		}
		d.rank, d.epoch = rank, s.epoch
		s.ranks = append(s.ranks, d)
	}
	if !s.config.KVEvents.enabled() {
		return nil
	}
	publishers, err := bindPublishers(s.config)
	for rank, p := range publishers {
		s.ranks[rank].announcer = newAnnouncer(s.config, rank, p)
		s.ranks[rank].announceClear()
	}
	return err
}
