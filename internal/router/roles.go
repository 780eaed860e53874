package router

import (
	"errors"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// Rejections by a pool that has only one role. Each is also an ErrNoReplica.
var (
	ErrNoPrefill error = missingRole("it has no healthy replica with the role prefill, and its decode replicas cannot answer alone")
	ErrNoDecode  error = missingRole("it has no healthy replica with the role decode or both")
)

type missingRole string

func (e missingRole) Error() string { return string(e) }
func (missingRole) Unwrap() error   { return ErrNoReplica }

// Split says whether a request's prefill may go to another replica than its decode.
type Split uint8

// The choices.
const (
	SplitNever     Split = iota // its API has no exchange
	SplitIfWorthIt              // a decode replica can also answer alone, as vLLM's do
	SplitAlways                 // only a replica of both roles can answer alone, as with SGLang
)

// sides is a pool's targets by what they can do. A replica of both roles is never a leg: it answers alone.
type sides struct {
	apart                       bool // some replica has only one role; otherwise the lists are empty
	whole, computing, answering []*target
	decodesAlone                bool // the latest request with an exchange could have done without it
}

func (s *sides) list(targets []*target) {
	s.whole, s.computing, s.answering = nil, nil, nil
	if s.apart = slices.ContainsFunc(targets, func(t *target) bool { return t.Replica.Role != fleet.Both }); !s.apart {
		return
	}
	for _, t := range targets {
		role := t.Replica.Role
		if role == fleet.Both {
			s.whole = append(s.whole, t)
		}
		if role != fleet.Decode {
			s.computing = append(s.computing, t)
		}
		if role != fleet.Prefill {
			s.answering = append(s.answering, t)
		}
	}
}

// standsIn reports whether a replica of one role can take the requests of a replica of another.
func (s *sides) standsIn(role, other fleet.Role) bool {
	switch role {
	case fleet.Prefill:
		return other == fleet.Prefill
	case fleet.Decode:
		return other != fleet.Prefill || s.decodesAlone
	}
	return true
}

// decideSides decides for a pool with roles: first who answers, by load and KV room, and then, unless that leaves little
// to compute, who computes the prompt, by the pool's policy.
func (r *Router) decideSides(now time.Duration, req *Request, firstAt *target) (decision, error) {
	s := &req.Pool.sides
	single := req.Split == SplitNever || req.Trivial
	if single && r.gatherFit(now, req, s.whole, firstAt) {
		return r.pick(req), nil
	}
	if err := r.gather(now, req, s.answering, firstAt); err != nil {
		return decision{}, naming(err, ErrNoDecode)
	} else if single {
		return r.pick(req), nil
	}

	d := r.decided(req, policy.PickDecoder(&r.view, r.candidates))
	whole := d.target.Replica.Role == fleet.Both
	if (whole || req.Split == SplitIfWorthIt) && req.Prompt.Tokens-slices.Max(d.winner.Match[:]) < r.config.MinSplitTokens {
		d.byLoad = true
		return d, nil
	}
	if whole {
		r.candidates = slices.DeleteFunc(r.candidates, func(c policy.Candidate) bool { return r.targets[c.Slot].Replica.Role == fleet.Both })
		if len(r.candidates) == 0 {
			return r.decideAmong(now, req, s.whole, firstAt)
		}
		d = r.decided(req, policy.PickDecoder(&r.view, r.candidates))
	}
	decoder := d.target

	if req.Split == SplitAlways {
		if err := r.gather(now, req, s.computing, firstAt); err != nil {
			return decision{}, naming(err, ErrNoPrefill)
		}
	} else if !r.gatherFit(now, req, s.computing, firstAt) {
		return r.decideAmong(now, req, s.answering, firstAt)
	}
	if d = r.pick(req); d.target.Replica.Role == fleet.Prefill {
		d.decoder = decoder
	}
	return d, nil
}

// naming says which role is missing, if that is why there is no candidate.
func naming(err, missing error) error {
	if errors.Is(err, ErrNoReplica) {
		return missing
	}
	return err
}

// bookLegs books both sides of a split request, and returns the lease of the one that answers.
func (r *Router) bookLegs(now time.Duration, d decision, work fleet.Work) *Lease {
	req := d.req
	// The end of this leg's answer is the end of its prefill, so it shows as much as a stream's first token does.
	work.Stream, work.MaxOutput = true, 1
	prefill := r.start(now, req, d.target, work)
	l := r.start(now, req, d.decoder, fleet.Work{Stream: req.Stream, MaxOutput: req.MaxOutput, Remote: true})
	l.Prefill, prefill.decode = prefill, l
	return l
}
