package metrics

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// key names a set of series. The parts that it is not divided by are empty, as are those that a request never got.
type key struct{ model, policy, replica string }

// series holds what requests have added up to.
type series struct {
	mu sync.RWMutex // guards the maps; the values in them are atomic

	policies map[string]prometheus.Histogram // of the time to decide
	models   map[key]*modelSeries
	arms     map[key]*armSeries
	outcomes map[key]*outcomeSeries
	routes   map[key]*routeSeries
}

type modelSeries struct {
	key
	retries, disconnects                   atomic.Uint64
	promptTokens, predictedTokens          atomic.Uint64
	checkedTokens, overTokens, underTokens atomic.Uint64

	refusals  [len(reasons)]atomic.Uint64
	tokenized [len(tokenizeResults)]atomic.Uint64
	guards    [len(guards)]atomic.Uint64
	steered   [len(steers)]atomic.Uint64
	keying    prometheus.Histogram
	splits    atomic.Pointer[splitSeries]
}

// armSeries belongs to a model and a policy.
type armSeries struct{ estimate, wait prometheus.Histogram }

// outcomeSeries belongs to a model and a replica.
type outcomeSeries struct {
	key
	counts [len(statuses)]atomic.Uint64
}

// routeSeries belongs to a model, a policy and a replica, and leads to all else that a request adds to.
type routeSeries struct {
	key
	decisions           atomic.Uint64
	ttft, duration, gap prometheus.Histogram
	usage               UsageReader

	deciding prometheus.Histogram
	ofModel  *modelSeries
	arm      *armSeries
	outcomes *outcomeSeries
}

func newSeries() series {
	return series{
		policies: map[string]prometheus.Histogram{}, models: map[key]*modelSeries{}, arms: map[key]*armSeries{},
		outcomes: map[key]*outcomeSeries{}, routes: map[key]*routeSeries{},
	}
}

func ensure[K comparable, V any](in map[K]V, k K, create func() V) V {
	v, ok := in[k]
	if !ok {
		v = create()
		in[k] = v
	}
	return v
}

func (s *series) route(k key) *routeSeries {
	s.mu.RLock()
	r := s.routes[k]
	if s.mu.RUnlock(); r != nil {
		return r
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return ensure(s.routes, k, func() *routeSeries { return s.newRoute(k) })
}

// unrouted returns the series of a model's requests that reached no replica.
func (s *series) unrouted(model string) (*modelSeries, *outcomeSeries) {
	k := key{model: model}
	s.mu.RLock()
	m, o := s.models[k], s.outcomes[k]
	if s.mu.RUnlock(); o != nil {
		return m, o
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ensureModel(model), s.ensureOutcomes(k)
}

func (s *series) newRoute(k key) *routeSeries {
	labels := []string{"model", k.model, "policy", k.policy, "replica", k.replica}
	return &routeSeries{
		key:      k,
		ttft:     histogram("inferrail_ttft_seconds", "From a streamed request's arrival to its first event.", ttftBuckets(), labels...),
		duration: histogram("inferrail_request_duration_seconds", "From a request's arrival to its end.", durationBuckets(), labels...),
		gap:      histogram("inferrail_inter_token_seconds", "Pauses between the outputs of a stream.", gapBuckets(), labels...),
		ofModel:  s.ensureModel(k.model),
		outcomes: s.ensureOutcomes(key{model: k.model, replica: k.replica}),
		deciding: ensure(s.policies, k.policy, func() prometheus.Histogram {
			return histogram("inferrail_routing_decision_seconds", "Time to get a lease, less any spent in the queue.", workBuckets(), "policy", k.policy)
		}),
		arm: ensure(s.arms, key{model: k.model, policy: k.policy}, func() *armSeries {
			return &armSeries{
				estimate: histogram("inferrail_estimated_ttft_seconds", "The time to first token expected of the chosen replica.", ttftBuckets(), labels[:4]...),
				wait:     histogram("inferrail_queue_wait_seconds", "Time that an attempt spent in the router's queue.", waitBuckets(), labels[:4]...),
			}
		}),
	}
}

func (s *series) ensureModel(name string) *modelSeries {
	return ensure(s.models, key{model: name}, func() *modelSeries {
		return &modelSeries{
			key:    key{model: name},
			keying: histogram("inferrail_tokenize_seconds", "Time to tokenize and hash a prompt, with the wait for a worker.", workBuckets(), "model", name),
		}
	})
}

func (s *series) ensureOutcomes(k key) *outcomeSeries {
	return ensure(s.outcomes, k, func() *outcomeSeries { return &outcomeSeries{key: k} })
}

// present is the series that belong on one page.
type present struct {
	policies []prometheus.Histogram
	models   []*modelSeries
	arms     []*armSeries
	outcomes []*outcomeSeries
	routes   []*routeSeries
}

// sweep drops the series of departed replicas and models, and returns the rest. A late request may bring one back, but no
// page shows it, since each is made from a sweep. The members are listed under the lock, so that none can be missed that
// already has series.
func (s *series) sweep(source Source) present {
	s.mu.Lock()
	defer s.mu.Unlock()
	models, replicas := map[string]bool{"": true}, map[string]bool{"": true}
	for _, m := range source.Models() {
		models[m.Name] = true
	}
	for _, id := range source.ReplicaIDs() {
		replicas[id] = true
	}
	// Prometheus sees a counter's first rise only if it has seen it at 0.
	for name := range models {
		s.ensureModel(name)
		s.ensureOutcomes(key{model: name})
	}
	gone := func(k key) bool { return !models[k.model] || !replicas[k.replica] }
	return present{
		slices.Collect(maps.Values(s.policies)), prune(s.models, gone), prune(s.arms, gone), prune(s.outcomes, gone), prune(s.routes, gone),
	}
}

func prune[V any](in map[key]V, gone func(key) bool) []V {
	maps.DeleteFunc(in, func(k key, _ V) bool { return gone(k) })
	return slices.AppendSeq(make([]V, 0, len(in)), maps.Values(in))
}

func (p page) requests(s present) {
	for _, h := range s.policies {
		p.out <- h
	}
	for _, m := range s.models {
		p.modelRequests(m)
	}
	for _, a := range s.arms {
		p.out <- a.estimate
		p.out <- a.wait
	}
	for _, o := range s.outcomes {
		for i, status := range statuses {
			p.put(p.outcomes, float64(o.counts[i].Load()), o.model, o.replica, status)
		}
	}
	for _, r := range s.routes {
		p.put(p.decisions, float64(r.decisions.Load()), r.model, r.policy, r.replica)
		p.out <- r.ttft
		p.out <- r.duration
		p.out <- r.gap
	}
}

func (p page) modelRequests(m *modelSeries) {
	p.put(p.disconnects, float64(m.disconnects.Load()), m.model)
	putEach(p, p.refusals, m.model, reasons[:], m.refusals[:])
	if m.model == "" {
		return // the rest happens only to requests that have a model
	}
	p.out <- m.keying
	p.modelSplits(m)
	p.put(p.retries, float64(m.retries.Load()), m.model)
	p.put(p.promptTokens, float64(m.promptTokens.Load()), m.model)
	p.put(p.predictedTokens, float64(m.predictedTokens.Load()), m.model)
	p.put(p.checkedTokens, float64(m.checkedTokens.Load()), m.model)
	p.put(p.errorTokens, float64(m.overTokens.Load()), m.model, "over")
	p.put(p.errorTokens, float64(m.underTokens.Load()), m.model, "under")
	putEach(p, p.tokenized, m.model, tokenizeResults[:], m.tokenized[:])
	putEach(p, p.guards, m.model, guards[:], m.guards[:])
	putEach(p, p.steered, m.model, steers[:], m.steered[:])
}

func putEach[S ~string](p page, f family, model string, labels []S, counts []atomic.Uint64) {
	for i, label := range labels {
		p.put(f, float64(counts[i].Load()), model, string(label))
	}
}
