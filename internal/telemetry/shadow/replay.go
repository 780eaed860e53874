package shadow

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/inferrail/inferrail/internal/router/policy"
)

const (
	// maxLineBytes is more than a gateway's log takes.
	maxLineBytes = 16 << 20
	// maxModels is how many a replay keeps in mind. Beyond that it forgets the one that it heard of longest ago.
	maxModels = 1 << 10
	// maxModelBytes bounds the name of each.
	maxModelBytes = 64 << 10
)

// Replayed is what came of a replay.
type Replayed struct {
	Runs, Decisions int
	// Every pick either is Derived again, or is Unchecked because lines that it depends on are not there.
	Derived, Unchecked int
	// Missing lines were numbered and are not there: before the file's start, or in one of its gaps. Cut ones stop short.
	Missing uint64
	Cut     int
	// FirstBreak is the number of the first line that is cut, or follows missing ones. It is 0 for a whole log.
	FirstBreak int
}

// LineError is a line that no gateway wrote as it stands.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// Replay rebuilds the shadows of a log, shows them its requests in order and compares their picks with the logged ones.
// It stops with a *LineError at the first line that is wrong.
func Replay(ctx context.Context, log io.Reader) (Replayed, error) {
	var r replay
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, maxLineBytes)
	for r.line = 1; lines.Scan(); r.line++ {
		if ctx.Err() != nil {
			return r.Replayed, context.Cause(ctx)
		} else if err := r.take(lines.Bytes()); err != nil {
			return r.Replayed, &LineError{r.line, err}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return r.Replayed, &LineError{r.line, fmt.Errorf("it is over the limit of %d MiB", maxLineBytes>>20)}
	}
	return r.Replayed, lines.Err()
}

type replay struct {
	Replayed
	line  int
	judge judge

	// Of the current run of a gateway.
	run    word
	seq    uint64
	whole  bool // all its lines so far have been read, and none forgotten
	models map[string]*rebuilt
}

// rebuilt is a lineup as its config line gives it.
type rebuilt struct {
	id       uint64
	settings policy.Settings
	shadows  []*rebuiltShadow
	heardAt  int // the line
}

type rebuiltShadow struct {
	loggedShadow
	settings policy.Settings
	policy   policy.Policy
	inStep   bool // it remembers what the gateway's did
}

func (r *replay) take(line []byte) error {
	e, err := parse(line)
	if errors.Is(err, errCut) {
		r.Cut++
		r.noteBreak()
		return nil
	} else if err != nil {
		return err
	} else if err := r.follow(e); err != nil {
		return err
	}
	switch e.Type {
	case configLine:
		err = r.config(e)
	case decisionLine:
		err = r.decision(e)
	default:
		err = fmt.Errorf("there is no line of the type %.80q", e.Type)
	}
	if err == nil && !isSealed(line) {
		return errors.New("it does not match its checksum, so it has been changed since it was written")
	}
	return err
}

func (r *replay) noteBreak() {
	if r.FirstBreak == 0 {
		r.FirstBreak = r.line
	}
}

// follow places a line in its run.
func (r *replay) follow(e *entry) error {
	if r.models == nil || e.Run != r.run {
		r.Runs++
		r.run, r.seq, r.whole, r.models = e.Run, 0, true, map[string]*rebuilt{}
	}
	if e.Seq <= r.seq {
		return fmt.Errorf("it is numbered %d and follows number %d, so lines have been repeated or moved", e.Seq, r.seq)
	} else if e.Seq > r.seq+1 {
		r.Missing, r.whole = r.Missing+e.Seq-r.seq-1, false
		r.noteBreak()
		for _, m := range r.models {
			for _, sh := range m.shadows {
				sh.inStep = false
			}
		}
	}
	r.seq = e.Seq
	return nil
}

func (r *replay) config(e *entry) error {
	if err := e.checkConfig(); err != nil {
		return err
	} else if len(e.Model) > maxModelBytes {
		return fmt.Errorf("its model's name is over the limit of %d KiB", maxModelBytes>>10)
	}
	var previous []*rebuiltShadow
	if old := r.models[e.Model]; old != nil {
		previous = old.shadows
	} else if len(r.models) == maxModels {
		r.forgetOne()
	}
	m := &rebuilt{id: e.Config, settings: e.Settings.settings(), heardAt: r.line}
	for _, logged := range e.Shadows {
		sh := &rebuiltShadow{loggedShadow: logged, settings: m.settings.ReadBy(logged.Policy), inStep: logged.Since == e.Seq}
		if i := slices.IndexFunc(previous, func(old *rebuiltShadow) bool { return old.loggedShadow == logged && old.settings == sh.settings }); i >= 0 {
			sh = previous[i]
		} else if !sh.inStep && r.whole {
			return fmt.Errorf("it says that %s has had these settings since number %d, which is not so", logged.Policy, logged.Since)
		} else {
			sh.policy, _ = policy.New(sh.Policy, sh.settings) // the name has been checked
		}
		m.shadows = append(m.shadows, sh)
	}
	r.models[e.Model] = m
	return nil
}

func (r *replay) forgetOne() {
	oldest, heardAt := "", r.line
	for name, m := range r.models {
		if m.heardAt < heardAt {
			oldest, heardAt = name, m.heardAt
		}
	}
	delete(r.models, oldest)
	r.whole = false
}

func (r *replay) decision(e *entry) error {
	r.Decisions++
	m := r.models[e.Model]
	if m == nil || m.id != e.Config {
		if r.whole {
			return errors.New("no line before it gives its config")
		}
		delete(r.models, e.Model)
		r.Unchecked += len(e.Picks)
		return nil
	}
	m.heardAt = r.line
	s, err := e.sight(m.settings)
	if err != nil {
		return err
	} else if len(e.Picks) != len(m.shadows) {
		return fmt.Errorf("it has %d picks for %d shadows", len(e.Picks), len(m.shadows))
	}
	r.judge.show(s)
	for _, sh := range m.shadows {
		logged, ok := e.Picks[sh.Policy]
		if !ok || logged < 0 || logged >= len(s.candidates) {
			return fmt.Errorf("%s has no pick among the candidates", sh.Policy)
		}
		switch memory, pick := policy.MemoryOf(sh.policy), r.judge.pick(sh.policy); {
		case pick == logged:
			r.Derived++
		case !sh.inStep && memory != policy.NoCommit:
			r.Unchecked++
		default:
			return fmt.Errorf("%s picks %v, but the log says %v", sh.Policy, &e.Candidates[pick], &e.Candidates[logged])
		}
		r.judge.commit(sh.policy, logged)
		sh.inStep = sh.inStep || policy.MemoryOf(sh.policy) == policy.LastCommit
	}
	return nil
}
