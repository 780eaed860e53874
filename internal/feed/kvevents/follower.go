package kvevents

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

const (
	dialTimeout = 5 * time.Second
	// The pause between two dials doubles from the first of these to the second.
	minRedial, maxRedial = 50 * time.Millisecond, time.Second
	// warnEvery spaces the warnings about one stream.
	warnEvery = time.Minute
)

// follower keeps one rank's stream connected, and tells the router whether it can be relied on.
type follower struct {
	source
	feed        *Feed
	rank, ranks int
	keying      catalog.Keying
	counters    *Counters
	log         *slog.Logger

	stop               context.CancelFunc
	stopped, contacted chan struct{}
	connected          atomic.Bool
	trouble            atomic.Pointer[string]

	// Owned by run.
	sequence
	decoder    kvevent.Decoder
	translator translator
	warnedAt   time.Time

	mu        sync.Mutex // guards the fields below, and orders what the router is told
	lagging   error      // why events may be missing, or nil
	ambiguous bool       // its events cannot tell adapters apart
	unnamed   bool       // nor can they, since they have no names
	withheld  bool       // the router has been told not to use the mirror
}

var (
	errConnecting = errors.New("connecting")
	errReplaying  = errors.New("replaying the events that were missed")
	errAwaiting   = errors.New("connected, and waiting for a batch to show where the stream stands")
	errAdapters   = errors.New("the engine's events do not tell its LoRA adapters' blocks apart")
)

func newFollower(f *Feed, rank, ranks int, s source, keying catalog.Keying, counters *Counters) *follower {
	w := &follower{
		source: s, feed: f, rank: rank, ranks: ranks, keying: keying, counters: counters, log: f.engine.Log,
		stopped: make(chan struct{}), contacted: make(chan struct{}), lagging: errConnecting,
	}
	if w.trouble.Store(new(errConnecting.Error())); ranks > 1 {
		w.log = w.log.With("rank", rank)
	}
	return w
}

func (w *follower) start(ctx context.Context) {
	ctx, w.stop = context.WithCancel(ctx)
	go func() {
		defer close(w.stopped)
		w.run(ctx)
	}()
}

func (w *follower) run(ctx context.Context) {
	contacted := sync.OnceFunc(func() { close(w.contacted) })
	defer contacted()
	connect := w.dial
	if w.listen != (zmtp.Endpoint{}) {
		door := w.feed.listeners.register(w.listen, hostOf(w.feed.config), w.feed.config.Address == "")
		defer door.close()
		connect = door.await
		contacted() // the engine comes when it will
	}
	for pause := minRedial; ctx.Err() == nil; pause = min(2*pause, maxRedial) {
		began := time.Now()
		conn, err := connect(ctx)
		if err == nil {
			err = w.read(ctx, conn, contacted)
		}
		if contacted(); errors.Is(err, zmtp.ErrTooLarge) || errors.Is(err, zmtp.ErrProtocol) {
			w.counters.Faults.Add(1)
		}
		w.lag(fmt.Errorf("no connection: %w", err))
		if ctx.Err() == nil && w.feed.engine.Up() && pause == maxRedial {
			w.warn("routing on the approximate index, since the engine's KV events cannot be reached; " +
				"open the port, or set kv_events for the replica: " + err.Error())
		}
		if time.Since(began) > 2*dialTimeout {
			pause = minRedial
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

func (w *follower) dial(ctx context.Context) (*zmtp.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return zmtp.Dial(ctx, w.live, zmtp.Sub, zmtp.Options{})
}

// read takes a connection's messages until it fails.
func (w *follower) read(ctx context.Context, conn *zmtp.Conn, contacted func()) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := conn.Subscribe(""); err != nil {
		return err
	}
	w.connected.Store(true)
	defer w.connected.Store(false)
	w.log.Debug("connected to the engine's KV events")
	if w.lag(errAwaiting); w.catchUp(ctx, true) {
		w.lag(nil)
	}
	contacted()
	for {
		frames, err := conn.Recv()
		if err != nil {
			return err
		}
		seq, payload, err := kvevent.ParseMessage(frames)
		if err != nil {
			w.fault(err)
			continue
		}
		w.receive(ctx, seq, payload)
		w.lag(nil)
	}
}

// apply gives a batch to the router.
func (w *follower) apply(payload []byte) {
	w.counters.Batches.Add(1)
	batch, err := w.decoder.Decode(payload)
	if err == nil && w.ranks > 1 && batch.Rank >= 0 && batch.Rank != w.rank {
		err = fmt.Errorf("it is from rank %d: each rank needs a socket of its own", batch.Rank)
	}
	if err != nil {
		w.fault(err)
		return
	}
	t, engine := &w.translator, w.feed.engine
	events := batch.Events
	if engine.Kind() == probe.SGLang { // whose clear empties every tier
		for i, e := range batch.Events {
			if e.Type == kvevent.Cleared {
				events = batch.Events[i+1:]
				w.restart(true)
			}
		}
	}
	translated, err := t.translate(events)
	w.counters.Skipped.Add(t.skipped)
	if err == nil && !engine.Dispatcher.Apply(engine.Replica, w.rank, translated) {
		err = errors.New("it stores more than an engine can hold")
	}
	if err != nil {
		w.fault(err)
	}
	if t.unnamedAdapters {
		w.tell(func() { w.unnamed = true })
	}
}

// fault gives up what is known of the cache, because a batch is lost.
func (w *follower) fault(err error) {
	w.counters.Faults.Add(1)
	w.restart(false)
	w.warn("routing on the approximate index until the cache has turned over, since a batch of KV events is unusable: " + err.Error())
}

func (w *follower) warn(message string) {
	if time.Since(w.warnedAt) > warnEvery {
		w.warnedAt = time.Now()
		w.log.Warn(message)
	}
}

// restart begins the mirror anew. empty says that the cache is empty too.
func (w *follower) restart(empty bool) {
	w.translator = translator{keying: w.keying, groups: w.translator.groups, digests: w.translator.digests, out: w.translator.out}
	news := fleet.StreamJoined
	if empty {
		news = fleet.StreamWhole
	}
	w.tell(func() {
		w.feed.engine.Dispatcher.Follow(w.feed.engine.Replica, w.rank, news)
		w.withheld = false
	})
}

func (w *follower) lag(reason error) { w.tell(func() { w.lagging = reason }) }

func (w *follower) setAmbiguous(ambiguous bool) { w.tell(func() { w.ambiguous = ambiguous }) }

// tell makes a change, and lets the router know if that changes whether the mirror can be used.
func (w *follower) tell(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	reason, text := w.lagging, ""
	if reason == nil && (w.ambiguous || w.unnamed) {
		reason = errAdapters
	}
	if reason != nil {
		text = reason.Error()
	}
	if text != *w.trouble.Load() {
		w.trouble.Store(new(text))
	}
	if withhold := reason != nil; withhold != w.withheld {
		news := fleet.StreamCaughtUp
		if w.withheld = withhold; withhold {
			news = fleet.StreamBehind
		}
		w.feed.engine.Dispatcher.Follow(w.feed.engine.Replica, w.rank, news)
	}
}
