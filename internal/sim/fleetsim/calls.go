package fleetsim

import (
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// call is a request from its arrival at the gateway to its end.
type call struct {
	request int
	gateway *gateway
	sample  *measure.Sample
	prompt  kv.Prompt
	route   router.Request
	lease   *router.Lease
	work    engine.Request
	prefill engine.Request // if it is split
}

// scheduleArrival puts only the next scheduled request on the heap, which keeps the heap as small as the fleet.
func (r *run) scheduleArrival(from int) {
	for i := from; i < len(r.requests); i++ {
		if !r.turns.Follows(i) {
			r.events.push(event{at: max(r.requests[i].At, r.now), kind: arrives, request: i})
			return
		}
	}
}

func (r *run) arrive(g *gateway, i int) {
	if !r.turns.Follows(i) {
		r.scheduleArrival(i + 1)
	}
	var c *call
	if n := len(r.spareCalls); n > 0 {
		c, r.spareCalls = r.spareCalls[n-1], r.spareCalls[:n-1]
	} else {
		c = new(call)
	}
	request := &r.requests[i]
	tokens, blocks := request.PromptTokens(), request.AppendBlocks(c.work.Blocks[:0], r.blockSize)
	*c = call{
		request: i,
		gateway: g,
		sample:  &r.Samples[i],
		prompt:  kv.Prompt{Exact: true, Tokens: tokens, Blocks: blocks[:tokens/r.blockSize], BlockTokens: r.blockSize},
		work:    engine.Request{PromptTokens: tokens, OutputTokens: request.Output.Tokens, Blocks: blocks, Owner: c},
	}
	// The draw depends on the request alone, so that every policy sees the same ones streamed.
	stream := float64(kv.Mix(kv.Mix(r.Seed)^uint64(i))>>11)/(1<<53) >= r.NonStreamed
	c.route = router.Request{Pool: g.pool, Prompt: &c.prompt, Session: uint64(request.Session), Stream: stream, Split: router.SplitIfWorthIt}
	if r.Terms != nil {
		c.route.Terms = r.Terms(i)
	}
	*c.sample = measure.Sample{
		Scheduled: r.now, Sent: r.now,
		PromptTokens: measure.Unknown, OutputTokens: measure.Unknown, CachedTokens: measure.Unknown,
		PredictedPromptTokens: measure.Unknown, PredictedCachedTokens: measure.Unknown,
	}
	lease, ticket, err := g.Route(r.now, &c.route)
	if ticket != nil {
		r.waiting[ticket] = c
		r.Queued++
		return
	}
	r.routed(c, lease, err)
}

func (r *run) routed(c *call, lease *router.Lease, rejection error) {
	if rejection != nil {
		c.sample.Error = "http_503"
		r.end(c)
		return
	}
	c.lease, c.sample.Replica = lease, lease.Replica.ID
	c.sample.PredictedPromptTokens, c.sample.PredictedCachedTokens = c.prompt.Tokens, lease.CachedTokens
	if lease.Prefill != nil {
		r.sendPrefill(c)
		return
	}
	r.events.push(event{at: r.now + r.Hop, kind: reachesEngine, call: c})
}

// firstToken is measured for every request, so that an SLO means the same for all, but only a stream shows it to the
// router.
func (r *run) firstToken(c *call) {
	c.sample.FirstToken = r.now
	if c.route.Stream {
		c.gateway.FirstToken(r.now, c.lease)
	}
}

func (r *run) answered(c *call) {
	if c.sample.Error != "" {
		c.gateway.Done(r.now, c.lease, router.Refused, fleet.Usage{})
	} else {
		s := c.sample
		s.PromptTokens, s.OutputTokens, s.CachedTokens = c.work.PromptTokens, c.work.OutputTokens, c.work.Progress().CachedTokens
		if c.lease.Prefill != nil {
			s.CachedTokens = c.prefill.Progress().CachedTokens
		}
		c.gateway.FirstToken(r.now, c.lease)
		c.gateway.Done(r.now, c.lease, router.Succeeded, fleet.Usage{OutputTokens: s.OutputTokens})
	}
	r.end(c)
}

func (r *run) end(c *call) {
	c.sample.End = r.now
	r.open--
	if r.Watch != nil && !r.Watch(c.request, c.sample) {
		r.stopped = true
	}
	if next, ok := r.turns.Next(c.request); ok {
		r.events.push(event{at: r.now + r.requests[next].Think, kind: arrives, request: next})
	}
	r.spareCalls = append(r.spareCalls, c)
}
