package fleetsim

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/router"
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

// replica is an engine together with the gateways' handles on it.
type replica struct {
	engine   *engine.Engine
	config   engine.Config
	spec     fleet.Spec
	stepping bool
	views    []*view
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

// Engines returns n engines like c, each made Faster by the next of speeds in turn, if there are any.
func Engines(c engine.Config, n int, speeds []float64) []engine.Config {
	engines := slices.Repeat([]engine.Config{c}, n)
	for i := 0; i < n && len(speeds) > 0; i++ {
		engines[i] = Faster(c, speeds[i%len(speeds)])
	}
	return engines
}

func (r *run) addReplica(spec fleet.Spec, c engine.Config) error {
	if r.Curve {
		// Attention weighs far more against the rest than the router expects.
		c.Latency.PrefillToken, c.Latency.PrefillPairNanos = c.Latency.PrefillToken/2, 8*c.Latency.PrefillPairNanos
	}
	c.Transfer.Lease = 0 // the decode engine always comes, and would renew it
	e, err := engine.New(c)
	if err != nil {
		return err
	}
	r.fleet = append(r.fleet, &replica{engine: e, config: c, spec: spec})
	return nil
}

func (r *run) addView(g *gateway, p *replica) *view {
	v := &view{gateway: g, replica: p, routed: g.AddReplica(p.spec)}
	r.replicas[v.routed], p.views = p, append(p.views, v)
	g.Reported(0, v.routed.Targets[0], p.load())
	g.Probed(0, v.routed, fleet.Passed)
	if p.config.Events {
		g.Follow(0, v.routed.Targets[0], fleet.StreamWhole)
	}
	r.events.push(event{at: time.Duration(r.random.Int64N(int64(r.scrapeGap))), kind: scrapeStarts, view: v})
	return v
}

func (p *replica) load() fleet.Load {
	stats, usable := p.engine.Stats(), p.config.NumBlocks-1
	return fleet.Load{
		Running: stats.Running, Waiting: stats.Waiting, KVUsage: float64(stats.UsedBlocks) / float64(usable),
		BlockSize: p.config.BlockSize, CapacityTokens: p.config.CacheTokens(), PrefixCachingOff: !p.config.PrefixCaching,
		PrefixQueries: float64(stats.PrefixQueryTokens),
	}
}

func (r *run) scrape(v *view) {
	if r.random.Float64() >= scrapeLoss {
		v.scraped = v.replica.load()
		r.events.push(event{at: r.now + scrapeDelay, kind: scrapeReturns, view: v})
	}
	r.events.push(event{at: r.now + r.scrapeGap, kind: scrapeStarts, view: v})
}

// admit gives an engine one leg of a call. If it refuses, that comes back as an event of the given kind.
func (r *run) admit(c *call, leg *router.Lease, work *engine.Request, refusal eventKind) {
	p := r.replicas[leg.Replica]
	if p.engine.Add(work, r.now) != nil { // it does not fit in the context
		c.sample.Error = "http_400"
		r.releasePrefill(c)
		r.events.push(event{at: r.now + r.Hop, kind: refusal, call: c})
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
	_, arrived := p.engine.Transfers()
	for _, work := range arrived {
		r.releasePrefill(work.Owner.(*call))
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
		if work.Hold {
			r.events.push(event{at: r.now + r.Hop, kind: prefillReturns, call: work.Owner.(*call)})
			continue
		}
		if work.Generated() == 1 {
			r.events.push(event{at: r.now + r.Hop, kind: firstTokenReturns, call: work.Owner.(*call)})
		}
		if work.Finished() {
			r.events.push(event{at: r.now + r.Hop, kind: answerReturns, call: work.Owner.(*call)})
		}
	}
	if events := p.engine.Events(); len(events) > 0 {
		for _, v := range p.views {
			r.publish(v, events)
		}
	}
	r.beginStep(p)
}
