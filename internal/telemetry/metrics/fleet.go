package metrics

import (
	"strconv"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// Replica is one member of the fleet at the time of a scrape.
type Replica struct {
	Replica *fleet.Replica // only its ID may be read
	Leaving bool
	router.Status
	ScrapesOK, ScrapesFailed uint64
	Events                   map[int]Events // by rank, for those that have a stream
}

// Events counts what has happened on a target's stream of KV events.
type Events struct{ Batches, Gaps, Replays, Restarts, Faults, Skipped uint64 }

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}

func (p page) models(models []*catalog.Model, replicas []Replica) {
	statuses := make(map[*fleet.Replica]*router.Status, len(replicas))
	for i := range replicas {
		statuses[replicas[i].Replica] = &replicas[i].Status
	}
	for _, m := range models {
		for _, share := range m.Shares {
			p.put(p.policy, 1, m.Name, share.Policy())
			p.put(p.policyPercent, float64(share.Percent), m.Name, share.Policy())
		}
		var inRotation float64
		var backlog time.Duration
		for _, replica := range m.Replicas() {
			if s := statuses[replica]; s != nil {
				inRotation, backlog = inRotation+flag(s.Up && s.EjectedFor == 0 && !s.Cordoned), backlog+s.Backlog
			}
		}
		p.put(p.modelReplicas, inRotation, m.Name)
		p.put(p.modelBacklog, backlog.Seconds(), m.Name)
		p.tokenizer(m)
	}
}

func (p page) tokenizer(m *catalog.Model) {
	hits, misses := m.CacheStats()
	p.put(p.cacheLookups, float64(hits), m.Name, "hit")
	p.put(p.cacheLookups, float64(misses), m.Name, "miss")
	s := m.Keyer.Standing()
	p.put(p.tokenizerInUse, flag(s.Tokens), m.Name)
	p.put(p.demoted, float64(len(s.Demoted)), m.Name)
	p.put(p.checks, float64(s.Checked), m.Name)
	p.put(p.disagreeing, float64(s.Disagreed), m.Name)
}

func (p page) replicas(replicas []Replica, indexBytes int) {
	entries := 0
	for _, r := range replicas {
		for _, h := range r.Holdings {
			entries += h.Entries()
			indexBytes += h.MirrorBytes
		}
	}
	p.put(p.indexEntries, float64(entries))
	p.put(p.indexBytes, float64(indexBytes))
	for id, r := range byID(replicas) {
		p.replica(id, r)
		p.engine(id, r.Reports)
		p.index(id, r)
	}
}

// byID gives each id one entry. While a replica is being replaced, that is its successor's, with the work of both.
func byID(replicas []Replica) map[string]Replica {
	out := make(map[string]Replica, len(replicas))
	for _, r := range replicas {
		if other, ok := out[r.Replica.ID]; ok {
			if r.Leaving && !other.Leaving {
				r, other = other, r
			}
			r.InFlight, r.InFlightTokens, r.Waiting = r.InFlight+other.InFlight, r.InFlightTokens+other.InFlightTokens, r.Waiting+other.Waiting
			r.Queued, r.Backlog = r.Queued+other.Queued, r.Backlog+other.Backlog
		}
		out[r.Replica.ID] = r
	}
	return out
}

func (p page) replica(id string, r Replica) {
	p.put(p.healthy, flag(r.Up), id)
	p.put(p.ejected, flag(r.EjectedFor > 0), id)
	p.put(p.cordoned, flag(r.Cordoned), id)
	p.put(p.ejections, float64(r.Ejections), id)
	p.put(p.scrapes, float64(r.ScrapesOK), id, "ok")
	p.put(p.scrapes, float64(r.ScrapesFailed), id, "error")
	p.put(p.inFlight, float64(r.InFlight), id)
	p.put(p.inFlightTokens, float64(r.InFlightTokens), id)
	p.put(p.queuedPrefill, r.Queued.Seconds(), id)
	p.put(p.queued, float64(r.Waiting), id)
	p.put(p.backlog, r.Backlog.Seconds(), id)
}

// engine says nothing of an engine that has made no report, rather than calling it idle.
func (p page) engine(id string, ranks []router.Report) {
	if len(ranks) == 0 {
		return
	}
	var sum router.Report
	for _, r := range ranks {
		sum.Running, sum.Waiting, sum.KVUsage = sum.Running+r.Running, sum.Waiting+r.Waiting, sum.KVUsage+r.KVUsage
		sum.PrefixQueries, sum.PrefixHits, sum.Age = sum.PrefixQueries+r.PrefixQueries, sum.PrefixHits+r.PrefixHits, max(sum.Age, r.Age)
	}
	p.put(p.running, float64(sum.Running), id)
	p.put(p.waiting, float64(sum.Waiting), id)
	p.put(p.kvUsage, sum.KVUsage/float64(len(ranks)), id)
	p.put(p.queries, sum.PrefixQueries, id)
	p.put(p.hits, sum.PrefixHits, id)
	p.put(p.reportAge, sum.Age.Seconds(), id)
}

func (p page) index(id string, r Replica) {
	var blocks, capacity, resets int
	for _, h := range r.Holdings {
		rank, exact, tokens := strconv.Itoa(h.Rank), h.View == fleet.Exact, h.RecordedTokens
		if exact {
			tokens = h.MirroredTokens[kv.GPU]
		}
		blocks, capacity, resets = blocks+tokens/h.BlockSize, capacity+h.CapacityTokens/h.BlockSize, resets+h.Resets
		p.put(p.mode, flag(exact), id, rank, "exact")
		p.put(p.mode, flag(!exact), id, rank, "approximate")
		if e, ok := r.Events[h.Rank]; ok {
			p.put(p.batches, float64(e.Batches), id, rank)
			p.put(p.gaps, float64(e.Gaps), id, rank)
			p.put(p.replays, float64(e.Replays), id, rank)
			p.put(p.restarts, float64(e.Restarts), id, rank)
			p.put(p.faults, float64(e.Faults), id, rank)
			p.put(p.skipped, float64(e.Skipped), id, rank)
			p.put(p.orphaned, float64(h.Orphans), id, rank)
		}
	}
	p.put(p.blocks, float64(blocks), id)
	p.put(p.capacity, float64(capacity), id)
	p.put(p.resets, float64(resets), id)
}
