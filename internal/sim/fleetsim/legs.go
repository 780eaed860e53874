package fleetsim

import (
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// A split request takes vLLM's exchange. The prefill engine answers the gateway with one token and holds the prompt's
// blocks; the gateway then asks the decode engine, which pulls those that it lacks.

func (r *run) sendPrefill(c *call) {
	r.Split++
	c.sample.PredictedCachedTokens = c.lease.Prefill.CachedTokens
	c.prefill = engine.Request{PromptTokens: c.prompt.Tokens, OutputTokens: 1, Blocks: c.prompt.Blocks, Hold: true, Owner: c}
	c.work.Remote = engine.Pulled
	r.events.push(event{at: r.now + r.Hop, kind: reachesPrefill, call: c})
}

func (r *run) prefilled(c *call) {
	if c.sample.Error != "" {
		c.gateway.Done(r.now, c.lease.Prefill, router.Refused, fleet.Usage{})
		c.gateway.Done(r.now, c.lease, router.Cancelled, fleet.Usage{})
		r.end(c)
		return
	}
	c.gateway.Done(r.now, c.lease.Prefill, router.Succeeded, fleet.Usage{})
	r.events.push(event{at: r.now + r.Hop, kind: reachesEngine, call: c})
}

// releasePrefill frees the blocks that were held for a request, if any were.
func (r *run) releasePrefill(c *call) {
	if leg := c.lease.Prefill; leg != nil {
		r.replicas[leg.Replica].engine.Release(&c.prefill)
	}
}
