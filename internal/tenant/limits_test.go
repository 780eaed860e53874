package tenant_test

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/tenant"
)

// directory returns a tenant, and a way to change its settings.
func directory(settings config.Tenant) (t *tenant.Tenant, change func(config.Tenant) *tenant.Tenant) {
	var current atomic.Pointer[config.Config]
	d := tenant.NewDirectory(&current)
	change = func(settings config.Tenant) *tenant.Tenant {
		current.Store(&config.Config{Tenants: []config.Tenant{settings}})
		return d.Roll().Tenants[0]
	}
	return change(settings), change
}

func ask(t *tenant.Tenant, now time.Time, size tenant.Size) (tenant.Pass, *tenant.Refusal) {
	pass, refusal := t.Admit(now)
	if refusal == nil {
		if refusal = pass.Reserve(now, size); refusal != nil {
			pass.Settle(now, tenant.Used{})
		}
	}
	return pass, refusal
}

func TestFiveMinutesGrantTheLimitAndItsBurst(t *testing.T) {
	const perMinute = 200_000
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		one, _ := directory(config.Tenant{TokensPerMinute: perMinute})
		type running struct {
			pass tenant.Pass
			ends time.Time
			used tenant.Used
		}
		var open []running
		granted, start := 0, time.Now()
		for now := start; now.Before(start.Add(5 * time.Minute)); now = now.Add(50 * time.Millisecond) {
			open = slices.DeleteFunc(open, func(r running) bool {
				if r.ends.Before(now) {
					r.pass.Settle(now, r.used)
				}
				return r.ends.Before(now)
			})
			size := tenant.Size{Prompt: 200 + random.IntN(3000), Choices: 1, MaxOutput: 1024 * random.IntN(2)}
			used := tenant.Used{Prompt: size.Prompt, Output: 1 + random.IntN(1000)}
			used.Took = time.Duration(used.Output) * 20 * time.Millisecond
			ends := now.Add(used.Took)
			if random.IntN(5) == 0 { // it fails
				used = tenant.Used{}
			}
			if pass, refusal := ask(one, now, size); refusal == nil {
				open, granted = append(open, running{pass, ends, used}), granted+used.Prompt+used.Output
			}
		}
		if ratio := float64(granted) / (6 * perMinute); ratio < 0.95 || ratio > 1.05 {
			t.Errorf("seed %d: granted %.3f of the limit and its burst", seed, ratio)
		}
	}
}

func TestWhoeverWaitsAsToldIsServed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := func(name string, most int) int { return rapid.IntRange(0, most).Draw(t, name) }
		settings := config.Tenant{RequestsPerMinute: count("requests", 30), TokensPerMinute: 1 + count("tokens", 9000), BurstTokens: count("burst", 5000)}
		one, _ := directory(settings)
		now := time.Now()
		for range 40 {
			size := tenant.Size{Prompt: count("prompt", 3000), Choices: count("choices", 2), MaxOutput: count("output", 1000)}
			pass, refusal := one.Admit(now)
			if refusal != nil {
				now = now.Add(refusal.Wait + time.Microsecond)
				if pass, refusal = one.Admit(now); refusal != nil {
					t.Fatalf("refused again: %+v", refusal)
				}
			}
			if refusal = pass.Reserve(now, size); refusal != nil && refusal.Wait > 0 {
				now = now.Add(refusal.Wait + time.Microsecond)
				if refusal = pass.Reserve(now, size); refusal != nil {
					t.Fatalf("refused again: %+v", refusal)
				}
			}
			burst := settings.BurstTokens
			if burst == 0 {
				burst = settings.TokensPerMinute
			}
			if tooLarge := size.Prompt+size.Choices*size.MaxOutput > burst; tooLarge != (refusal != nil) {
				t.Fatalf("%+v against a burst of %d: %+v", size, burst, refusal)
			}
			pass.Settle(now, tenant.Used{Prompt: count("used", 9000)})
			pass.Settle(now, tenant.Used{})
		}
		if s := one.Standing(now); s.InFlight != 0 {
			t.Fatalf("%+v", s)
		}
	})
}

func TestAChangeOfLimitsKeepsWhatWasSpent(t *testing.T) {
	one, change := directory(config.Tenant{Name: "a", TokensPerMinute: 1, BurstTokens: 1000})
	if _, refusal := ask(one, time.Now(), tenant.Size{Prompt: 600}); refusal != nil {
		t.Fatal(refusal)
	}
	for _, step := range []struct {
		name             string
		burst, remaining int
	}{{"a", 1000, 400}, {"a", 2000, 1400}, {"a", 500, 0}, {"b", 500, 500}} {
		one = change(config.Tenant{Name: step.name, TokensPerMinute: 1, BurstTokens: step.burst})
		if got := one.Standing(time.Now()).Tokens.Remaining; got != step.remaining {
			t.Errorf("%+v: %d remain", step, got)
		}
	}
}

func TestSaltsAndResponseIDsAreOneTenants(t *testing.T) {
	a, _ := directory(config.Tenant{Name: "a", IsolateCache: true})
	ab, _ := directory(config.Tenant{Name: "ab", IsolateCache: true})
	open, _ := directory(config.Tenant{Name: "open"})
	salts := []string{a.Salt(""), a.Salt("b"), ab.Salt(""), open.Salt(""), open.Salt(a.Salt("")), open.Salt("a")}
	if slices.Sort(salts); len(slices.Compact(salts)) != 6 {
		t.Errorf("two are the same: %q", salts)
	}
	// Engines' caches and stored responses outlast an upgrade of the gateway.
	if salt, id := a.Salt("b"), "resp_00000000000000000000000000000000332fe09f77957c39"; salt != "5f277e7c4f2adade65ac461067d35c0c" || !a.Made(id) {
		t.Errorf("the salt is %s, and %s is the tenant's: %t", salt, id, a.Made(id))
	}
	if id := a.NewResponseID(); !a.Made(id) || ab.Made(id) || id == a.NewResponseID() {
		t.Errorf("%s is not its maker's alone", id)
	}
}
