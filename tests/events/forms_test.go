package events_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tinylib/msgp/msgp"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestAFleetOfEveryReleaseIsMirrored(t *testing.T) {
	t.Parallel()
	var engines []*engine
	for _, release := range simserver.EventReleases() {
		engines = append(engines, startEngine(t, asRelease(release)))
	}
	oldNames := startEngine(t, withFault(simserver.OldMetricNames), func(c *simserver.Config) { c.KVEvents.DigestHashes = true })
	noMetrics, untold := startEngine(t, withFault(simserver.NoMetrics)), startEngine(t, withFault(simserver.NoEventSources))
	sockets := untold.Publisher(0).Config()
	untold.sockets = config.KVEvents{Endpoint: fmt.Sprint("tcp://*:", sockets.Endpoint.Port), ReplayEndpoint: sockets.ReplayEndpoint.String()}
	engines = append(engines, oldNames, noMetrics, untold)

	prompts := texts(0, 40, 10) // more than an engine holds
	for _, e := range engines {
		e.send(0, prompts[:20]...) // these come by replay
	}
	g := startGateway(t, nil, engines...)
	g.awaitExact()
	for _, e := range engines {
		e.awaitSubscriber()
		e.send(0, prompts[20:]...)
	}
	g.mirrorsAll(prompts...)
	for _, target := range g.index() {
		rig.Equal(t, target.Replica+"'s faults and skipped events", target.Events.Faults+target.Events.Skipped, 0)
	}
}

func TestUnknownFieldsAndTypesArePassedOver(t *testing.T) {
	t.Parallel()
	s := startScript(t)
	g, a, b := s.follow(nil), text(1, 1), text(2, 1)
	payload, err := msgp.AppendIntf(nil, []any{1.5, []any{
		map[string]any{"type": "BlockMoved", "block_hashes": []any{1}},
		map[string]any{
			"colour": map[string]any{"deep": []any{nil, 1.5}}, "type": "BlockStored", "block_hashes": []any{-1},
			"parent_block_hash": nil, "token_ids": a.tokens[:block], "block_size": block,
		},
		[]any{"BlockPinned", 1, 2},
		[]any{"BlockStored", []any{[]byte("a digest of 20 bytes")}, nil, b.tokens[:block], block},
	}, 0, "a fourth part"})
	rig.Must(t, err)
	s.Publish(payload)
	g.believes(0, a, match{GPU: block})
	g.believes(0, b, match{GPU: block})
	target := g.await(0, "to be exact", isExact)
	rig.Equal(t, "skipped and faults", [2]int{target.Events.Skipped, target.Events.Faults}, [2]int{2, 0})
}

func TestEnginesWithoutSignalsSaySoAndGetTheirShare(t *testing.T) {
	t.Parallel()
	exact, mute := startEngine(t), startEngine(t, withoutEvents, withFault(simserver.NoMetrics))
	g := startGateway(t, patientScrapes, exact, mute, startEngine(t, withFault(simserver.NoEventSources)))
	g.await(0, "to be exact", isExact)
	g.await(1, "to name the flag", func(t target) bool { return !isExact(t) && strings.Contains(t.Reason, "--kv-events-config") })
	g.await(2, "to name the key", func(t target) bool { return !isExact(t) && strings.Contains(t.Reason, "set kv_events") })

	served := map[string]int{}
	for _, r := range texts(0, 90, 4) {
		first, second := g.send(r), g.send(r.then(1000, 1))
		served[first.replica]++
		rig.Equal(t, "the second turn's hit", second.cached, 4*block)
	}
	if n := served["r1"]; n < 10 || n > 60 {
		t.Errorf("the engine without signals got %d of 90 conversations: %v", n, served)
	}

	// With the others busy on work of their own, nothing known of the mute one makes it look idle.
	for _, e := range []*engine{exact, g.engines[2]} {
		occupy(e, 0, 12)
	}
	rig.Await(t, "load is assumed on the engine without metrics",
		func() explanation { return g.explain(text(5000, 4)) }, func(x explanation) bool { return x.Replicas[1].Outside != 0 })
}

func TestOneTokenPagesAreRegrouped(t *testing.T) {
	t.Parallel()
	e := startEngine(t, asRelease("sglang-0.5.18"), withBlocks(4096, 1))
	g := startGateway(t, nil, e)
	g.awaitExact()
	e.awaitSubscriber()
	var prompts []request
	for i := range 120 {
		// Each forks from one of a few trunks in the middle of a block, and some are asked again.
		trunk, own := text(i%3, 6).tokens, text(100+i%90, 4).tokens
		r := request{tokens: slices.Concat(trunk[:5+i%90], own[:30+i%30]), output: 1 + i%20}
		if i%4 == 0 {
			r.salt = "pepper"
		}
		prompts = append(prompts, r)
		e.send(0, r)
	}
	g.mirrorsAll(prompts...)
	rig.Equal(t, "a match in the first prompt, and the last", [2]bool{e.cache(0).match(prompts[31]).GPU > 3*block, e.cache(0).match(prompts[119]).GPU > 3*block}, [2]bool{false, true})
	for _, r := range texts(500, 12, 5) {
		g.send(r)
		a := g.send(r.then(1, 1))
		rig.Equal(t, "the prediction, in whole blocks", a.predicted, a.cached/block*block)
	}
	rig.Equal(t, "a flush", e.reset(), true)
	g.mirrorsAll(prompts[119], text(511, 5))
}

func TestSaltsAndAdaptersKeepTheirBlocksApart(t *testing.T) {
	t.Parallel()
	e := startEngine(t, withTiers(2000, 0), func(c *simserver.Config) {
		c.Adapters, c.KVEvents.SelfDescribing = []simserver.Adapter{{Name: "sql", Path: "/a"}, {Name: "law", Path: "/b"}}, true
	})
	g := startGateway(t, nil, e)
	g.awaitExact()
	e.awaitSubscriber()
	var prompts []request
	for i, names := range [][2]string{{"", ""}, {"", "x"}, {"", "sql"}, {"sql", ""}, {"sql", "x"}, {"sql", "sql"}, {"law", "x"}, {"law", ""}} {
		r := text(1, 10)
		r.adapter, r.salt = names[0], names[1]
		prompts = append(prompts, r)
		r.tokens = r.tokens[:i*block+1] // each has a depth of its own, in two stores
		e.send(0, request{tokens: r.tokens[:i/2*block+1], adapter: r.adapter, salt: r.salt}, r)
	}
	g.mirrorsAll(prompts...)
	g.believes(0, prompts[5], match{GPU: 5 * block})
	e.send(0, texts(10, 30, 10)...) // which leaves them in the CPU tier, whose stores have no salt
	g.mirrorsAll(prompts...)
	g.believes(0, prompts[4], match{CPU: 4 * block})
}

func TestAdaptersThatEventsCannotTellApartCostExactMode(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"sglang-0.5.18", "vllm-0.9"} {
		e := startEngine(t, asRelease(release), func(c *simserver.Config) { c.Adapters = []simserver.Adapter{{Name: "sql", Path: "/a"}} })
		g, r := startGateway(t, nil, e), text(1, 10)
		e.awaitSubscriber()
		r.adapter = "sql"
		g.send(r)
		g.await(0, "to blame the adapters", func(t target) bool { return t.Events.Batches > 0 && strings.Contains(t.Reason, "LoRA") })
		g.believes(0, r, match{GPU: 10 * block})
		g.believes(0, text(1, 10), match{})
	}
}

func TestImagesKeepTheirAffinityAndSpoilNoText(t *testing.T) {
	t.Parallel()
	g := startGateway(t, nil, startEngine(t), startEngine(t))
	g.awaitExact()
	for i := range 12 {
		turns := fmt.Sprintf(`{"role":"user","content":[{"type":"text","text":"%s"},{"type":"image_url","image_url":{"url":"data:%d"}}]}`, rig.Words(i, 100), i)
		var previous answer
		for turn := range 3 {
			a, err := ask(g.Client, g.URL+rig.ChatPath, `{"model":"m","max_tokens":1,"messages":[`+turns+`]}`)
			rig.Must(t, err)
			if turn > 0 && (a.replica != previous.replica || a.cached < previous.prompt-block) {
				t.Errorf("after %+v came %+v", previous, a)
			}
			previous, turns = a, turns+`,{"role":"assistant","content":"Yes."},{"role":"user","content":"And?"}`
		}
	}
	g.mirrorsAll()
}
