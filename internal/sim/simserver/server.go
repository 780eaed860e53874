// Package simserver puts the simulated engine behind real sockets, with the routes, wire format and metrics of vLLM
// or SGLang, and with faults that a test can switch on. It may import the engine core, prompt, wire and kv.
package simserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

const (
	// DefaultMaxBodyBytes is twice the gateway's own default, so that the gateway's limit is the one that is met.
	DefaultMaxBodyBytes = 128 << 20
	// DefaultMaxQueued is far above any useful load. vLLM's queue has no bound unless it is given one.
	DefaultMaxQueued = 1 << 16

	// DefaultIdleTimeout is both engines', which a client's pool must undercut.
	DefaultIdleTimeout = 5 * time.Second

	headerTimeout = time.Minute
)

// Config describes one simulated server.
type Config struct {
	Model string
	// ServedModelNames are the names that clients may ask for; answers and metrics carry the first. Empty means Model.
	ServedModelNames []string
	// Root is the model cards' path to the model, where a gateway looks for its tokenizer. Empty means Model.
	Root    string
	Engine  engine.Config
	Encoder *prompt.Encoder // nil means builtin:sim
	// PromptTokensDetails adds the cached tokens to each answer's usage.
	PromptTokensDetails bool
	// MaxQueued is the number of waiting requests at which a further one gets a 503. Zero means the default.
	MaxQueued int
	// MaxBodyBytes is the size above which a request gets a 413. Zero means the default.
	MaxBodyBytes int64

	// DataParallelSize is the number of ranks, each an Engine with its own cache, queue and events. Zero means one.
	DataParallelSize int
	KVEvents         KVEvents
	Disaggregation   Disaggregation

	Manner Manner
	// APIKeys are the bearer tokens that open the routes which the manner guards. With none, all are open.
	APIKeys  []string
	Adapters []Adapter
	// NoResponseStore forgets every answer of the Responses API, as vLLM does unless it is told otherwise.
	NoResponseStore bool
	// KeepAliveInterval is how long a stream may be silent before it gets a comment. Zero means for ever.
	KeepAliveInterval time.Duration
	// IdleTimeout is how long a connection stays open between requests. Zero means the default.
	IdleTimeout time.Duration

	Faults     Fault // those that are on from the start
	FaultSizes FaultSizes
}

// DefaultConfig approximates an 8B model on one 24 GB GPU.
func DefaultConfig() Config {
	return Config{
		Model:        "inferrail/sim-8b",
		Engine:       engine.DefaultConfig(),
		MaxQueued:    DefaultMaxQueued,
		MaxBodyBytes: DefaultMaxBodyBytes,
		FaultSizes:   FaultSizes{}.withDefaults(),
	}
}

// Validate reports the first thing wrong with c, by the name of the flag that sets it.
func (c Config) Validate() error {
	switch {
	case c.Model == "" || slices.Contains(c.ServedModelNames, ""):
		return errors.New("--model and --served-model-name must not be empty")
	case c.MaxQueued < 0:
		return fmt.Errorf("--max-num-queued-reqs must be positive, not %d", c.MaxQueued)
	case c.MaxBodyBytes < 0:
		return fmt.Errorf("the limit on a body's size must be positive, not %d", c.MaxBodyBytes)
	case slices.Contains(c.APIKeys, ""):
		return errors.New("--api-key must not be empty")
	case min(c.KeepAliveInterval, c.IdleTimeout, c.FaultSizes.HealthDelay, c.FaultSizes.MetricsDelay, c.FaultSizes.CommentInterval) < 0:
		return errors.New("--sse-keep-alive-interval, --slow-health-ms, --slow-metrics-ms and the other waits must not be negative")
	case c.FaultSizes.MetricsBytes < 0 || c.FaultSizes.MetricsBytes > maxMetricsBytes:
		return fmt.Errorf("--large-metrics-bytes must be from 1 to %d, not %d", maxMetricsBytes, c.FaultSizes.MetricsBytes)
	case c.DataParallelSize < 0 || c.DataParallelSize > maxRanks:
		return fmt.Errorf("--data-parallel-size must be from 1 to %d, not %d", maxRanks, c.DataParallelSize)
	}
	return cmp.Or(c.Engine.Validate(), c.Disaggregation.validate(), c.KVEvents.validate(c.Manner, max(c.DataParallelSize, 1)))
}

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
	config.ServedModelNames = slices.Clone(config.ServedModelNames)
	if len(config.ServedModelNames) == 0 {
		config.ServedModelNames = []string{config.Model}
	}
	config.Root = cmp.Or(config.Root, config.Model)
	config.MaxQueued = cmp.Or(config.MaxQueued, DefaultMaxQueued)
	config.MaxBodyBytes = cmp.Or(config.MaxBodyBytes, DefaultMaxBodyBytes)
	config.IdleTimeout = cmp.Or(config.IdleTimeout, DefaultIdleTimeout)
	config.APIKeys, config.FaultSizes = slices.Clone(config.APIKeys), config.FaultSizes.withDefaults()
	config.DataParallelSize, config.Engine.Events = max(config.DataParallelSize, 1), config.KVEvents.enabled()
	if config.Disaggregation = config.Disaggregation.withDefaults(); config.Manner == SGLang {
		config.Engine.Transfer.Lease = config.Disaggregation.Timeout
	}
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
