package metrics

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/tenant"
)

// The values of the labels that have a fixed few. Nothing writes to these.
var (
	tokenKinds = [...]string{"prompt", "cached", "output"}
	// Why a tenant's request was turned away: by one of its limits, or for want of room in the fleet.
	tenantRefusals = [...]string{
		string(tenant.Requests), string(tenant.Tokens), string(tenant.Concurrency), string(telemetry.TooLarge),
		string(telemetry.Forbidden), string(telemetry.Shed), string(telemetry.QueueFull),
	}
)

// Tenants counts each tenant's usage. It is a telemetry.Observer and a collector, and safe for concurrent use.
type Tenants struct {
	directory                                    *tenant.Directory
	byName                                       sync.Map // of *tenantSeries
	requests, tokens, refusals, inFlight, remain family
}

type tenantSeries struct {
	requests [len(statuses)]atomic.Uint64
	tokens   [len(tokenKinds)]atomic.Uint64
	refusals [len(tenantRefusals)]atomic.Uint64
	ttft     prometheus.Histogram
}

// NewTenants returns counters that have series only for the tenants of the config in effect.
func NewTenants(directory *tenant.Directory) *Tenants {
	return &Tenants{
		directory: directory,
		requests:  counter("inferrail_tenant_requests_total", "A tenant's inference requests, by outcome.", "tenant", "status"),
		tokens:    counter("inferrail_tenant_tokens_total", "Tokens charged to a tenant. The cached are among the prompt's.", "tenant", "kind"),
		refusals:  counter("inferrail_tenant_refusals_total", "A tenant's requests that were turned away.", "tenant", "reason"),
		inFlight:  gauge("inferrail_tenant_in_flight_requests", "A tenant's requests in this gateway.", "tenant"),
		remain:    gauge("inferrail_tenant_quota_remaining", "What a tenant can spend at once under a limit.", "tenant", "limit"),
	}
}

func (t *Tenants) series(name string) *tenantSeries {
	s, ok := t.byName.Load(name)
	if !ok {
		s, _ = t.byName.LoadOrStore(name, &tenantSeries{
			ttft: histogram("inferrail_tenant_ttft_seconds", "From the arrival of a tenant's stream to its first event.", ttftBuckets(), "tenant", name),
		})
	}
	return s.(*tenantSeries)
}

func (t *Tenants) sweep() {
	roll := t.directory.Roll()
	for name := range t.byName.Range {
		if roll.Named(name.(string)) == nil {
			t.byName.Delete(name)
		}
	}
}

// Decided does nothing.
func (*Tenants) Decided(*telemetry.Decision) {}

// Finished counts a request.
func (t *Tenants) Finished(r *telemetry.Request) {
	if r.Tenant == "" {
		return
	}
	s := t.series(r.Tenant)
	count(s.requests[:], statuses[:], statusOf(r))
	if !count(s.refusals[:], tenantRefusals[:], r.Limit) {
		count(s.refusals[:], tenantRefusals[:], string(r.Reason))
	}
	for i, n := range [len(tokenKinds)]int{r.ChargedPrompt, min(r.Usage.CachedTokens, r.ChargedPrompt), r.ChargedOutput} {
		s.tokens[i].Add(uint64(n))
	}
	if r.Stream && !r.FirstOutput.IsZero() {
		s.ttft.Observe(r.FirstOutput.Sub(r.Arrived).Seconds())
	}
}

// Describe describes nothing beforehand, since tenants come and go.
func (*Tenants) Describe(chan<- *prometheus.Desc) {}

// Collect writes every tenant's series.
func (t *Tenants) Collect(out chan<- prometheus.Metric) {
	t.sweep()
	p, now := page{out: out}, time.Now()
	for _, one := range t.directory.Roll().Tenants {
		s, standing := t.series(one.Name), one.Standing(now)
		putEach(p, t.requests, one.Name, statuses[:], s.requests[:])
		putEach(p, t.tokens, one.Name, tokenKinds[:], s.tokens[:])
		putEach(p, t.refusals, one.Name, tenantRefusals[:], s.refusals[:])
		out <- s.ttft
		p.put(t.inFlight, float64(standing.InFlight), one.Name)
		for limit, q := range map[tenant.Limit]tenant.Quota{tenant.Requests: standing.Requests, tenant.Tokens: standing.Tokens} {
			if q.PerMinute > 0 {
				p.put(t.remain, float64(q.Remaining), one.Name, string(limit))
			}
		}
	}
}
