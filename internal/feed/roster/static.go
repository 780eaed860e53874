package roster

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

const (
	// firstLookWait is how long a change waits for its new replicas, before the old ones leave.
	firstLookWait = 3 * time.Second
	// reapEvery is how often the replicas that have left are looked at, to see whether they are done.
	reapEvery = 100 * time.Millisecond
)

// change asks Run to make the configured replicas these.
type change struct {
	replicas []config.Replica
	between  func()
	done     chan struct{}
}

// Reconfigure replaces the configured replicas. The new ones get their first look, then between is called, and only then
// do the others leave, so that no request finds its model without a replica. It reports false if Run has ended.
func (r *Roster) Reconfigure(replicas []config.Replica, between func()) bool {
	c := change{replicas, between, make(chan struct{})}
	select {
	case r.changes <- c:
		<-c.done
		return true
	case <-r.ended:
		return false
	}
}

// sameEngine reports whether two entries differ only in what a running member can take on.
func sameEngine(a, b config.Replica) bool {
	if a.APIKeyFile != "" {
		a.APIKey = b.APIKey // a member reads its key from the config in effect
	}
	a.Models, a.MaxConcurrency, a.MaxPending, a.KVCapacityBlocks = b.Models, b.MaxConcurrency, b.MaxPending, b.KVCapacityBlocks
	return reflect.DeepEqual(a, b)
}

func (r *Roster) apply(ctx context.Context, c change) {
	defer close(c.done)
	byID := map[string][]*Member{}
	for _, m := range r.static {
		byID[m.Config.ID] = append(byID[m.Config.ID], m)
	}
	wanted, unseen := map[*Member]config.Replica{}, new(sync.WaitGroup)
	for _, replica := range c.replicas {
		namesakes := byID[replica.ID]
		if i := slices.IndexFunc(namesakes, func(m *Member) bool { return sameEngine(m.Config, replica) }); i >= 0 {
			wanted[namesakes[i]] = replica
			namesakes[i].setLeaving(false)
		} else if m, err := r.add(replica); err != nil {
			r.log.Warn(err.Error())
		} else {
			// An engine that was taken out by hand stays out under its new settings.
			if slices.ContainsFunc(namesakes, r.isCordoned) {
				r.dispatcher.Cordon(m.Replica, true)
			}
			wanted[m], r.static = replica, append(r.static, m)
			r.start(ctx, m, unseen)
		}
	}
	seen := make(chan struct{})
	r.running.Go(func() {
		unseen.Wait()
		close(seen)
	})
	select {
	case <-seen:
	case <-time.After(firstLookWait):
	}
	// Gaining a model comes before losing it, for the same reason.
	for m, replica := range wanted {
		r.dispatcher.SetLimits(m.Replica, specOf(replica))
		m.Entry.Widen(replica.Models)
	}
	c.between()
	for _, m := range r.static {
		if replica, ok := wanted[m]; ok {
			m.Entry.Limit(replica.Models)
		} else if m.setLeaving(true) {
			m.Log.Info("replica has left the config, and finishes its requests")
		}
	}
	r.reap()
}

func (r *Roster) isCordoned(m *Member) bool { return r.dispatcher.Status(m.Replica).Cordoned }

func (r *Roster) reap() {
	r.static = slices.DeleteFunc(r.static, func(m *Member) bool { return m.Leaving() && r.remove(m) })
}
