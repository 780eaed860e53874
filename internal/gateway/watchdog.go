package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

// watchdogTicks is how often the watchdog looks within the shorter of its limits.
const watchdogTicks = 8

var errIdle = errors.New("its answer stopped for longer than server.stream_idle_timeout")

// watchdog ends an answer whose engine has stopped making it, or whose client has stopped taking it. The relay only
// counts, so that a chunk costs no timer and no reading of the clock.
type watchdog struct {
	outputs atomic.Uint32 // silence counts from the first
	writes  atomic.Uint32 // odd during one

	mu    sync.Mutex // guards timer, and keeps the response from being touched after unwatch
	timer *time.Timer
}

func (d *watchdog) watch(limits *config.Server, w http.ResponseWriter, cancel context.CancelCauseFunc) {
	tick := min(limits.StreamIdleTimeout, limits.ClientWriteTimeout) / watchdogTicks
	var outputs, writes uint32
	var quiet, blocked time.Duration
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timer = time.AfterFunc(tick, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.timer == nil {
			return
		}
		lastOutputs, lastWrites := outputs, writes
		outputs, writes = d.outputs.Load(), d.writes.Load()
		if blocked += tick; writes != lastWrites || writes%2 == 0 {
			blocked = 0
		}
		if quiet += tick; outputs != lastOutputs || outputs == 0 || blocked > 0 {
			quiet = 0
		}
		switch {
		case blocked >= limits.ClientWriteTimeout:
			cancel(errClientGone)
			_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0)) // it fails only on a lost connection
		case quiet >= limits.StreamIdleTimeout:
			cancel(errIdle)
		default:
			d.timer.Reset(tick)
		}
	})
}

func (d *watchdog) unwatch() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timer.Stop()
	d.timer = nil
}
