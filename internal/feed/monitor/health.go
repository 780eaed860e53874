package monitor

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// inquestDelay lets a dying process close its port before it is probed, and spaces the probes that failures ask for.
const inquestDelay = 50 * time.Millisecond

var errAsleep = errors.New("it is asleep: POST to its /wake_up")

type health struct {
	wake    chan struct{}
	inquest atomic.Pointer[Inquest] // the one that the next probe will answer

	// Owned by the loop that probes.
	checked  bool
	gone     bool   // the port has been closed since the last probe that passed
	signs    uint64 // of life, at the last probe
	passedAt time.Time
	sluggish trouble
}

// Inquest is the question whether an engine died of a request that it has just failed.
type Inquest struct {
	done chan struct{}
	died bool
}

// Inquire has the engine probed out of turn.
func (m *Monitor) Inquire() *Inquest {
	for {
		if open := m.health.inquest.Load(); open != nil {
			return open
		}
		if fresh := (&Inquest{done: make(chan struct{})}); m.health.inquest.CompareAndSwap(nil, fresh) {
			select {
			case m.health.wake <- struct{}{}:
			default:
			}
			return fresh
		}
	}
}

// Died waits for the finding. It reports false if ctx ends first.
func (q *Inquest) Died(ctx context.Context) bool {
	select {
	case <-q.done:
	case <-ctx.Done():
	}
	select {
	case <-q.done:
		return q.died
	default:
		return false
	}
}

// Cleared reports whether the engine has been found alive.
func (q *Inquest) Cleared() bool {
	select {
	case <-q.done:
		return !q.died
	default:
		return false
	}
}

func (m *Monitor) keepChecking(ctx context.Context) {
	timer := time.NewTimer(rand.N(m.rules().Interval))
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.health.wake:
			timer.Reset(min(inquestDelay, m.rules().Interval))
		case <-timer.C:
			m.check(ctx)
			timer.Reset(m.rules().Interval)
		}
	}
}

// check probes the engine, answers the open inquest, and tells the router.
func (m *Monitor) check(ctx context.Context) {
	h := &m.health
	inquest := h.inquest.Swap(nil)
	if inquest != nil {
		defer close(inquest.done)
	}
	probeCtx, cancel := context.WithTimeout(ctx, m.rules().Timeout)
	err := m.Probe.Health(probeCtx)
	slow := err != nil && probeCtx.Err() != nil
	cancel()
	if ctx.Err() != nil {
		return
	}
	wasUp := m.Dispatcher.Up(m.Replica)
	if m.up.Load() && !wasUp {
		h.gone = true
		m.Log.Warn("replica is down, and joins once it answers: its port was found closed")
	}
	_, answered := errors.AsType[*probe.StatusError](err)
	result, err := m.judge(ctx, err, slow, wasUp)
	broken := result == fleet.Failed && !slow
	if inquest != nil {
		wasWell := time.Since(h.passedAt) < 2*(m.rules().Interval+m.rules().Timeout)
		inquest.died = probe.Refused(err) || broken && wasWell
	} else if broken && !answered && wasUp {
		m.Inquire() // a broken connection may be the end of the process
	}

	up := m.Dispatcher.Probed(m.Replica, result)
	switch {
	case up && !wasUp:
		m.joins.Add(1)
		m.Log.Info("replica is up")
	case !up && err != nil && (wasUp || !h.checked): // one that has been removed stays down though it passes
		m.Log.Warn("replica is down, and joins once it answers: " + err.Error())
	}
	h.checked = true
	m.up.Store(up)
}

// judge turns a probe's error into the router's result and its cause. An engine that is joining is first asked what it
// serves and how large its cache is: another one may have taken over the address.
func (m *Monitor) judge(ctx context.Context, err error, slow, wasUp bool) (fleet.Probe, error) {
	h, signs := &m.health, m.signsOfLife()
	working := signs != h.signs
	h.signs = signs
	if err == nil && !wasUp {
		m.scrape(ctx)
	}
	switch {
	case err == nil && m.metrics.asleep.Load():
		return fleet.Closed, errAsleep // and its cache is gone
	case err == nil:
		if !wasUp && m.list(ctx, time.Now()) != nil && (h.gone || !h.checked) {
			m.Entry.Unlisted()
		}
		h.gone, h.passedAt = false, time.Now()
		h.sluggish.note(ctx, m.Log, nil, "", "the replica answers its probes again")
		return fleet.Passed, nil
	case probe.Refused(err):
		h.gone = true
		return fleet.Closed, err
	case slow && working && !h.gone: // an engine that is too busy for a probe, and yet makes tokens, is alive
		h.sluggish.note(ctx, m.Log, err, "replica fails its probes but makes tokens, so it stays in rotation", "")
		return fleet.Passed, err
	}
	return fleet.Failed, err
}
