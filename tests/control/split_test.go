package control_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

func TestASplitKeepsEachConversationOnOneArm(t *testing.T) {
	g := start(t, 3, "routing: {split: {cost_model: 75, round_robin: 25}}")
	const conversations = 200
	arms, counts := map[string]string{}, map[string]int{}
	for i := range conversations {
		name := fmt.Sprint("conversation-", i)
		arms[name] = g.chat("m", "hello", "X-Session-Id", name).Policy()
		counts[arms[name]]++
		byUser := g.Chat(fmt.Sprintf(`{"model":"m","user":%q,"messages":[]}`, name))
		rig.Equal(t, name+" by its user field", byUser.Policy(), arms[name])
	}
	// Three standard deviations are 18, and the names fix the outcome.
	if n := counts["round_robin"]; n < 50-18 || n > 50+18 || n+counts["cost_model"] != conversations {
		t.Errorf("the arms have %v", counts)
	}
	g.wantMetric(`inferrail_model_policy_percent\{model="m",policy="cost_model"`, 75)
	g.wantMetric(`inferrail_model_policy_percent\{model="m",policy="round_robin"`, 25)
	g.wantMetric(`inferrail_routing_decisions_total\{model="m",policy="round_robin"`, float64(2*counts["round_robin"]))

	g.Patch(`{"routing": {"split": {"round_robin": 50, "cost_model": 50}, "seed": 9}}`)
	moved := 0
	for name, before := range arms {
		if now := g.chat("m", "again", "X-Session-Id", name).Policy(); now != before {
			moved++
			rig.Equal(t, "the arm that "+name+" moved to", now, "round_robin")
		}
	}
	if moved < 50-18 || moved > 50+18 {
		t.Errorf("%d of %d conversations moved, want a quarter", moved, conversations)
	}
}

func TestRequestsOfNoConversationAreSplitByTheirIDs(t *testing.T) {
	g := start(t, 3, "models: [{name: m, split: {round_robin: 50, p2c: 50, random: 0}}]")
	turns := 0
	for i := range 120 {
		r := g.chat("m", "hello", "X-Request-Id", fmt.Sprint("id-", i%60))
		if r.Policy() == "round_robin" {
			rig.Equal(t, "the arm's own turn", r.Replica(), fmt.Sprint("r", turns%3))
			turns++
		} else {
			rig.Equal(t, "the other arm", r.Policy(), "p2c")
		}
	}
	if turns%2 != 0 || turns/2 < 30-12 || turns/2 > 30+12 {
		t.Errorf("round_robin had %d of 120 requests, with each id sent twice", turns)
	}
	rig.Equal(t, "a model without the split", g.chat("n", "hello").Policy(), "fleet_cost")

	for _, arm := range []string{"round_robin", "p2c", "random"} {
		rig.Equal(t, "the arm explained", g.Explain(chatBody("m", "hello", false), "policy="+arm).Policy, arm)
	}
	r := g.Post(g.Admin+"/admin/explain"+rig.ChatPath+"?policy=kv_aware", chatBody("m", "hello", false))
	if r.Status != http.StatusBadRequest || !strings.Contains(r.Body, "p2c 50%") {
		t.Errorf("explaining a policy that is no arm: %+v", r)
	}
}
