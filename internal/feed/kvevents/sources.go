package kvevents

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

// ErrOff is an engine which says that it publishes no events.
var ErrOff = errors.New("the engine publishes no KV events: start it with --kv-events-config")

var errUnknown = errors.New("the engine is not known to be vLLM or SGLang: set kv_events for the replica")

// source is where one rank's events come from. Either live is dialled, or the engine connects to listen.
type source struct{ live, listen, replay zmtp.Endpoint }

// configured returns the sources that a replica's kv_events gives, one for each rank.
func configured(replica config.Replica, ranks int) []source {
	sources, set, host := make([]source, ranks), replica.KVEvents, hostOf(replica)
	for rank := range sources {
		sources[rank] = source{locate(set.Endpoint, rank, host, false), offset(set.Listen, rank), locate(set.ReplayEndpoint, rank, host, false)}
	}
	return sources
}

// publishers asks an engine for its sockets. It returns at least one, or an error.
func publishers(ctx context.Context, engine *probe.Client, kind string) ([]probe.Publisher, error) {
	switch told, err := engine.Publishers(ctx, kind); {
	case errors.Is(err, probe.ErrUntold):
		return nil, fmt.Errorf("%w: if it publishes any, set kv_events for the replica", err)
	case err != nil:
		return nil, err
	case len(told) == 0:
		return nil, ErrOff
	default:
		return told, nil
	}
}

// isAnswer reports whether an error of publishers would be the same if it were asked again.
func isAnswer(err error) bool { return errors.Is(err, ErrOff) || errors.Is(err, probe.ErrUntold) }

// announced returns the sources that an engine has told of, one for each rank.
func announced(replica config.Replica, ranks int, told []probe.Publisher) ([]source, error) {
	if len(told) != ranks {
		return nil, fmt.Errorf("the engine has %d publishers, but is routed to as %d ranks: set data_parallel_size for the replica", len(told), ranks)
	}
	sources, host := make([]source, ranks), hostOf(replica)
	for rank, p := range told {
		sources[rank] = source{live: locate(p.Endpoint, p.PortOffset, host, true), replay: locate(p.ReplayEndpoint, p.PortOffset, host, true)}
		if sources[rank].live == (zmtp.Endpoint{}) {
			return nil, fmt.Errorf("the engine publishes on %.80q, which is not a TCP port: set kv_events for the replica", p.Endpoint)
		}
	}
	return sources, nil
}

// hostOf is where a replica's engine runs.
func hostOf(replica config.Replica) string {
	if host, _, err := net.SplitHostPort(replica.Address); err == nil {
		return host
	}
	base, _ := url.Parse(replica.URL) // the config has validated it
	return base.Hostname()
}

// locate returns the endpoint to dial, or the zero value. A wildcard stands for the engine's host. So does any host that
// the engine itself has named: it has no say in where else we connect.
func locate(endpoint string, portOffset int, host string, told bool) zmtp.Endpoint {
	e := offset(endpoint, portOffset)
	if told && e.Network != "tcp" {
		return zmtp.Endpoint{}
	} else if told || e.Wildcard() {
		e.Host = host
	}
	return e
}

// offset returns a rank's endpoint, given that of rank 0, or the zero value if there is none.
func offset(endpoint string, rank int) zmtp.Endpoint {
	e, err := zmtp.ParseEndpoint(endpoint)
	switch {
	case err != nil:
		return zmtp.Endpoint{}
	case e.Network == "tcp":
		e.Port += rank
	case rank > 0:
		e.Host += fmt.Sprint("_dp", rank)
	}
	return e
}
