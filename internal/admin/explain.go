package admin

import (
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// explanation is the body of /admin/explain. Its names are public; docs/routing.md gives their meaning.
type explanation struct {
	Model        string        `json:"model"`
	Policy       string        `json:"policy"`
	Keys         string        `json:"keys"`
	Untokenized  string        `json:"untokenized,omitzero"`
	PromptTokens int           `json:"prompt_tokens"`
	Blocks       int           `json:"blocks"`
	Winner       *string       `json:"winner"`
	WinnerRank   *int          `json:"winner_rank,omitzero"`
	Decode       string        `json:"decode,omitzero"`
	DecodeRank   *int          `json:"decode_rank,omitzero"`
	Floods       bool          `json:"floods,omitzero"`
	DecidedBy    router.Term   `json:"decided_by,omitzero"`
	Steered      policy.Steer  `json:"steered,omitzero"`
	KVWaived     bool          `json:"kv_waived,omitzero"`
	Waits        bool          `json:"waits"`
	Rejected     string        `json:"rejected,omitzero"`
	Replicas     []replicaView `json:"replicas"`
}

type replicaView struct {
	Replica      string       `json:"replica"`
	Rank         *int         `json:"rank,omitzero"`
	Index        string       `json:"index"`
	Offered      bool         `json:"offered"`
	State        fleet.State  `json:"state"`
	InFlight     int          `json:"in_flight"`
	Waiting      int          `json:"waiting"`
	Outside      int          `json:"outside,omitzero"`
	KVUsage      float64      `json:"kv_usage"`
	CachedTokens int          `json:"cached_tokens"`
	CPUTokens    int          `json:"cpu_tokens,omitzero"`
	DiskTokens   int          `json:"disk_tokens,omitzero"`
	QueuedSecs   float64      `json:"queued_secs"`
	Pace         float64      `json:"pace,omitzero"`
	Guard        policy.Guard `json:"guard,omitzero"`
	Estimate     estimate     `json:"estimate"`
	CostSecs     float64      `json:"cost_secs,omitzero"`
}

type estimate struct {
	QueueSecs   float64 `json:"queue_secs"`
	PrefillSecs float64 `json:"prefill_secs"`
	TierSecs    float64 `json:"tier_secs"`
	TTFTSecs    float64 `json:"ttft_secs"`
}

func (a *Admin) explain(w http.ResponseWriter, r *http.Request) {
	kind, known := openai.Routes()[strings.TrimPrefix(r.URL.Path, explainPrefix)]
	if !known {
		gateway.Refuse(w, openai.Errorf(http.StatusNotFound, "Follow %s with an inference route, as in %[1]s%s.", explainPrefix, openai.Chat.Path()))
		return
	}
	name := r.URL.Query().Get("tenant")
	t := a.Intake.Tenants.Roll().Named(name)
	if t == nil && name != "" {
		gateway.Refuse(w, openai.Errorf(http.StatusBadRequest, "The config has no tenant `%.200s`.", name))
		return
	}
	call, refusal := a.Intake.Read(w, r, kind, gateway.RequestID(r.Header), t)
	if refusal != nil {
		gateway.Refuse(w, refusal)
		return
	}
	defer call.Release()
	if asked := r.URL.Query().Get("policy"); asked != "" {
		if call.Route.Arm = call.Model.Arm(asked); call.Route.Arm == nil {
			gateway.Refuse(w, openai.Errorf(http.StatusBadRequest, "The model `%s` is routed by %s, not %.40s.", call.Model.Name, call.Model.Policies(), asked))
			return
		}
	}
	writeJSON(w, describe(call, a.Dispatcher.Explain(&call.Route)))
}

func describe(call *gateway.Call, e router.Explanation) explanation {
	out := explanation{
		Model: call.Model.Name, Policy: call.Route.Arm.Policy(),
		Keys: "tokens", PromptTokens: call.Keys.Tokens, Blocks: len(call.Keys.Blocks),
		DecidedBy: e.DecidedBy, Steered: e.Steer, KVWaived: e.KVWaived, Waits: e.Waits, Floods: e.Floods,
	}
	if !call.Keys.Exact {
		out.Keys, out.Untokenized = "content", call.Keys.Untokenized.Error()
	}
	if e.Err != nil {
		out.Rejected = e.Err.Error()
	} else {
		out.Winner, out.WinnerRank = &e.Winner.ID, rank(e.Rank)
	}
	if e.Err == nil && e.Decode != nil {
		out.Decode, out.DecodeRank = e.Decode.ID, rank(e.DecodeRank)
	}
	for _, t := range e.Targets {
		view := replicaView{
			Replica: t.Replica.ID, Rank: rank(t.Rank), Index: modeName(t.Mirrored), Offered: t.Offered, State: t.State,
			InFlight: t.InFlight, Waiting: t.Waiting, Outside: t.Outside, KVUsage: t.KVUsage,
			CachedTokens: t.Match[kv.GPU], QueuedSecs: secs(t.Queued), Pace: math.Round(t.Pace*1e3) / 1e3, Guard: t.Guard,
			Estimate: estimate{secs(t.Estimate.Queue), secs(t.Estimate.Prefill), secs(t.Estimate.Tier), secs(t.Estimate.TTFT())},
		}
		view.CPUTokens = max(t.Match[kv.CPU]-t.Match[kv.GPU], 0)
		view.DiskTokens = max(t.Match[kv.Disk]-t.Match[kv.GPU]-view.CPUTokens, 0)
		switch out.Policy {
		case policy.FleetCost:
			view.CostSecs = secs(time.Duration(t.Score))
		case policy.CostModel:
			view.QueuedSecs = secs(t.Backlog)
		}
		out.Replicas = append(out.Replicas, view)
	}
	return out
}

// rank leaves out the -1 of a replica that has only one.
func rank(n int) *int {
	if n < 0 {
		return nil
	}
	return &n
}

func secs(d time.Duration) float64 {
	return float64(d.Round(time.Microsecond)/time.Microsecond) / 1e6
}
