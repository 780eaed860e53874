package decisions

import (
	"slices"

	"github.com/inferrail/inferrail/internal/telemetry/journal"
)

const (
	// MaxListed is the most requests that Latest tells of.
	MaxListed = 1000
	// maxNamesakes is the most requests of one id that Find tells of.
	maxNamesakes = 16
	// searchSlice is how many entries a search looks at before it lets requests have the lock.
	searchSlice = 1024
)

// Latest returns JSON that tells briefly of up to limit requests, the newest first.
func (r *Recent) Latest(limit int) []byte {
	b := []byte(`{"requests":[`)
	r.visit(min(limit, MaxListed), func(e *entry) bool {
		b = e.appendSummary(separate(b))
		if b = journal.Int(b, `,"attempt_count":`, len(e.attempts)); len(e.attempts) > 0 {
			b = e.attempts[len(e.attempts)-1].appendChoice(b)
		}
		b = append(b, '}')
		return true
	})
	return append(b, "]}"...)
}

// Find returns JSON that tells all that is known of the requests with an id, the newest first, or nil if there is none.
func (r *Recent) Find(id string) []byte {
	var found []entry
	r.visit(maxNamesakes, func(e *entry) bool {
		if e.id == id {
			found = append(found, e.clone())
		}
		return e.id == id
	})
	if len(found) == 0 {
		return nil
	}
	b := []byte(`{"requests":[`)
	for i := range found {
		b = append(found[i].appendSummary(separate(b)), `,"attempts":[`...)
		for j := range found[i].attempts {
			b = found[i].attempts[j].append(separate(b))
		}
		b = append(b, "]}"...)
	}
	return append(b, "]}"...)
}

// visit offers entries to take, under the lock and the newest first, until it has taken limit of them.
func (r *Recent) visit(limit int, take func(*entry) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n := r.next; n > r.oldest && limit > 0; {
		if n--; take(*r.place(n)) {
			limit--
		}
		if n%searchSlice == 0 {
			r.mu.Unlock()
			r.mu.Lock()
		}
	}
}

func (e *entry) clone() entry {
	c := *e
	c.attempts = slices.Clone(e.attempts)
	for i := range c.attempts {
		c.attempts[i].candidates = slices.Clone(c.attempts[i].candidates)
	}
	return c
}

// appendSummary opens the request's object and leaves it open.
func (e *entry) appendSummary(b []byte) []byte {
	if b = e.append(journal.Time(b, `{"time":`, e.arrived)); !e.end.known {
		return append(b, `,"ending":null`...)
	}
	b = journal.Text(b, `,"ending":`, e.end.ending.String())
	b = journal.IntIfAny(b, `,"status":`, e.end.status)
	if b = journal.TextIfAny(b, `,"reason":`, string(e.end.reason)); e.end.cached >= 0 {
		b = journal.Int(b, `,"cached_tokens":`, e.end.cached)
	}
	if e.end.ttft > 0 {
		b = journal.Secs(b, `,"ttft_secs":`, e.end.ttft)
	}
	return journal.Secs(b, `,"duration_secs":`, e.end.took)
}

func (a *attempt) append(b []byte) []byte {
	b = journal.Time(journal.Int(b, `{"attempt":`, a.attempt), `,"time":`, a.at)
	if b = a.appendChoice(b); a.ended {
		b = journal.Text(b, `,"outcome":`, a.outcome.String())
		b = journal.IntIfAny(b, `,"status":`, a.status)
		b = journal.TextIfAny(b, `,"error":`, a.err)
		b = journal.Secs(b, `,"duration_secs":`, a.lasted)
	} else {
		b = append(b, `,"outcome":null`...)
	}
	return append(a.appendReasons(b), '}')
}
