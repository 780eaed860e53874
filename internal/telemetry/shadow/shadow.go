// Package shadow lets policies choose a target for every request without routing any. It counts how their picks compare
// with the routing policy's, logs them, and replays such a log. It imports catalog, telemetry and the router core.
package shadow

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
)

const (
	// Requests gather for gatherTime, because waking the worker costs more than judging one.
	gatherTime = 50 * time.Millisecond
	// So much may wait for the worker, which is woken early by a quarter of either.
	maxRequests   = 1 << 13
	maxCandidates = 1 << 17
	// maxBlocks bounds a prompt, in the gateway and in a log.
	maxBlocks = 1 << 22
)

// Shadows is an observer that runs every model's shadow policies on one worker.
type Shadows struct {
	models  func() []*catalog.Model
	log     *logger // nil without a log
	secret  maphash.Seed
	timer   *time.Timer // wakes the worker
	dropped atomic.Uint64

	mu      sync.Mutex // guards the rest
	listing []*catalog.Model
	lineups map[string]*lineup // of the models in listing that have shadows
	pending *batch
}

// lineup is one model's shadows under one config. What is not the worker's never changes.
type lineup struct {
	model      string
	generation uint64
	settings   policy.Settings
	shadows    []*shadow

	logged announcement // the worker's
}

// shadow is a policy that lasts for as long as the settings that it reads.
type shadow struct {
	name     string
	settings policy.Settings
	tally    *tally

	// The worker's.
	policy policy.Policy
	since  uint64 // the line of the log that first named it
}

// New returns the shadows of whatever models are served at the time. log may be nil.
func New(models func() []*catalog.Model, log Log) *Shadows {
	s := &Shadows{models: models, secret: maphash.MakeSeed(), timer: time.NewTimer(time.Hour), pending: new(batch)}
	if s.timer.Stop(); log != nil {
		s.log = newLogger(log)
	}
	return s
}

// follow brings the lineups up to date with the catalog, which makes a new list for every change.
func (s *Shadows) follow() {
	models := s.models()
	if len(models) == len(s.listing) && (len(models) == 0 || &models[0] == &s.listing[0]) {
		return
	}
	lineups := map[string]*lineup{}
	for _, m := range models {
		if len(m.Shadows) > 0 {
			lineups[m.Name] = lineupOf(m, s.lineups[m.Name])
		}
	}
	s.listing, s.lineups = models, lineups
}

// lineupOf keeps what it can of previous, which may be nil.
func lineupOf(m *catalog.Model, previous *lineup) *lineup {
	if previous == nil {
		previous = new(lineup)
	}
	l := &lineup{model: m.Name, generation: m.Config.Generation, settings: m.Settings}
	for _, name := range m.Shadows {
		next := &shadow{name: name, settings: m.Settings.ReadBy(name), tally: new(tally)}
		if i := slices.IndexFunc(previous.shadows, func(old *shadow) bool { return old.name == name }); i >= 0 {
			if old := previous.shadows[i]; old.settings == next.settings {
				next = old
			} else {
				next.tally = old.tally
			}
		}
		l.shadows = append(l.shadows, next)
	}
	if l.generation == previous.generation && l.settings == previous.settings && slices.Equal(l.shadows, previous.shadows) {
		return previous
	}
	return l
}

// Decided leaves a copy of a request's first decision for the worker. The shadows are those of the newest config, even if
// the request began under an older one, so that no policy is ever taken back to earlier settings.
func (s *Shadows) Decided(d *telemetry.Decision) {
	if len(d.Model.Shadows) == 0 || len(d.Attempts) > 1 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.follow()
	l, b := s.lineups[d.Model.Name], s.pending
	if l == nil {
		return
	}
	if b.holds(1) || len(d.Prompt.Blocks) > maxBlocks {
		s.dropped.Add(1)
		return
	}
	hurried := b.holds(4)
	if b.add(l, d); !hurried && b.holds(4) {
		s.timer.Reset(0)
	} else if len(b.requests) == 1 {
		s.timer.Reset(gatherTime)
	}
}

// Finished does nothing.
func (s *Shadows) Finished(*telemetry.Request) {}

// Dropped returns how many requests were left out because the worker was behind.
func (s *Shadows) Dropped() uint64 { return s.dropped.Load() }

// Run is the worker. It returns when ctx is done and all that was waiting has been judged.
func (s *Shadows) Run(ctx context.Context) {
	var j judge
	spare := new(batch)
	for last := false; !last; {
		select {
		case <-s.timer.C:
		case <-ctx.Done():
			last = true
		}
		spare = s.work(&j, spare)
	}
}

// work swaps the pending batch for an empty one, judges it, and returns it emptied.
func (s *Shadows) work(j *judge, empty *batch) *batch {
	s.mu.Lock()
	b := s.pending
	s.pending = empty
	s.mu.Unlock()
	var picks []int
	for i := range b.requests {
		r := &b.requests[i]
		if r.view.Session != 0 {
			// Policies only compare these, and a guessed name could be tried against the plain digest.
			r.view.Session = maphash.Comparable(s.secret, r.view.Session) | 1
		}
		sight := b.sight(r)
		picks = picks[:0]
		j.show(&sight)
		for _, sh := range r.lineup.shadows {
			if sh.policy == nil {
				sh.policy, _ = policy.New(sh.name, sh.settings) // the config allows no other names
			}
			pick := j.pick(sh.policy)
			j.commit(sh.policy, pick)
			sh.tally.count(&sight, &r.lineup.settings.Cost, pick)
			picks = append(picks, pick)
		}
		if s.log != nil {
			s.log.decision(r, &sight, b.targets[r.candidates.from:r.candidates.to], picks)
		}
	}
	b.reset()
	return b
}

// sight is what the routing policy saw of one request, and what it chose.
type sight struct {
	view       policy.Request // without its prompt
	prompt     kv.Prompt      // without its blocks
	blocks     int
	places     []int     // those of the blocks that a policy may read
	hashes     []kv.Hash // one for each of them
	candidates []policy.Candidate
	active     int
}

// judge shows a sight to one policy after another.
type judge struct {
	view       policy.Request
	prompt     kv.Prompt
	candidates []policy.Candidate
}

// show reuses one list of blocks, in which only the places that policies read are ever right.
func (j *judge) show(s *sight) {
	blocks := slices.Grow(j.prompt.Blocks[:0], s.blocks)[:s.blocks]
	for i, place := range s.places {
		blocks[place] = s.hashes[i]
	}
	j.view, j.prompt, j.candidates = s.view, s.prompt, s.candidates
	j.view.Prompt, j.prompt.Blocks = &j.prompt, blocks
}

func (j *judge) pick(p policy.Policy) int {
	for i := range j.candidates {
		c := &j.candidates[i]
		c.Guard, c.Estimate, c.Score = "", policy.Estimate{}, 0
	}
	return p.Pick(&j.view, j.candidates).Winner
}

func (j *judge) commit(p policy.Policy, pick int) { p.Commit(&j.view, &j.candidates[pick]) }
