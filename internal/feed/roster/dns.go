package roster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

const (
	lookupTimeout = 5 * time.Second
	maxGroupSize  = 4096
)

// errNoAddress is what a headless Service gives when it has no ready pod, and also what a mistaken name server gives.
var errNoAddress = errors.New("it has no address")

// Resolve returns the replicas that a group stands for now, in the order of their addresses.
func Resolve(ctx context.Context, g config.DNSGroup) ([]config.Replica, error) {
	base, err := url.Parse(g.URL)
	if err != nil {
		return nil, fmt.Errorf("the group's URL: %w", err)
	}
	resolver := &net.Resolver{StrictErrors: true} // half an answer would pass for replicas that have left
	if g.Resolver != "" {
		resolver.PreferGo = true
		resolver.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, g.Resolver)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	host := base.Hostname()
	ips, err := resolver.LookupNetIP(ctx, "ip", host)
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return nil, fmt.Errorf("cannot look up %s: %w; check the name, and that an engine is ready", host, errNoAddress)
	} else if ok {
		return nil, fmt.Errorf("cannot look up %s: %s; check the name server", host, failure.Err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot look up %s: %w", host, err)
	}
	for i := range ips {
		ips[i] = ips[i].Unmap()
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	if ips = slices.Compact(ips); len(ips) > maxGroupSize {
		return nil, fmt.Errorf("%s has %d addresses, over the limit of %d: split the group", host, len(ips), maxGroupSize)
	}
	port := cmp.Or(base.Port(), map[string]string{"http": "80", "https": "443"}[base.Scheme])
	replicas := make([]config.Replica, len(ips))
	for i, ip := range ips {
		replicas[i] = config.Replica{
			ID: fmt.Sprint(g.Name, "-", ip, "-", port), URL: g.URL, Address: net.JoinHostPort(ip.String(), port),
			Models: g.Models, MaxConcurrency: g.MaxConcurrency, MaxPending: g.MaxPending,
			KVCapacityBlocks: g.KVCapacityBlocks, APIKey: g.APIKey, DataParallelSize: g.DataParallelSize, KVEvents: g.KVEvents,
		}
	}
	return replicas, nil
}

// group is owned by its follow loop.
type group struct {
	config.DNSGroup
	roster  *Roster
	log     *slog.Logger
	members map[string]*Member // by id, those that are leaving too
	failing bool
}

// follow looks the group up until ctx is done. It leaves unseen after the first time, and puts those members in it.
func (g *group) follow(ctx context.Context, unseen *sync.WaitGroup) {
	g.refresh(ctx, unseen)
	unseen.Done()
	ticker := time.NewTicker(g.Refresh)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			g.refresh(ctx, new(sync.WaitGroup))
		}
	}
}

// refresh applies the whole set, so that no change can be lost. A lookup that fails keeps the members. One that finds
// nothing drops only those that are down: it may as well be the name server's mistake.
func (g *group) refresh(ctx context.Context, unseen *sync.WaitGroup) {
	found, err := Resolve(ctx, g.DNSGroup)
	switch {
	case ctx.Err() != nil:
		return
	case err != nil && !g.failing:
		g.log.Warn("keeping the group's running replicas: " + err.Error())
	case err == nil && g.failing:
		g.log.Info("the group can be looked up again")
	}
	g.failing = err != nil

	listed := map[string]bool{}
	for _, replica := range found {
		listed[replica.ID] = true
		g.join(ctx, replica, unseen)
	}
	for id, m := range g.members {
		if gone := err == nil && !listed[id] || errors.Is(err, errNoAddress) && !m.Up(); gone && !m.leaving.Swap(true) {
			m.Entry.Away(true)
			m.Log.Info("replica has left its group, and finishes its requests")
		}
		if m.Leaving() && g.roster.remove(m) {
			delete(g.members, id)
		}
	}
}

func (g *group) join(ctx context.Context, replica config.Replica, unseen *sync.WaitGroup) {
	if m := g.members[replica.ID]; m != nil {
		if m.leaving.Swap(false) {
			m.Entry.Away(false)
			m.Log.Info("replica is back in its group")
		}
		return
	}
	m, err := g.roster.add(replica)
	if err != nil {
		g.log.Warn(err.Error())
		return
	}
	g.members[replica.ID] = m
	g.roster.start(ctx, m, unseen)
}
