package engine

import (
	"fmt"
	"time"
)

// Latency prices a step as its prefill chunks plus its decode batch. The zero value makes every step free.
type Latency struct {
	PrefillToken     time.Duration // a: for each token computed
	PrefillPairNanos float64       // b: for each pair of a computed token and one that it attends to
	PrefillFixed     time.Duration // d: once for each prompt
	DecodeToken      time.Duration // a decode step of one sequence
	DecodeSeq        time.Duration // what each further sequence adds to it
}

// DefaultLatency approximates an 8B model on one 24 GB GPU.
func DefaultLatency() Latency {
	return Latency{
		PrefillToken:     100 * time.Microsecond,
		PrefillPairNanos: 3.3,
		PrefillFixed:     5 * time.Millisecond,
		DecodeToken:      20 * time.Millisecond,
		DecodeSeq:        100 * time.Microsecond,
	}
}

// Prefill is the time to compute u tokens that follow c cached ones: a*u + b*u*(c + u/2) + d.
// Computing nothing is free.
func (l Latency) Prefill(uncached, cached int) time.Duration {
	if uncached == 0 {
		return 0
	}
	// Twice the number of pairs is an integer. One product leaves nothing to fuse, so every CPU rounds alike.
	twicePairs := int64(uncached) * (2*int64(cached) + int64(uncached))
	attention := time.Duration(l.PrefillPairNanos*float64(twicePairs)) / 2
	return l.PrefillToken*time.Duration(uncached) + attention + l.PrefillFixed
}

// Decode returns the time to generate one token for each of seqs sequences.
func (l Latency) Decode(seqs int) time.Duration {
	if seqs == 0 {
		return 0
	}
	return l.DecodeToken + l.DecodeSeq*time.Duration(seqs-1)
}

func (l Latency) validate() error {
	for _, term := range []struct {
		flag  string
		nanos float64
		limit time.Duration
	}{
		{"--prefill-token-us", float64(l.PrefillToken), time.Minute},
		{"--prefill-pair-ns", l.PrefillPairNanos, 10 * time.Microsecond},
		{"--prefill-fixed-ms", float64(l.PrefillFixed), 24 * time.Hour},
		{"--decode-token-ms", float64(l.DecodeToken), 24 * time.Hour},
		{"--decode-seq-us", float64(l.DecodeSeq), time.Minute},
	} {
		if inRange := term.nanos >= 0 && term.nanos <= float64(term.limit); !inRange { // NaN is in no range
			return fmt.Errorf("%s must be a time from 0 to %v", term.flag, term.limit)
		}
	}
	return nil
}
