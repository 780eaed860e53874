package field_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

// figure returns the value of a series of the gateway's, once no request is left to be counted.
func (g *gateway) figure(series string) int {
	rig.Eventually(g.T, "no tenant has a request", func() bool {
		return !slices.ContainsFunc(g.Series("inferrail_tenant_in_flight_requests"), func(line string) bool { return !strings.HasSuffix(line, " 0") })
	})
	return int(g.Value("inferrail_" + series))
}

// A rate of 1 a minute adds next to nothing while a test runs, so the burst is all that there is.
func TestEachLimitRefusesInWordsThatSDKsKnow(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	g := start(t, f, tenants(
		config.Tenant{Name: "often", RequestsPerMinute: 1, BurstRequests: 2}, config.Tenant{Name: "long", TokensPerMinute: 1, BurstTokens: 1000},
		config.Tenant{Name: "wide", MaxConcurrency: 2}, config.Tenant{Name: "free"}))
	limited := func(r request, words string) http.Header {
		t.Helper()
		r.name = "over"
		got := g.do(r)
		rig.Refused(t, got, http.StatusTooManyRequests, words)
		secs, _ := strconv.Atoi(got.Header.Get("Retry-After"))
		if ms, _ := strconv.Atoi(got.Header.Get("Retry-After-Ms")); ms < 1 || (ms+999)/1000 != secs {
			t.Errorf("%s: got %v", words, got.Header)
		}
		return got.Header
	}

	if h := g.serve(chat("first", whole).as("often")).Header; h.Get("X-Ratelimit-Remaining-Requests") != "1" || h.Get("X-Ratelimit-Limit-Tokens") != "" {
		t.Errorf("got %v", h)
	}
	g.serve(chat("second", streamed).as("often"))
	if h := limited(chat("", whole).as("often"), "requests_per_minute of 1"); h.Get("X-Ratelimit-Limit-Requests") != "1" ||
		h.Get("X-Ratelimit-Remaining-Requests") != "0" || !strings.HasSuffix(h.Get("X-Ratelimit-Reset-Requests"), "s") {
		t.Errorf("got %v", h)
	}
	if got := g.do(chat("over", whole).to("/v1/messages").as("often")); !strings.Contains(got.Body, `"type":"rate_limit_error"`) {
		t.Errorf("got %v", got)
	}

	long := chat("long", whole, rig.Message("user", text(0, 600))).and(`"max_tokens":10`).as("long")
	g.serve(long)
	if left, _ := strconv.Atoi(limited(long, "tokens_per_minute of 1").Get("X-Ratelimit-Remaining-Tokens")); left < 300 || left > 400 {
		t.Errorf("%d tokens remain", left)
	}
	for _, r := range []request{chat("over", whole, rig.Message("user", text(1, 2000))), chat("over", whole).and(`"max_tokens":600,"n":2`)} {
		got := g.do(r.as("long"))
		if rig.Refused(t, got, http.StatusRequestEntityTooLarge, "never"); got.Header.Get("Retry-After") != "" || got.Header.Get("X-Should-Retry") != "false" {
			t.Errorf("got %v", got.Header)
		}
	}

	answer := newGate()
	f.set(prefillingUntil(answer))
	wait := g.together(4, func(i int) request { return chat(named("held", i), whole).as([]string{"wide", "free"}[i%2]) })
	f.await("held", 4)
	limited(chat("", whole).as("wide"), "max_concurrency of 2")
	answer.open()
	wait()

	for series, want := range map[string]int{
		`tenant_refusals_total{reason="requests_per_minute",tenant="often"}`: 2, `tenant_refusals_total{reason="tokens_per_minute",tenant="long"}`: 1,
		`tenant_refusals_total{reason="too_large",tenant="long"}`: 2, `tenant_refusals_total{reason="max_concurrency",tenant="wide"}`: 1,
		`tenant_requests_total{status="2xx",tenant="free"}`: 2, `tenant_ttft_seconds_count{tenant="often"}`: 1,
	} {
		rig.Eventually(t, fmt.Sprint(series, " is ", want), func() bool { return g.figure(series) == want })
	}
	g.serve(chat("again", whole).as("wide"))
	g.patch(fmt.Sprintf(`{"tenants":[{"name":"long","keys_sha256":[%q],"tokens_per_minute":2000}]}`, config.KeyDigest(keyOf("long"))))
	g.serve(long)
	rig.Refused(t, g.do(chat("over", whole).as("free")), http.StatusUnauthorized, "API key")
	if len(f.seen("over")) > 0 || strings.Contains(g.Metrics(), `"free"`) {
		t.Error("a refused request reached the engine, or a tenant's series have outlived it")
	}
}

func TestTokensAreGrantedAsTheEnginesCountThem(t *testing.T) {
	t.Parallel()
	takeTurn(t)
	const burst, promptTokens, outputTokens = 100_000, 300, 200
	var computed, attempts atomic.Int64
	generate := func(c *call, tokens int) {
		computed.Add(int64(promptTokens + tokens))
		if c.stream {
			c.send(`data: {"choices":[{"delta":{"role":"assistant"}}]}` + "\n\n" + strings.Repeat(tokenEvent, tokens))
		}
	}
	usage := fmt.Sprintf(`{"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, promptTokens, outputTokens)
	endings := []func(c *call){
		func(c *call) { generate(c, outputTokens); c.reply(http.StatusOK, usage) },
		func(c *call) { generate(c, outputTokens); c.send("data: " + usage + "\n\n" + doneEvent) },
		func(c *call) { generate(c, outputTokens); c.send(doneEvent) },
		func(c *call) { generate(c, 40); c.hang() }, // and its client leaves
		func(c *call) { generate(c, 70); c.drop() },
		refusing(http.StatusBadRequest),
	}
	f := newFleet(t, 3, doing(func(c *call) {
		if attempts.Add(1)%7 == 0 {
			c.refuse(http.StatusServiceUnavailable)
			return
		}
		ending, _ := strconv.Atoi(c.name)
		endings[ending](c)
	}))
	g := start(t, f, tenants(config.Tenant{Name: "a", TokensPerMinute: 1, BurstTokens: burst}), func(c *config.Config) {
		c.Health.UnhealthyThreshold, c.Retry.Backoff = 1000, 0
	})
	prompt := strings.TrimSuffix(strings.Repeat("7,", promptTokens), ",")
	send := func(i int) (limited bool) {
		ending := i % len(endings)
		r := request{name: strconv.Itoa(ending), path: "/v1/completions", body: fmt.Sprintf(`{"model":"m","stream":%t,"prompt":[%s]}`, ending > 0, prompt)}
		if i%4 > 0 {
			r = r.and(`"max_tokens":1000`)
		}
		ctx, leave := context.WithCancel(g.clients)
		defer leave()
		resp, err := g.open(ctx, r.as("a"))
		if err != nil {
			t.Error(err)
			return true
		}
		defer resp.Body.Close()
		_, _ = readString(resp.Body, map[bool]int{true: 41*len(tokenEvent) - 10, false: 1 << 15}[ending == 3]) // some are cut short
		return resp.StatusCode == http.StatusTooManyRequests
	}
	spread(4, 4, func(client int) {
		for i, limited := client, false; i < 2000 && !limited; i++ {
			limited = send(i)
		}
	})
	for i := 0; i < 100 && !send(0); i++ {
		g.figure(`tenant_in_flight_requests{tenant="a"}`)
	}
	charged := float64(g.figure(`tenant_tokens_total{kind="prompt",tenant="a"}`) + g.figure(`tenant_tokens_total{kind="output",tenant="a"}`))
	if done := float64(computed.Load()); done < 0.97*burst || done > 1.03*burst || charged < 0.98*done || charged > 1.02*done {
		t.Errorf("the engines computed %v tokens of a limit of %d, and the tenant was charged %v", done, burst, charged)
	}
}
