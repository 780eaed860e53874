package fleetsim

import (
	"time"

	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

const (
	// scrapeDelay is the age of an engine's metrics when the router gets them, and scrapeLoss the share it never does.
	scrapeDelay = 20 * time.Millisecond
	scrapeLoss  = 0.02
	// With Curve, a step's tokens are padded to whole tiles, and it takes up to curveNoise longer by chance.
	curveTileTokens = 256
	curveNoise      = 0.4
)

// replica is an engine together with the router's handle on it.
type replica struct {
	engine   *engine.Engine
	config   engine.Config
	routed   *fleet.Replica
	stepping bool
	scraped  fleet.Load // on its way to the router
	feed     feed
}

// Faster returns an engine that does everything factor times as fast.
func Faster(c engine.Config, factor float64) engine.Config {
	l, o := &c.Latency, &c.Offload
	for _, d := range []*time.Duration{&l.PrefillToken, &l.PrefillFixed, &l.DecodeToken, &l.DecodeSeq, &o.CPULoadToken, &o.DiskLoadToken} {
		*d = time.Duration(float64(*d) / factor)
	}
	l.PrefillPairNanos /= factor
	return c
}

func (r *run) addReplica(id string, c engine.Config) (*replica, error) {
	if r.Curve {
		// Attention weighs far more against the rest than the router expects.
		c.Latency.PrefillToken, c.Latency.PrefillPairNanos = c.Latency.PrefillToken/2, 8*c.Latency.PrefillPairNanos
	}
	e, err := engine.New(c)
	if err != nil {
		return nil, err
	}
	p := &replica{engine: e, config: c, routed: r.router.AddReplica(fleet.Spec{ID: id})}
	r.replicas[p.routed] = p
	r.router.Reported(0, p.routed.Targets[0], p.load())
	r.router.Probed(0, p.routed, fleet.Passed)
	if c.Events {
		r.router.Follow(0, p.routed.Targets[0], fleet.StreamWhole)
	}
	r.events.push(event{at: time.Duration(r.random.Int64N(int64(r.scrapeGap))), kind: scrapeStarts, replica: p})
	return p, nil
}

func (p *replica) load() fleet.Load {
	stats, usable := p.engine.Stats(), p.config.NumBlocks-1
	return fleet.Load{
		Running: stats.Running, Waiting: stats.Waiting, KVUsage: float64(stats.UsedBlocks) / float64(usable),
		BlockSize: p.config.BlockSize, CapacityTokens: usable * p.config.BlockSize, PrefixCachingOff: !p.config.PrefixCaching,
		PrefixQueries: float64(stats.PrefixQueryTokens),
	}
}

func (r *run) scrape(p *replica) {
	if r.random.Float64() >= scrapeLoss {
		p.scraped = p.load()
		r.events.push(event{at: r.now + scrapeDelay, kind: scrapeReturns, replica: p})
	}
	r.events.push(event{at: r.now + r.scrapeGap, kind: scrapeStarts, replica: p})
}

func (r *run) admit(c *call) {
	p := r.replicas[c.lease.Replica]
	if p.engine.Add(&c.work, r.now) != nil { // it does not fit in the context
		c.sample.Error = "http_400"
		r.events.push(event{at: r.now + r.Hop, kind: answerReturns, call: c})
	} else if !p.stepping {
		r.beginStep(p)
	}
}

func (r *run) beginStep(p *replica) {
	before := p.engine.Stats().ComputedTokens
	var end time.Duration
	if end, p.stepping = p.engine.BeginStep(r.now); !p.stepping {
		return
	}
	if r.Curve {
		if stats := p.engine.Stats(); stats.ComputedTokens-before > int64(stats.Running) {
			padding := (curveTileTokens - (stats.ComputedTokens-before)%curveTileTokens) % curveTileTokens
			end += time.Duration(padding) * p.config.Latency.PrefillToken
		}
		end += time.Duration(float64(end-r.now) * curveNoise * r.random.Float64())
	}
	r.events.push(event{at: end, kind: stepEnds, replica: p})
}

func (r *run) endStep(p *replica) {
	for _, work := range p.engine.EndStep() {
		if work.Generated() == 1 {
			r.events.push(event{at: r.now + r.Hop, kind: firstTokenReturns, call: work.Owner.(*call)})
		}
		if work.Finished() {
			r.events.push(event{at: r.now + r.Hop, kind: answerReturns, call: work.Owner.(*call)})
		}
	}
	r.publish(p)
	r.beginStep(p)
}
