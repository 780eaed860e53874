package monitor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/feed/probe"
)

const (
	// listEveryProbes is how many probe intervals pass between two readings of an engine's model list.
	listEveryProbes = 2
	// minListGap spaces the readings that requests ask for.
	minListGap = 50 * time.Millisecond
)

var errNoModels = errors.New("it lists no model yet")

type models struct {
	turn    chan struct{} // held for a reading, and guards the rest
	began   time.Time     // of the last one
	err     error
	listing trouble
}

func (m *Monitor) keepListing(ctx context.Context) {
	repeat(ctx, listEveryProbes*m.rules().Interval, func() time.Duration {
		if m.Up() {
			_ = m.list(ctx, time.Now()) // the last list stands
		}
		return listEveryProbes * m.rules().Interval
	})
}

// StillServes reports whether the engine lists a model for which it has just answered 404.
func (m *Monitor) StillServes(ctx context.Context, model string) bool {
	if slices.Contains(m.Entry.Serves(), model) {
		_ = m.list(ctx, time.Now()) // the last list stands
	}
	return slices.Contains(m.Entry.Serves(), model)
}

// list brings the catalog's entry up to date as of the given time, and returns why it could not.
func (m *Monitor) list(ctx context.Context, asOf time.Time) error {
	l := &m.models
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.began.After(asOf) {
		return l.err
	}
	select {
	case <-time.After(min(minListGap, m.rules().Interval) - time.Since(l.began)):
	case <-ctx.Done():
		return ctx.Err()
	}
	began := time.Now()
	listCtx, cancel := context.WithTimeout(ctx, m.rules().Timeout)
	defer cancel()
	listed, err := m.Probe.Models(listCtx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if l.began, l.err = began, err; err == nil {
		cards := make([]catalog.Card, len(listed))
		for i, card := range listed {
			if cards[i] = catalog.Card(card); card.OwnedBy == probe.VLLM || card.OwnedBy == probe.SGLang {
				m.kind.Store(card.OwnedBy)
			}
		}
		m.Entry.Lists(cards)
		err = when(len(cards) == 0, errNoModels)
	} else if probe.Refused(err) {
		return err // the health check says so
	}
	l.listing.note(ctx, m.Log, err, "cannot learn the replica's models", "the replica lists its models again")
	return l.err
}
