package kvevent

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

// vLLM's defaults.
const (
	DefaultBufferSteps   = 10_000
	DefaultHighWaterMark = 100_000
)

const (
	maxPeers        = 1024 // on each of the two sockets
	maxRequestBytes = 4096 // a subscription or a request for a replay
	retryInterval   = 100 * time.Millisecond
	replayStall     = 30 * time.Second // a client that reads nothing for this long is cut off
)

// PublisherConfig mirrors vLLM's --kv-events-config, for one rank.
type PublisherConfig struct {
	// Endpoint is bound if Binds says so or Bind is set. Otherwise the publisher connects to it, again and again.
	Endpoint zmtp.Endpoint
	Bind     bool
	// ReplayEndpoint is always bound. The zero value means no replay.
	ReplayEndpoint zmtp.Endpoint
	// ReplayWithoutTopic answers in the layout of older engines.
	ReplayWithoutTopic bool

	Topic         string
	BufferSteps   int // batches kept for replay; 0 means DefaultBufferSteps
	HighWaterMark int // messages queued for one subscriber, past which it misses them; 0 means DefaultHighWaterMark
}

// Binds reports whether vLLM binds e rather than connects to it. Note that it connects to 0.0.0.0, and binds ::1.
// Port 0, to which nobody can connect, is bound on any host.
func Binds(e zmtp.Endpoint) bool {
	return e.Network == "unix" || e.Host == "*" || strings.Contains(e.Host, "::") || e.Port == 0
}

// Publisher is an engine's side of the event stream. Its methods may be called concurrently, and none waits for a peer.
type Publisher struct {
	config       PublisherConfig
	live, replay net.Listener // nil if not bound

	mu          sync.Mutex // guards the rest, and the subscribers' topics and queues
	next        uint64
	buffer      [][]byte // the payloads that came just before next
	subscribers map[*subscriber]struct{}
	dropped     uint64
}

// NewPublisher binds the sockets. Run serves and closes them; Close does if Run is never called.
func NewPublisher(config PublisherConfig) (*Publisher, error) {
	if config.Endpoint == (zmtp.Endpoint{}) {
		return nil, errors.New("a KV event publisher needs an endpoint")
	}
	if config.BufferSteps < 0 || config.HighWaterMark < 0 {
		return nil, errors.New("a KV event publisher's buffer_steps and hwm cannot be negative")
	}
	config.BufferSteps = cmp.Or(config.BufferSteps, DefaultBufferSteps)
	config.HighWaterMark = cmp.Or(config.HighWaterMark, DefaultHighWaterMark)
	p := &Publisher{config: config, subscribers: map[*subscriber]struct{}{}}

	var err error
	if config.Bind || Binds(config.Endpoint) {
		if p.live, err = zmtp.Listen(config.Endpoint); err != nil {
			return nil, err
		}
		p.config.Endpoint = config.Endpoint.Bound(p.live)
	}
	if config.ReplayEndpoint != (zmtp.Endpoint{}) {
		if p.replay, err = zmtp.Listen(config.ReplayEndpoint); err != nil {
			p.Close()
			return nil, err
		}
		p.config.ReplayEndpoint = config.ReplayEndpoint.Bound(p.replay)
	}
	return p, nil
}

// Config returns the settings in force, with defaults filled in and the chosen ports in the place of 0.
func (p *Publisher) Config() PublisherConfig { return p.config }

// Close releases the bound sockets.
func (p *Publisher) Close() {
	for _, l := range []net.Listener{p.live, p.replay} {
		if l != nil {
			l.Close()
		}
	}
}

// Run serves until ctx ends, and returns when its sockets are closed and its goroutines done. What is still queued for
// a subscriber is lost, as it is when an engine stops.
func (p *Publisher) Run(ctx context.Context) {
	var wg sync.WaitGroup
	if p.live != nil {
		wg.Go(func() { accept(ctx, p.live, zmtp.Pub, p.serveSubscriber) })
	} else {
		wg.Go(func() { p.connect(ctx) })
	}
	if p.replay != nil {
		wg.Go(func() { accept(ctx, p.replay, zmtp.Router, p.serveReplays) })
	}
	<-ctx.Done()
	p.Close()
	wg.Wait()
}

func accept(ctx context.Context, l net.Listener, kind zmtp.Kind, serve func(*zmtp.Conn)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	slots := make(chan struct{}, maxPeers)
	for {
		nc, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			pause(ctx)
			continue
		}
		select {
		case slots <- struct{}{}:
			wg.Go(func() {
				defer func() { <-slots }()
				if conn, err := zmtp.Handshake(ctx, nc, kind, zmtp.Options{MaxMessageBytes: maxRequestBytes}); err == nil {
					serveUntilDone(ctx, conn, serve)
				}
			})
		default:
			nc.Close()
		}
	}
}

func (p *Publisher) connect(ctx context.Context) {
	for ; ctx.Err() == nil; pause(ctx) {
		if conn, err := zmtp.Dial(ctx, p.config.Endpoint, zmtp.Pub, zmtp.Options{MaxMessageBytes: maxRequestBytes}); err == nil {
			serveUntilDone(ctx, conn, p.serveSubscriber)
		}
	}
}

func serveUntilDone(ctx context.Context, conn *zmtp.Conn, serve func(*zmtp.Conn)) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	serve(conn)
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(retryInterval):
	}
}

// Publish numbers payload, which may be any bytes, keeps it for replay and queues it for the subscribers. The caller
// must not change it afterwards.
func (p *Publisher) Publish(payload []byte) (seq uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	seq = p.record(payload)
	p.fanOut([][]byte{[]byte(p.config.Topic), seqFrame(seq), payload})
	return seq
}

// Withhold is Publish for a batch that the live stream loses: only a replay brings it.
func (p *Publisher) Withhold(payload []byte) (seq uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.record(payload)
}

// PublishFrames queues any message, with no number and no replay. The caller must not change the frames afterwards.
func (p *Publisher) PublishFrames(topic []byte, rest ...[]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fanOut(append([][]byte{topic}, rest...))
}

func (p *Publisher) record(payload []byte) uint64 {
	if p.replay != nil {
		if len(p.buffer) == p.config.BufferSteps {
			p.buffer[0], p.buffer = nil, p.buffer[1:]
		}
		p.buffer = append(p.buffer, payload)
	}
	p.next++
	return p.next - 1
}

// serveReplays answers one client's requests. Like the engines, it meets a malformed one with silence.
func (p *Publisher) serveReplays(conn *zmtp.Conn) {
	for {
		request, err := conn.Recv()
		if err != nil {
			return
		}
		if len(request) == 2 && len(request[1]) == 8 && p.answer(conn, binary.BigEndian.Uint64(request[1])) != nil {
			return
		}
	}
}

func (p *Publisher) answer(conn *zmtp.Conn, from uint64) error {
	p.mu.Lock()
	oldest := p.next - uint64(len(p.buffer))
	from = min(max(from, oldest), p.next)
	payloads := slices.Clone(p.buffer[from-oldest:])
	p.mu.Unlock()

	send := func(topic string, seq uint64, payload []byte) error {
		if err := conn.SetDeadline(time.Now().Add(replayStall)); err != nil {
			return err
		}
		if p.config.ReplayWithoutTopic {
			return conn.Send(nil, seqFrame(seq), payload)
		}
		return conn.Send(nil, []byte(topic), seqFrame(seq), payload)
	}
	for i, payload := range payloads {
		if err := send(p.config.Topic, from+uint64(i), payload); err != nil {
			return err
		}
	}
	if err := send("", endSeq, nil); err != nil {
		return err
	}
	return conn.SetDeadline(time.Time{})
}
