package fleet

import (
	"time"

	"github.com/inferrail/inferrail/internal/router/cost"
)

const (
	// prefillMargin is how many times its predicted length a prefill may take before silence counts.
	prefillMargin = 4
	// slowestToken is what each token of an answer that is not streamed may take.
	slowestToken = 250 * time.Millisecond
)

// owed lists the work that a replica has given no output for yet.
type owed struct {
	head  *Work
	count int
}

func (o *owed) add(w *Work) {
	if w.olderOwed = o.head; o.head != nil {
		o.head.newerOwed = w
	}
	o.head = w
	o.count++
}

func (o *owed) remove(w *Work) {
	if w.newerOwed == nil {
		o.head = w.olderOwed
	} else {
		w.newerOwed.olderOwed = w.olderOwed
	}
	if w.olderOwed != nil {
		w.olderOwed.newerOwed = w.newerOwed
	}
	w.olderOwed, w.newerOwed = nil, nil
	o.count--
}

// Signs is what has been seen of an engine besides its probes and first tokens.
type Signs struct {
	// Progressed says that answers have flowed, or its token counters have risen, since the last look.
	Progressed bool
	// Counts says that those counters can be read, and are known to rise while it works.
	Counts bool
}

// Silence is how long a replica has produced nothing, in the light of what it owes.
type Silence uint8

// The degrees of silence.
const (
	Excused Silence = iota
	// Suspect is enough to send it no more while others can serve.
	Suspect
	// Stalled is enough to move its requests to a replica that is seen to produce.
	Stalled
	// Hung is enough to move them to any replica in rotation.
	Hung
	// Dead is enough to end them even if they have nowhere to go.
	Dead
)

// progressed notes output at some time from since to now.
func (r *Replica) progressed(since, now time.Duration) {
	r.progressAt, r.silent = now, false
	r.onTrial = r.onTrial && since < r.ejectedUntil
	if r.failedProbes > 0 && since >= r.failingSince && !r.cold {
		r.vouchedUntil = now + lastResortFor
	}
}

// Producing reports whether the replica is in rotation and has given output within the time that makes one suspect.
func (r *Replica) Producing(now time.Duration) bool {
	return r.InRotation(now) && r.progressAt > 0 && now-r.progressAt <= r.rules.StallTimeout/8
}

// Sound reports whether the replica is in rotation, and is not under suspicion for its silence.
func (r *Replica) Sound(now time.Duration) bool { return r.InRotation(now) && !r.silent }

// Watch takes the latest signs of life, and judges the replica's silence.
func (r *Replica) Watch(now time.Duration, signs Signs) Silence {
	if signs.Progressed {
		r.progressed(r.watchedAt, now)
	}
	r.watchedAt = now
	for _, t := range r.Targets {
		t.Expire(now)
	}
	silence := Excused
	switch limit := r.rules.StallTimeout; {
	case r.owed.count == 0 && (r.up || r.awaiting == 0): // a prefill may be waiting for this replica to take its KV
	case r.cold: // it has closed its port, and may be finishing its requests
		silence = r.overdue(now, signs.Counts)
	case !r.up:
		quiet := now - max(r.progressAt, r.failingSince)
		if limit > 0 && quiet >= limit {
			silence = Dead
		} else if quiet >= time.Duration(r.rules.UnhealthyThreshold)*r.rules.ProbeInterval {
			silence = Hung
		}
	default:
		silence = r.overdue(now, signs.Counts)
	}
	r.silent = silence >= Suspect
	return silence
}

// overdue weighs the work that has waited for output in silence. One request alone may be in a long prefill, so it takes
// the whole StallTimeout; two take a quarter of it. An answer that is not streamed shows nothing until its end, so
// unless the engine's counters can speak for it, it is first given the time to be generated.
func (r *Replica) overdue(now time.Duration, counts bool) Silence {
	limit := r.rules.StallTimeout
	if limit == 0 {
		return Excused
	}
	var prefill time.Duration // the longest, which all the others may be waiting behind
	for w := r.owed.head; w != nil; w = w.olderOwed {
		prefill = max(prefill, w.Price)
	}
	pace := 1.0
	for _, t := range r.Targets {
		pace = max(pace, t.speed.Pace())
	}
	allowed := cost.Scale(prefill, prefillMargin*pace)

	silence, stalled, endless := Excused, 0, 0
	for w := r.owed.head; w != nil; w = w.olderOwed {
		late, visible := now-max(w.sent, r.progressAt)-allowed, w.Stream || counts
		if !visible && w.MaxOutput == 0 {
			if late > limit {
				endless++
			}
			continue
		}
		if !visible {
			late -= time.Duration(w.MaxOutput) * slowestToken
		}
		if late > limit/4 {
			stalled++
		}
		switch {
		case visible && late > limit:
			return Hung
		case stalled >= 2, r.onTrial && late > limit/4:
			silence = Stalled
		case late > limit/8:
			silence = max(silence, Suspect)
		}
	}
	if endless >= 2 {
		silence = max(silence, Suspect)
	}
	return silence
}
