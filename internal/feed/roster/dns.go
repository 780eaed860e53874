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
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

const lookupTimeout = 5 * time.Second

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
	if ips = slices.Compact(ips); len(ips) > config.MaxGroupSize {
		return nil, fmt.Errorf("%s has %d addresses, over the limit of %d: split the group", host, len(ips), config.MaxGroupSize)
	}
	port := cmp.Or(base.Port(), map[string]string{"http": "80", "https": "443"}[base.Scheme])
	replicas := make([]config.Replica, len(ips))
	for i, ip := range ips {
		replicas[i] = config.Replica{
			ID: fmt.Sprint(g.Name, "-", ip, "-", port), URL: g.URL, Address: net.JoinHostPort(ip.String(), port), ReplicaSettings: g.ReplicaSettings,
		}
	}
	return replicas, nil
}

// lookUp returns the source of a DNS group. A lookup that finds nothing is doubtful: it may as well be the name server's
// mistake.
func lookUp(g config.DNSGroup) source {
	return func(ctx context.Context, log *slog.Logger, tell func(census)) {
		ticker := time.NewTicker(g.Refresh)
		defer ticker.Stop()
		for failing := false; ; {
			found, err := Resolve(ctx, g)
			switch {
			case ctx.Err() != nil:
				return
			case err != nil && !failing:
				log.Warn("keeping the group's running replicas: " + err.Error())
			case err == nil && failing:
				log.Info("the group can be looked up again")
			}
			failing = err != nil

			c := census{troubled: failing}
			if errors.Is(err, errNoAddress) {
				c.trust = doubtful
			} else if failing {
				c.trust = unknown
			}
			for _, replica := range found {
				c.entries = append(c.entries, entry{Replica: replica, ready: true})
			}
			tell(c)
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
		}
	}
}
