package checkup

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/inferrail/inferrail/internal/feed/kvevents"
	"github.com/inferrail/inferrail/internal/feed/probe"
)

// routedRanks is the number of targets that the gateway would make of the engine.
func (e *exam) routedRanks() int { return cmp.Or(e.replica.DataParallelSize, e.choosableRanks, 1) }

func (e *exam) judgeRanks() {
	switch ranks, set := e.load.Ranks, e.replica.DataParallelSize; {
	case ranks > 1 && e.choosableRanks == 0:
		e.warnf("its %d data-parallel ranks are not numbered from 0, so it spreads requests over them regardless of their "+
			"caches: serve all ranks on one port, or each on its own", ranks)
	case set > 0 && set != ranks:
		e.warnf("it has %s, and the config says %d: remove its data_parallel_size, which is learned", Counted(ranks, "data-parallel rank"), set)
	}
}

// checkEvents only informs, since the gateway routes well without them.
func (e *exam) checkEvents(ctx context.Context) {
	const estimated = "not followed, so its cache is estimated; "
	if !e.config.Index.KVEvents {
		e.notef(rowEvents, estimated+"index.kv_events is off")
		return
	}
	outlook, _, err := timed(ctx, e.config.Health.Timeout, func(ctx context.Context) (kvevents.Outlook, error) {
		return kvevents.Survey(ctx, e.engine, e.kind, e.replica, e.routedRanks())
	})
	switch {
	case errors.Is(err, kvevents.ErrOff):
		// Each rank adds its number to both ports, and the live ones start at 5557.
		e.notef(rowEvents, `not published, so its cache is estimated; to have it known, start it with --kv-events-config '{%s,"replay_endpoint":"tcp://*:%d"}'`,
			e.pick(`"enable_kv_cache_events":true`, `"publisher":"zmq"`), 5557+max(e.load.Ranks, 10))
	case err != nil:
		e.notef(rowEvents, estimated+"%s", e.hide(err.Error()))
	case e.kind == probe.SGLang && e.facts[rowAdapters] != "":
		e.notef(rowEvents, estimated+"SGLang's events do not tell its LoRA adapters' blocks apart")
	case outlook.Listens:
		e.notef(rowEvents, "followed once the engine connects to %s, %s", outlook.Endpoint, describeReplay(outlook))
	default:
		e.notef(rowEvents, "followed at %s, %s", outlook.Endpoint, describeReplay(outlook))
	}
}

func describeReplay(o kvevents.Outlook) string {
	const cost = "so a late start or a lost batch is made up for only as the cache turns over"
	if !o.HasReplay {
		return "without replay, " + cost + ": give a replay_endpoint"
	} else if o.ReplayErr != nil {
		return fmt.Sprintf("but its replay socket does not answer (%v), %s: open that port", o.ReplayErr, cost)
	}
	return "with replay"
}
