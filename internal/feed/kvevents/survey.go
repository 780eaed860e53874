package kvevents

import (
	"context"
	"fmt"
	"math"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

// Outlook is what a Feed would find at an engine whose events it can follow.
type Outlook struct {
	Endpoint  string // of rank 0
	Listens   bool   // the engine is to connect there, which cannot be tried
	HasReplay bool
	ReplayErr error // why a replay socket does not answer
}

// Survey finds an engine's sockets as a Feed does, and tries those of each rank without taking any event. kind is as
// for probe.Client.Publishers, or "". An error says why the events would not be followed, and what to do.
func Survey(ctx context.Context, engine *probe.Client, kind string, replica config.Replica, ranks int) (Outlook, error) {
	sources, err := find(ctx, engine, kind, replica, ranks)
	if err != nil {
		return Outlook{}, err
	}
	first, none := sources[0], zmtp.Endpoint{}
	o := Outlook{Endpoint: first.live.String() + first.listen.String(), Listens: first.listen != none, HasReplay: first.replay != none}
	for _, s := range sources {
		if !o.Listens {
			conn, err := zmtp.Dial(ctx, s.live, zmtp.Sub, zmtp.Options{})
			if err != nil {
				return Outlook{}, fmt.Errorf("its socket does not answer (%w): open the port or set kv_events.endpoint for the "+
					"replica, or kv_events.listen if the engine's endpoint has no * and so connects out", err)
			}
			conn.Close()
		}
		if o.HasReplay && o.ReplayErr == nil {
			// No batch has so high a number, so the answer is the end marker alone.
			o.ReplayErr = kvevent.Replay(ctx, s.replay, math.MaxInt64, func(uint64, []byte) error { return nil })
		}
	}
	return o, nil
}

func find(ctx context.Context, engine *probe.Client, kind string, replica config.Replica, ranks int) ([]source, error) {
	if replica.KVEvents != (config.KVEvents{}) {
		return configured(replica, ranks), nil
	} else if kind == "" {
		return nil, errUnknown
	}
	told, err := publishers(ctx, engine, kind)
	if err != nil {
		return nil, err
	}
	return announced(replica, ranks, told)
}
