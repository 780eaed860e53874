package prompt

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// class is a set of requests that an engine prepares the same way. Each is judged alone: engines differ most in how
// they print tools and convert the other APIs, and that is no reason to give up the tokens of a plain chat.
type class uint8

const (
	otherClass class = iota // never tokenized
	completions
	chats
	chatsWithTools
	messagesRequests
	messagesWithTools
	responsesRequests
	responsesWithTools
	classes
)

func classOf(kind openai.Kind, hasTools bool) class {
	var c class
	switch kind {
	case openai.Completion:
		return completions
	case openai.Chat:
		c = chats
	case openai.Messages:
		c = messagesRequests
	case openai.Responses:
		c = responsesRequests
	default:
		return otherClass
	}
	if hasTools {
		c++
	}
	return c
}

func (c class) String() string {
	return [classes]string{
		"other requests", "completions", "chats without tools", "chats with tools",
		"Messages requests without tools", "Messages requests with tools",
		"Responses requests without tools", "Responses requests with tools",
	}[c]
}

// A class has credit, which agreement earns and disagreement spends. With these values it falls back once over three
// quarters of its answers disagree: after 16 in a row if it has no record, 80 if it has a good one, and over 500 if
// those all open with the same few system prompts or tools, as one client's do.
const (
	agreementEarns    = 24
	disagreementCosts = 8
	repeatCosts       = 1
	maxCredit         = 512
	fallAt            = -128
)

// After a fallback a class is sampled. With these values it recovers once over four fifths of the samples agree.
const (
	sampleEvery    = 16
	sampleEarns    = 1
	sampleCosts    = 4
	recoverAt      = 16
	recentOpenings = 4
	recentMisses   = 16
)

// Witness is what Check needs to know of a request's keys. The zero Witness teaches nothing.
type Witness struct {
	textBytes int // that content keys estimated the length from, or 0
	tokens    int // that the tokenizer counted, or 0
	opening   uint64
	class     class
}

// Witness returns what Check needs. It stays valid after Release.
func (k *Keys) Witness() Witness { return k.witness }

// Check takes the prompt length that an engine reported for a request, cached tokens included. It learns the model's
// bytes per token from content keys, and holds token keys to the engine's count.
//
// news is for the log, and holds no prompt text. It is empty except when the first class of requests falls back to
// content keys, and when the last one returns to tokens.
func (k *Keyer) Check(w Witness, promptTokens int) (news string) {
	if promptTokens <= 0 {
		return ""
	}
	if w.textBytes > 0 {
		k.density.observe(w.textBytes, promptTokens)
	}
	if w.tokens == 0 {
		return ""
	}
	return k.check.judge(w, promptTokens, k.asker)
}

// Standing is how a keyer's tokens compare with the engines' own counts.
type Standing struct {
	// Tokens says that the model has a tokenizer, and that nothing is Demoted.
	Tokens bool
	// Demoted names the requests that the self-check has put on content keys, such as "chats with tools".
	Demoted []string
	// Checked counts the answers that were compared, and Disagreed those of them that reported another length.
	Checked, Disagreed uint64
}

// Standing returns the state of the self-check.
func (k *Keyer) Standing() Standing {
	s := &k.check
	s.mu.Lock()
	defer s.mu.Unlock()
	out := Standing{Tokens: k.hasTokenizer() && s.fallen == 0, Checked: s.checked, Disagreed: s.disagreed}
	for c := range classes {
		if s.demoted(c) {
			out.Demoted = append(out.Demoted, c.String())
		}
	}
	return out
}

// selfCheck decides which classes of request the tokenizer is trusted with.
type selfCheck struct {
	// Key reads these without the lock. isDemoted changes only under it.
	isDemoted [classes]atomic.Bool
	passed    [classes]atomic.Uint32

	mu                 sync.Mutex // guards the rest
	records            [classes]record
	fallen             int
	checked, disagreed uint64
}

type record struct {
	credit int
	// Both are rings, with the latest disagreements.
	openings [recentOpenings]uint64
	misses   [recentMisses]miss
	opened   uint
	missed   uint
}

func (s *selfCheck) demoted(c class) bool { return s.isDemoted[c].Load() }

// sample reports whether this request of a demoted class is to be tokenized all the same.
func (s *selfCheck) sample(c class) bool { return s.passed[c].Add(1)%sampleEvery == 0 }

func (s *selfCheck) judge(w Witness, reported int, asker *asker) (news string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, agrees := &s.records[w.class], w.tokens == reported
	if s.checked++; !agrees {
		s.disagreed++
	}
	switch {
	case s.demoted(w.class):
		return s.judgeSample(w.class, agrees)
	case agrees:
		r.credit = min(r.credit+agreementEarns, maxCredit)
		return ""
	}
	if r.disagree(w, reported); r.credit > fallAt {
		return ""
	}
	r.credit = 0
	s.isDemoted[w.class].Store(true)
	if asker != nil {
		asker.distrustTokenize(w.class)
	}
	if s.fallen++; s.fallen > 1 {
		return ""
	}
	othersAgree := slices.ContainsFunc(s.records[chats:], func(r record) bool { return r.credit > maxCredit/2 })
	return explainFall(w.class, r.misses[:], asker != nil, othersAgree)
}

func (r *record) disagree(w Witness, reported int) {
	r.misses[r.missed%recentMisses] = miss{ours: w.tokens, theirs: reported}
	r.missed++
	repeat := slices.Contains(r.openings[:], w.opening)
	if !repeat {
		r.openings[r.opened%recentOpenings] = w.opening
		r.opened++
	}
	if repeat && r.credit > 0 {
		r.credit -= repeatCosts
	} else {
		r.credit -= disagreementCosts
	}
}

func (s *selfCheck) judgeSample(c class, agrees bool) (news string) {
	r := &s.records[c]
	if !agrees {
		r.credit = max(r.credit-sampleCosts, 0)
		return ""
	}
	if r.credit += sampleEarns; r.credit < recoverAt {
		return ""
	}
	s.isDemoted[c].Store(false)
	if s.fallen--; s.fallen > 0 {
		return ""
	}
	return "the engines' token counts agree with ours again, so the model is routed on tokens"
}
