package roster

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

// A source tells a group of its replicas until ctx is done, and logs its own troubles. It tells whole sets, so that no
// change can be lost.
type source func(ctx context.Context, log *slog.Logger, tell func(census))

// census is a source's word on the whole group.
type census struct {
	entries  []entry // none unless it is certain
	trust    trust
	troubled bool // its log has a warning that still holds
}

type trust int

const (
	certain  trust = iota
	doubtful       // it found nothing, perhaps by mistake: only the members that are down leave
	unknown        // it could not ask: all stay
)

// entry is a replica as its source lists it.
type entry struct {
	config.Replica
	instance string // differs between engines that follow each other under one id and address, if the source can tell
	// An entry that is not ready does not join. If it is a member it gets no new request, but what is known of its cache
	// is kept: a busy engine fails readiness probes and comes back.
	ready bool
}

type identity struct{ id, address, instance string }

// seat is a member's place in its group.
type seat struct {
	*Member
	listed  bool
	outFrom time.Time // since when it has not been listed as ready, and zero while it is
}

type group struct {
	name     string
	roster   *Roster
	log      *slog.Logger
	source   source
	troubled atomic.Bool

	// Owned by the follow loop.
	seats    map[identity]*seat // those that are leaving too
	doubtful bool
}

func (r *Roster) addGroup(name string, s source) {
	r.groups = append(r.groups, &group{name: name, roster: r, log: r.log.With("group", name), source: s, seats: map[identity]*seat{}})
}

// Troubles returns, by the name of each group, a function that reports whether its name server or API server fails, or
// gives an answer that shows a mistake.
func (r *Roster) Troubles() map[string]func() bool {
	troubled := map[string]func() bool{}
	for _, g := range r.groups {
		troubled[g.name] = g.troubled.Load
	}
	return troubled
}

// follow applies what the source tells until ctx is done. It leaves unseen after the first census, and puts those members
// in it.
func (g *group) follow(ctx context.Context, unseen *sync.WaitGroup) {
	told := make(chan census)
	g.roster.running.Go(func() {
		g.source(ctx, g.log, func(c census) {
			select {
			case told <- c:
			case <-ctx.Done():
			}
		})
	})
	heard := sync.OnceFunc(unseen.Done)
	defer heard()
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case c := <-told:
			g.apply(ctx, c, unseen)
			heard()
			unseen = new(sync.WaitGroup)
		case <-again:
		}
		if again = nil; g.seeOut() {
			again = time.After(reapEvery)
		}
	}
}

// apply lets in the replicas that are new or back, and marks the members that are to leave.
func (g *group) apply(ctx context.Context, c census, unseen *sync.WaitGroup) {
	g.troubled.Store(c.troubled)
	if g.doubtful = c.trust == doubtful; c.trust != certain {
		return
	}
	listed, occupants := map[identity]entry{}, map[string]identity{}
	for _, e := range c.entries {
		who := identity{e.ID, e.Address, e.instance}
		listed[who], occupants[e.Address] = e, who
	}
	for who, s := range g.seats {
		e, ok := listed[who]
		s.listed = ok
		if e.ready {
			s.outFrom = time.Time{}
			if s.setLeaving(false) {
				s.Log.Info("replica is back in its group")
			}
		} else if s.outFrom.IsZero() {
			s.outFrom = time.Now()
		}
		if occupant, taken := occupants[who.address]; taken && occupant != who {
			s.leave() // its requests would reach another engine, perhaps of another model
		}
	}
	for _, e := range c.entries {
		if who := (identity{e.ID, e.Address, e.instance}); e.ready && g.seats[who] == nil {
			m, err := g.roster.add(e.Replica)
			if err != nil {
				g.log.Warn(err.Error())
				continue
			}
			g.seats[who] = &seat{Member: m, listed: true}
			g.roster.start(ctx, m, unseen)
		}
	}
}

// seeOut moves on the members that are to leave, and reports whether it has to be called again. They first wait for any
// newcomer's first look, so that a rollout never leaves a model without a replica.
func (g *group) seeOut() (again bool) {
	arriving := false
	for _, s := range g.seats {
		arriving = arriving || !s.seen.Load() && s.outFrom.IsZero()
	}
	for who, s := range g.seats {
		if g.doubtful && s.seen.Load() && !s.Up() {
			s.listed, s.outFrom = false, time.Now()
		}
		if s.outFrom.IsZero() {
			continue
		}
		if !arriving || time.Since(s.outFrom) >= firstLookWait {
			s.leave()
		}
		if s.Leaving() && !s.listed && g.roster.remove(s.Member) {
			delete(g.seats, who)
		} else if !s.Leaving() || !s.listed {
			again = true
		}
	}
	return again || g.doubtful && len(g.seats) > 0
}

func (s *seat) leave() {
	if !s.setLeaving(true) {
		return
	}
	if s.listed {
		s.Log.Info("replica is not ready, says its group, and gets no new requests")
	} else {
		s.Log.Info("replica has left its group, and finishes its requests")
	}
}
