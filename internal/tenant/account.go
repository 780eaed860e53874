package tenant

import (
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

const (
	// Until a tenant's own answers have been seen, one is taken to have usualOutput tokens, made in usualTime.
	usualOutput = 256
	usualTime   = 5 * time.Second
	// habitMemory is roughly how many answers a tenant's habits are taken over.
	habitMemory = 32
	// concurrencyWait is what a client at its cap is told, since nothing says when a request will end.
	concurrencyWait = time.Second
)

// Limit names one of a tenant's limits by its config key.
type Limit string

// The limits.
const (
	Requests    Limit = "requests_per_minute"
	Tokens      Limit = "tokens_per_minute"
	Concurrency Limit = "max_concurrency"
)

// Refusal is a request that a limit does not allow now. One from Admit has cost the tenant nothing. One from
// Reserve counts as a request, since its body has been read and tokenized.
type Refusal struct {
	Limit Limit
	// Wait is 0 if the request can never be allowed, because it needs more than the whole Burst.
	Wait  time.Duration
	Burst int
}

// Standing is a tenant's account at one moment.
type Standing struct {
	Requests, Tokens Quota
	InFlight         int
}

// account is what one tenant has spent.
type account struct {
	mu               sync.Mutex // guards it all
	requests, tokens bucket
	inFlight, most   int
	elsewhere        int // in flight at other gateways

	// Decaying means over its whole answers.
	answers            int
	output, outputSecs float64
}

func newAccount() *account {
	return &account{requests: bucket{share: 1}, tokens: bucket{share: 1}, output: usualOutput, outputSecs: usualTime.Seconds()}
}

func (a *account) lock(now time.Time) {
	a.mu.Lock()
	a.requests.refill(now)
	a.tokens.refill(now)
}

func (a *account) setLimits(now time.Time, settings *config.Tenant) {
	a.lock(now)
	defer a.mu.Unlock()
	a.requests.setLimit(now, settings.RequestsPerMinute, settings.BurstRequests)
	a.tokens.setLimit(now, settings.TokensPerMinute, settings.BurstTokens)
	a.most = settings.MaxConcurrency
}

// Standing returns the tenant's account.
func (t *Tenant) Standing(now time.Time) Standing {
	a := t.account
	a.lock(now)
	defer a.mu.Unlock()
	return Standing{Requests: a.requests.quota(), Tokens: a.tokens.quota(), InFlight: a.inFlight}
}

// Pass is one request's claim on its tenant's limits, from Admit until Settle. The zero value has none.
type Pass struct {
	account        *account
	prompt, output int // reserved
	ceiling        int // of the output, or 0
}

// Admit counts a request whose body has not been read.
func (t *Tenant) Admit(now time.Time) (Pass, *Refusal) {
	a := t.account
	a.lock(now)
	defer a.mu.Unlock()
	if a.atCap() {
		return Pass{}, &Refusal{Limit: Concurrency, Wait: concurrencyWait}
	} else if wait := a.requests.wait(1); wait > 0 {
		return Pass{}, &Refusal{Limit: Requests, Wait: wait}
	}
	a.requests.take(1)
	a.inFlight++
	return Pass{account: a}, nil
}

// Size is the tokens that a request may come to.
type Size struct {
	Prompt    int
	Choices   int // 0 if it generates nothing
	MaxOutput int // of each choice, or 0 if it sets no limit
}

// Reserve sets aside the prompt and the most that the answers may have, or their usual length if there is no such bound.
func (p *Pass) Reserve(now time.Time, size Size) *Refusal {
	a := p.account
	a.lock(now)
	defer a.mu.Unlock()
	ceiling := size.Choices * size.MaxOutput
	output := ceiling
	if output == 0 {
		output = size.Choices * int(a.output)
	}
	refusal := Refusal{Limit: Tokens, Burst: int(a.tokens.burst)}
	if tooLarge := a.tokens.limited() && size.Prompt+ceiling > refusal.Burst; !tooLarge {
		if refusal.Wait = a.tokens.wait(float64(size.Prompt + output)); refusal.Wait == 0 {
			p.prompt, p.output, p.ceiling = size.Prompt, output, ceiling
			a.tokens.take(p.prompt + p.output)
			return nil
		}
	}
	return new(refusal)
}

// Reserved returns the output that was set aside.
func (p *Pass) Reserved() int { return p.output }

// Unseen estimates what an engine has generated in the given time for an answer that it never sent.
func (p *Pass) Unseen(worked time.Duration) int {
	p.account.mu.Lock()
	defer p.account.mu.Unlock()
	tokens := int(worked.Seconds() * p.account.output / p.account.outputSecs)
	if p.ceiling > 0 || p.output == 0 {
		return min(tokens, p.ceiling)
	}
	return tokens
}

// Used is what a request came to.
type Used struct {
	Prompt, Output int
	// Took is the time that a whole answer took, and 0 for any other.
	Took time.Duration
}

// Settle replaces the reservation with what was used, and ends the pass.
func (p *Pass) Settle(now time.Time, used Used) {
	a := p.account
	if a == nil {
		return
	}
	a.lock(now)
	defer a.mu.Unlock()
	a.tokens.take(used.Prompt + used.Output - p.prompt - p.output)
	if a.inFlight--; used.Took > 0 && used.Output > 0 {
		a.answers = min(a.answers+1, habitMemory)
		a.output += (float64(used.Output) - a.output) / float64(a.answers)
		a.outputSecs += (used.Took.Seconds() - a.outputSecs) / float64(a.answers)
	}
	*p = Pass{}
}
