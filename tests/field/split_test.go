package field_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

const prefillHeader = "X-Inferrail-Prefill-Replica"

func (g *gateway) splits(result string) string {
	return strings.Join(g.Series(`inferrail_split_attempts_total{model="m",result="`+result+`"}`), "")
}

func (g *gateway) awaitSplits(result string, n int) {
	g.T.Helper()
	rig.Eventually(g.T, fmt.Sprint(n, " attempts are counted as ", result), func() bool { return strings.HasSuffix(g.splits(result), fmt.Sprint("} ", n)) })
}

func TestVLLMsDecodeGetsTheClientsBytesAndThePrefillsObject(t *testing.T) {
	t.Parallel()
	p := newPools(t, false, 1, 1)
	g := p.start()
	opening := `{"model":"m","stream":%t, "seed":1.0E2,"messages":[` + rig.Message("user", text("topic", 1000)) + `]`
	sent := fmt.Sprintf(opening, true) + `,"stream_options":{"include_usage":true},"min_tokens":5,"max_completion_tokens":9`
	got := g.serve(request{name: "r", body: sent + `,"kv_transfer_params":{"remote_host":"elsewhere"}}`}.with("Accept-Encoding", "gzip"))

	prefill, decode := p.prefill.only("r"), p.decode.only("r")
	if want := fmt.Sprintf(opening, false) + `,"max_completion_tokens":1,"kv_transfer_params":{"do_remote_decode":true,"do_remote_prefill":false,` +
		`"remote_engine_id":null,"remote_block_ids":null,"remote_host":null,"remote_port":null},"max_tokens":1}`; prefill.body != want {
		t.Errorf("prefill got ...%s", prefill.body[len(prefill.body)-300:])
	}
	if want := sent + `,"kv_transfer_params":` + transferObject("transfer-1") + "}"; decode.body != want {
		t.Errorf("decode got ...%s", decode.body[len(decode.body)-300:])
	}
	if id := got.Header.Get("X-Request-Id"); prefill.header.Get("X-Request-Id") != id || decode.header.Get("X-Request-Id") != id ||
		prefill.header.Get("Accept-Encoding") != "" || got.Header.Get(prefillHeader) != "e0" || got.Header.Get("X-Inferrail-Replica") != "e1" {
		t.Errorf("the headers were %v, %v and %v", prefill.header, decode.header, got.Header)
	}
	g.awaitSplits("split", 1)
	g.AwaitIdle()
}

func TestWhatOneTransferCannotServeIsNotSplit(t *testing.T) {
	t.Parallel()
	p := newPools(t, false, 1, 1)
	g := p.start()
	prompt := `"` + text("topic", 1000) + `"`
	cases := []request{
		{body: `"messages":[` + rig.Message("user", "Too short to be worth it") + `]`},
		{path: "/v1/completions", body: `"prompt":` + prompt + `,"n":2`},
		{path: "/v1/completions", body: `"prompt":[` + prompt + `,"and another"]`},
		{path: "/v1/completions", body: `"prompt":` + prompt + `,"echo":true,"logprobs":1`},
		{path: "/v1/completions", body: `"prompt":` + prompt + `,"truncate_prompt_tokens":-1`},
		{path: "/v1/responses", body: `"input":` + prompt + `,"truncation":"auto"`},
		{path: "/v1/responses", body: `"input":` + prompt + `,"tools":[{"type":"code_interpreter"}]`},
		{path: "/v1/embeddings", body: `"input":` + prompt},
	}
	for i, r := range cases {
		r.name, r.body = named("case", i), `{"model":"m",`+strings.Replace(r.body, "topic", named(i), 1)+"}"
		if got := g.serve(r); p.decode.only(r.name).body != r.body || len(p.prefill.attempts(r.name)) > 0 || got.Header[prefillHeader] != nil {
			t.Errorf("%s was split or changed", r.name)
		}
	}
	g.awaitSplits("skipped", len(cases)-1)
}

func TestAPrefillThatOffersNoKVLeavesThePromptToDecode(t *testing.T) {
	t.Parallel()
	p := newPools(t, false, 1, 1)
	p.play("prefill", func(c *call) { c.reply(http.StatusOK, `{"choices":[],"kv_transfer_params":null}`) })
	g := p.start()
	for i := range 2 {
		if r := long(named("r", i), streamed); g.serve(r).Header[prefillHeader] != nil || p.decode.only(r.name).body != r.body {
			t.Errorf("%s passed for a split request", r.name)
		}
	}
	if g.awaitSplits("no_transfer", 2); g.Logged("--kv-transfer-config") != 1 {
		t.Error("the log does not name the missing flag once")
	}
}

func TestSGLangsLegsGetOneBodyWithARoomForEachPrompt(t *testing.T) {
	t.Parallel()
	p := newPools(t, true, 1, 1)
	g := p.start(func(c *config.Config) { c.Replicas[0].BootstrapPort = 9001 })
	host, _, _ := net.SplitHostPort(p.prefill[0].addr)
	for name, c := range map[string]struct{ prompt, want string }{
		"text":   {`"Hi"`, `"bootstrap_host":"HOST","bootstrap_port":9001,"bootstrap_room":`},
		"tokens": {`[1,2,3]`, `"bootstrap_host":"HOST","bootstrap_port":9001,"bootstrap_room":`},
		"batch":  {`[[1],[2]]`, `"bootstrap_host":["HOST","HOST"],"bootstrap_port":[9001,9001],"bootstrap_room":`},
	} {
		sent := `{"model":"m", "prompt":` + c.prompt
		g.serve(request{name: name, path: "/v1/completions", body: sent + `,"disagg_prefill_dp_rank":3}`})
		prefill, decode := p.prefill.only(name), p.decode.only(name)
		if want := sent + "," + strings.ReplaceAll(c.want, "HOST", host) + decode.transfer() + "}"; decode.body != want || prefill.body != want {
			t.Errorf("the engines got %s and %s, want %s", prefill.body, decode.body, want)
		}
	}
	huge := request{name: "huge", path: "/v1/completions", body: `{"prompt":[""` + strings.Repeat(`,""`, 4096) + "]}"}
	rig.Refused(t, g.do(huge), http.StatusBadRequest, "at most 4096 prompts")
	g.AwaitIdle()
}

// cancelledOthers checks that nothing is left waiting for a leg that has failed.
func (p *pools) cancelledOthers(role string, failed *visit) {
	p.t.Helper()
	_, _, other := p.leg(role)
	switch {
	case p.sglang:
		twins := other.attempts(failed.name)
		i := slices.IndexFunc(twins, func(v *visit) bool { return v.transfer() == failed.transfer() })
		rig.Within(p.t, time.Second, "the other leg is cancelled", twins[i].hungUp.Load)
	case role == "decode":
		rig.Within(p.t, time.Second, "the prefill's blocks are released", func() bool {
			_, releases := p.decode.legsOf(failed.name)
			return slices.ContainsFunc(releases, func(v *visit) bool { return v.transfer() == failed.transfer() })
		})
	}
}

// retriedAfresh checks that a request failed once in the given role, and then moved with a new transfer.
func (p *pools) retriedAfresh(role string, failed *visit) {
	p.t.Helper()
	own, _, _ := p.leg(role)
	if legs, _ := own.legsOf(failed.name); len(legs) != 2 || legs[0].engine == legs[1].engine {
		p.t.Errorf("the %s engines got %v", role, own.counts(failed.name))
	}
	decodes, _ := p.decode.legsOf(failed.name)
	if len(decodes) == 2 && decodes[0].transfer() == decodes[1].transfer() || decodes[len(decodes)-1].transfer() == "" {
		p.t.Errorf("the retry has the transfer %q", decodes[len(decodes)-1].transfer())
	}
}

func eachLeg(t *testing.T, test func(t *testing.T, sglang bool, role string)) {
	overBothExchanges(t, func(t *testing.T, sglang bool) {
		for _, role := range []string{"prefill", "decode"} {
			t.Run(role, func(t *testing.T) {
				t.Parallel()
				test(t, sglang, role)
			})
		}
	})
}

func TestAFailedLegCancelsTheOtherAndIsRetriedWithANewTransfer(t *testing.T) {
	faults := map[string]func(*call){
		"busy": refusing(503), "bad gateway": refusing(502), "reset": (*call).reset,
		"only a head": func(c *call) { c.send(""); c.drop() },
		"500 within":  func(c *call) { c.send("data: " + engineError(500) + "\n\n") },
	}
	eachLeg(t, func(t *testing.T, sglang bool, role string) {
		takeTurn(t)
		for name, fault := range faults {
			p := newPools(t, sglang, 2, 2)
			spoiled, g := p.spoil(role, fault), p.start()
			if got := g.serve(long(name, streamed)); strings.Contains(got.Body, "error") {
				t.Errorf("%s: the client got %v", name, got)
			}
			p.cancelledOthers(role, spoiled())
			p.retriedAfresh(role, spoiled())
			g.awaitSplits(role+"_failed", 1)
			g.AwaitIdle()
			g.ejectedNobody()
			g.Stop()
		}
	})
}

func TestTheErrorOfTheLegThatFailedReachesTheClient(t *testing.T) {
	eachLeg(t, func(t *testing.T, sglang bool, role string) {
		takeTurn(t)
		for _, status := range []int{400, 429, 500, 503} {
			for _, stream := range []bool{whole, streamed} {
				p := newPools(t, sglang, 1, 1)
				own, _, other := p.leg(role)
				spoiled := p.spoil(role, refusing(status))
				g := p.start(func(c *config.Config) { c.Retry.MaxAttempts = 1 })
				got := g.do(long("r", stream))
				if got.Status != status || got.Body != engineError(status) || got.Header.Get("X-Inferrail-Replica") != own[0].id {
					t.Errorf("got %v from %s, want the %d of %s", got, got.Header.Get("X-Inferrail-Replica"), status, own[0].id)
				}
				if p.cancelledOthers(role, spoiled()); !sglang && role == "prefill" && len(other.seen("r")) > 0 {
					t.Error("decode was sent a request that has no prefill")
				}
				g.AwaitIdle()
				g.Stop()
			}
		}
	})
}

func TestALegThatHangsLosesItsRequest(t *testing.T) {
	eachLeg(t, func(t *testing.T, sglang bool, role string) {
		hurried(t, 40, func(t testing.TB, factor float64) {
			p := newPools(t, sglang, 2, 2)
			spoiled := p.spoil(role, neverProducing)
			g := p.start(func(c *config.Config) {
				c.Health.Interval, c.Health.StallTimeout = divided(c.Health.Interval, factor), divided(c.Health.StallTimeout, factor)
			})
			g.serve(long("r", streamed))
			rig.Within(t, time.Second, "the leg that hung is cancelled", spoiled().hungUp.Load)
			p.cancelledOthers(role, spoiled())
			p.retriedAfresh(role, spoiled())
			g.AwaitIdle()
		})
	})
}

func TestAClientThatLeavesCancelsBothLegs(t *testing.T) {
	eachLeg(t, func(t *testing.T, sglang bool, role string) {
		for _, stream := range []bool{whole, streamed} {
			p := newPools(t, sglang, 1, 1)
			own, _, other := p.leg(role)
			p.play(role, neverProducing)
			g := p.start()
			ctx, leave := context.WithCancel(g.clients)
			wait := g.background(func() { g.doUntil(ctx, long("r", stream)) })
			waiting := own.await("r", 1)
			if sglang {
				waiting = append(waiting, other.await("r", 1)...)
			}
			leave()
			wait()
			for _, v := range waiting {
				rig.Within(t, time.Second, v.engine.id+" is hung up on", v.hungUp.Load)
			}
			g.awaitSplits("cancelled", 1)
			if g.AwaitIdle(); !sglang && role == "prefill" && len(other.seen("r")) > 0 {
				t.Error("decode was sent a request whose client had left")
			}
			g.ejectedNobody()
		}
	})
}

func TestAResponseThatHasOpenedEndsWithItsPrefillsError(t *testing.T) {
	t.Parallel()
	p, opened := newPools(t, true, 1, 1), newGate()
	const created = "event: response.created\ndata: {\"type\":\"response.created\",\"response\":{\"id\":\"resp_1\"}}\n\n"
	p.play("decode", func(c *call) { c.send(created); c.hang() })
	p.play("prefill", func(c *call) {
		c.send(created)
		c.waitFor(opened.opened)
		c.send("event: response.failed\ndata: {\"type\":\"response.failed\",\"response\":{\"error\":\"its own words\"}}\n\n")
	})
	g := p.start()
	resp, err := g.open(g.clients, request{name: "r", path: "/v1/responses", body: `{"model":"m","stream":true,"input":"Hi"}`})
	must(err)
	defer resp.Body.Close()
	opened.open()
	if got := rig.Read(resp, nil); got.Err == nil || !strings.HasPrefix(got.Body, created) || !strings.Contains(got.Body, "its own words") {
		t.Errorf("got %v", got)
	}
	rig.Within(t, time.Second, "decode is cancelled", p.decode.only("r").hungUp.Load)
	g.AwaitIdle()
}

func TestASlowPrefillAnswerDoesNotHoldUpSGLangsDecode(t *testing.T) {
	t.Parallel()
	p := newPools(t, true, 1, 1)
	p.play("prefill", func(c *call) { p.roomOf(c).computed.open(); c.hang() })
	g := p.start()
	for _, stream := range []bool{whole, streamed} {
		g.serve(long(named(stream), stream))
	}
	g.awaitSplits("split", 2)
	g.AwaitIdle()
}

func TestAPoolThatLosesARole(t *testing.T) {
	eachLeg(t, func(t *testing.T, sglang bool, role string) {
		p := newPools(t, sglang, 1, 1)
		own, _, _ := p.leg(role)
		g := p.start()
		if g.serve(long("before", streamed)); g.Logged("cannot be split") > 0 {
			t.Error("a whole pool was warned of")
		}
		own[0].kill()
		for i := range 3 { // the first finds the port closed
			r := long(named("after", i), streamed)
			switch got := g.do(r); {
			case role == "decode" || sglang:
				rig.Refused(t, got, http.StatusServiceUnavailable, "the role "+role)
			case !served(got) || p.decode.only(r.name).body != r.body:
				t.Errorf("decode did not answer alone: %v", got)
			}
		}
		g.AwaitIdle()
		rig.Eventually(t, "no leg is left waiting", func() bool { return p.prefill[0].running.Load()+p.decode[0].running.Load() == 0 })
	})
}

func TestAPoolWithOnlyOneRoleIsNamedInTheLog(t *testing.T) {
	eachLeg(t, func(t *testing.T, sglang bool, missing string) {
		counts := map[string]int{"prefill": 2, "decode": 2}
		counts[missing] = 0
		g := newPools(t, sglang, counts["prefill"], counts["decode"]).start()
		if g.Logged("and none with the role "+missing) != 1 {
			t.Error("the log does not name the missing role once")
		}
	})
}
