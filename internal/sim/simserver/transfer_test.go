package simserver_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/sim/simserver"
)

const forDecode = `,"kv_transfer_params":{"do_remote_decode":true}`

func withRole(manner simserver.Manner, role simserver.Role, changes ...func(*simserver.Config)) simserver.Config {
	config := instant()
	config.Manner, config.Disaggregation.Role = manner, role
	for _, change := range changes {
		change(&config)
	}
	return config
}

func startPair(t *testing.T, manner simserver.Manner, changes ...func(*simserver.Config)) (prefill, decode *sim) {
	t.Parallel()
	return start(t, withRole(manner, simserver.Prefill, changes...)), start(t, withRole(manner, simserver.Decode, changes...))
}

// prefill computes a prompt of n tokens, and returns the field that has a decode engine read it.
func (s *sim) prefill(n int) string {
	s.t.Helper()
	_, body := s.fetch(http.MethodPost, completionPath, completion(1, n, `,"max_tokens":1`+forDecode))
	var answer struct {
		Params json.RawMessage `json:"kv_transfer_params"`
	}
	if err := json.Unmarshal([]byte(body), &answer); err != nil {
		s.t.Fatalf("%v: %s", err, body)
	}
	return `,"kv_transfer_params":` + string(answer.Params)
}

func (s *sim) until(what string, holds func(simserver.Record) bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(s.Record()); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("never %s: %+v", what, s.Record())
		}
	}
}

func holdsNothing(r simserver.Record) bool {
	return r.Holding+r.Running+r.Waiting+int(r.AwaitingDecode) == 0
}

// leave starts a completion, and returns a way to hang up on it.
func (s *sim) leave(body string) (hangUp func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if resp, err := s.send(ctx, http.MethodPost, completionPath, body); err == nil {
			resp.Body.Close()
		}
	}()
	return func() { cancel(); <-done }
}

func TestADecodeReadsWhatItLacksOnceAndAnswersAsOneEngineWould(t *testing.T) {
	p, d := startPair(t, simserver.VLLM)
	alone := start(t, instant())
	equal(t, "the params of an engine without a connector", alone.prefill(100), `,"kv_transfer_params":null`)

	params := p.prefill(100)
	matches(t, params, `"remote_block_ids":\[\[1,2,3,4,5,6,7\]\].*"remote_num_tokens":100`)
	equal(t, "blocks held", p.Stats().UsedBlocks, 7)
	equal(t, "text", d.post(completionPath, completion(1, 100, params)).text, alone.post(completionPath, completion(1, 100, "")).text)
	p.until("released", holdsNothing)
	equal(t, "tokens computed by decode", d.Stats().ComputedTokens, 16)

	matches(t, d.attempt("POST", completionPath, completion(1, 100, params)), `^500 .*holds no such blocks`)
	matches(t, d.attempt("POST", completionPath, completion(1, 100, `,"stream":true`+params)), `^200 data: \{"error".*holds no such blocks`)
	matches(t, d.attempt("POST", completionPath, completion(2, 100, p.prefill(100))), `^500 .*computed another prompt`)

	before := d.Stats().TransferredTokens
	equal(t, "cached tokens", d.post(completionPath, completion(1, 110, p.prefill(110))).Usage.Details.Cached, 96)
	equal(t, "tokens sent for a prompt that both have seen", d.Stats().TransferredTokens-before, 14)
}

func TestBlocksThatNobodyReadsAreHeldForTheLease(t *testing.T) {
	p, d := startPair(t, simserver.VLLM, func(c *simserver.Config) { c.Engine.Transfer.Lease = 20 * time.Millisecond })
	params := p.prefill(100)
	p.until("expired", func(r simserver.Record) bool { return r.ExpiredLeases == 1 })
	equal(t, "blocks held", p.Stats().UsedBlocks, 0)
	matches(t, d.attempt("POST", completionPath, completion(1, 100, params)), `^500 .*lease has ended`)
	matches(t, p.attempt("GET", "/metrics", ""), `vllm:nixl_num_kv_expired_reqs_total\{.*\} 1.0`)
}

func TestADecodeThatWaitsRenewsTheLease(t *testing.T) {
	const lease = 2 * time.Second
	p, d := startPair(t, simserver.VLLM, func(c *simserver.Config) { c.Engine.Transfer.Lease = lease })
	d.Enable(simserver.NoTokens)
	defer d.leave(completion(1, 100, p.prefill(100)))()
	p.prefill(200) // its lease starts later, and nobody renews it
	p.until("expired", func(r simserver.Record) bool { return r.ExpiredLeases > 0 })
	d.Disable(simserver.NoTokens)
	d.until("ended", func(r simserver.Record) bool { return r.Finished+r.Aborted == 1 })
	equal(t, "finished", d.Record().Finished, 1)
}

func TestADecodeThatEndsEarlyFreesThePrefillsBlocks(t *testing.T) {
	p, d := startPair(t, simserver.VLLM, func(c *simserver.Config) { c.Engine.Transfer.Lease = time.Hour })
	matches(t, d.attempt("POST", completionPath, completion(1, 1, `,"model":"other"`+p.prefill(100))), `^404`)
	p.until("released after a refusal", holdsNothing)

	d.Enable(simserver.FailedPull)
	matches(t, d.attempt("POST", completionPath, completion(1, 100, p.prefill(100))), `^500 .*KV transfer failed`)
	p.until("released after a failed pull", holdsNothing)

	d.Enable(simserver.NoTokens)
	hangUp := d.leave(completion(1, 100, p.prefill(100)))
	d.until("queued", func(r simserver.Record) bool { return r.Waiting == 1 })
	equal(t, "held meanwhile", p.Record().Holding, 1)
	hangUp()
	p.until("released after an abort", holdsNothing)
}

func room(p *sim, n int64) string {
	return fmt.Sprintf(`,"bootstrap_host":"127.0.0.1","bootstrap_port":%d,"bootstrap_room":%d`, p.SideChannelPort(), n)
}

func TestSGLangsLegsWaitForEachOtherInEitherOrder(t *testing.T) {
	p, d := startPair(t, simserver.SGLang, func(c *simserver.Config) { c.DataParallelSize = 3 })
	const big = 1<<63 - 3 // as a float it would belong to another rank, or to none
	body := completion(1, 100, room(p, big))
	defer p.leave(body)()
	p.until("waiting", func(r simserver.Record) bool { return r.AwaitingDecode == 1 })
	equal(t, "prefills begun without a decode", p.Record().Begun, 0)
	equal(t, "tokens from decode", d.post(completionPath, body).Usage.Completion, 16)
	if ran := p.History()[0]; ran.Rank != big%3 || ran.GeneratedTokens != 1 || ran.Transfer != d.History()[0].Transfer {
		t.Errorf("the prefill was %+v", ran)
	}

	body = completion(1, 100, room(p, 7))
	defer d.leave(body)()
	d.until("waiting", func(r simserver.Record) bool { return r.Waiting == 1 && d.Stats().UsedBlocks == 7 })
	equal(t, "tokens from prefill", p.post(completionPath, body).Usage.Completion, 1)
	d.until("finished", func(r simserver.Record) bool { return r.Finished == 2 })
	p.until("released", holdsNothing)
	matches(t, p.attempt("GET", "/server_info", ""), `"disaggregation_mode":"prefill"`)
	resp, text := p.fetch("POST", completionPath, body, "X-Data-Parallel-Rank", "0")
	matches(t, resp.Status+text, `^500 .*room 7 belongs to rank 1`)
}

func TestALegAloneIsRefusedOrTimesOut(t *testing.T) {
	p, d := startPair(t, simserver.SGLang, func(c *simserver.Config) { c.Disaggregation.Timeout = 30 * time.Millisecond })
	for i, s := range []*sim{p, d} {
		s.script(
			exchange{"POST " + chatPath, chat("Hi", ""), `^400 .*needs a .bootstrap_room`},
			exchange{"POST " + chatPath, chat("Hi", `,"bootstrap_room":1.5e18`), `^400 .*must be an integer`},
			exchange{"POST " + chatPath, chat("Hi", `,"bootstrap_room":1`), `^400 .*must name the prefill engine`},
			exchange{"POST " + chatPath, chat("Hi", room(p, int64(i))), `^500 .*within 30ms`},
		)
		s.until("idle", holdsNothing)
	}
}

func TestAnSGLangLegFailsWhenTheOtherIsAborted(t *testing.T) {
	p, d := startPair(t, simserver.SGLang)
	p.Enable(simserver.NoTokens)
	for i, legs := range [][2]*sim{{p, d}, {d, p}} {
		body, got := completion(1, 100, room(p, int64(i))), make(chan string)
		hangUp := legs[0].leave(body)
		go func() { got <- legs[1].attempt("POST", completionPath, body) }()
		p.until("both have met", func(r simserver.Record) bool { return r.Waiting == 1 })
		hangUp()
		matches(t, <-got, `^500 .*KV transfer failed`)
		p.until("idle", holdsNothing)
		d.until("idle", holdsNothing)
	}
}

func FuzzParseTransferConfig(f *testing.F) {
	f.Add(`{"kv_connector":"NixlConnector","kv_role":"kv_consumer","kv_connector_extra_config":{"kv_lease_duration":2}}`)
	f.Add(`{"kv_connector":"NixlConnector","kv_role":"kv_both","kv_connector_extra_config":{"kv_lease_duration":1e300}}`)
	f.Fuzz(func(t *testing.T, text string) {
		role, lease, err := simserver.ParseTransferConfig(text)
		if err == nil && (role == simserver.Unified || lease <= 0 || lease > 24*time.Hour) {
			t.Errorf("accepted as %v with a lease of %v", role, lease)
		}
	})
}
