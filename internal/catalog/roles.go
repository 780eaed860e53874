package catalog

import (
	"slices"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// DefaultBootstrapPort is where an SGLang prefill engine meets its decode engines, unless it is told otherwise.
const DefaultBootstrapPort = 8998

// Roles is how a model's replicas divide prefill from decode. The zero value has no replica that does.
type Roles struct {
	replicas     [fleet.Decode + 1]int // by role
	vllm, sglang bool                  // among those that have one role
	problem      string                // as it was last logged
}

// Add counts a replica. ownedBy is what its engine calls itself, or "" if that is not known.
func (r *Roles) Add(role fleet.Role, ownedBy string) {
	if r.replicas[role]++; role != fleet.Both {
		r.vllm, r.sglang = r.vllm || ownedBy == vllm, r.sglang || ownedBy == sglang
	}
}

// Divided reports whether any replica has only one role.
func (r *Roles) Divided() bool { return r.replicas[fleet.Prefill]+r.replicas[fleet.Decode] > 0 }

// missing returns the role that the other has no use without, or Both.
func (r *Roles) missing() fleet.Role {
	switch prefill, decode := r.replicas[fleet.Prefill], r.replicas[fleet.Decode]; {
	case prefill > 0 && decode == 0:
		return fleet.Decode
	case decode > 0 && prefill == 0:
		return fleet.Prefill
	}
	return fleet.Both
}

// Problem says why no request can be split and what happens instead, or is empty. It is fatal if none can be answered.
func (r *Roles) Problem() (problem string, fatal bool) {
	const (
		noDecode  = "it has replicas with the role prefill and none with the role decode, so "
		noPrefill = "it has replicas with the role decode and none with the role prefill, so "
	)
	switch missing, whole := r.missing(), r.replicas[fleet.Both] > 0; {
	case r.vllm && r.sglang:
		return "its prefill and decode replicas are a mix of vLLM and SGLang, which cannot exchange KV", true
	case missing == fleet.Decode && whole:
		return noDecode + "the prefill replicas are not used", false
	case missing == fleet.Decode:
		return noDecode + "no request can be answered", true
	case missing == fleet.Prefill && !r.sglang:
		return noPrefill + "the decode replicas compute every prompt themselves", false
	case missing == fleet.Prefill && whole:
		return noPrefill + "the decode replicas are not used: SGLang's cannot answer alone", false
	case missing == fleet.Prefill:
		return noPrefill + "no request can be answered: SGLang's decode engines cannot answer alone", true
	}
	return "", false
}

// rolesOf counts a draft's replicas, and logs a problem with them when it starts and when it ends.
func (c *Catalog) rolesOf(d *draft, previous Roles) Roles {
	r := Roles{problem: previous.problem}
	for _, e := range d.engines {
		ownedBy := ""
		if len(e.cards) > 0 {
			ownedBy = e.cards[0].OwnedBy
		}
		r.Add(e.replica.Role, ownedBy)
	}
	// Engines list their models one after the other, and one that has yet to may bring the missing role.
	missing := r.missing()
	awaited := missing != fleet.Both && slices.ContainsFunc(c.engines, func(e *Engine) bool {
		return e.replica.Role == missing && !e.away && !e.listed && len(e.configured) == 0
	})
	switch problem, _ := r.Problem(); {
	case awaited || problem == r.problem:
	case problem != "":
		c.log.Warn("the model's requests cannot be split: "+problem, "model", d.card.ID)
		r.problem = problem
	default:
		if r.problem = ""; r.Divided() {
			c.log.Info("the model has both prefill and decode replicas", "model", d.card.ID)
		}
	}
	return r
}

// Split says whether the model's engines can, or must, compute a request in two legs.
func (r *Roles) Split(req *openai.Request) router.Split {
	switch {
	case !r.Divided() || !req.Kind.Generates():
		return router.SplitNever
	case r.sglang:
		return router.SplitAlways
	case oneTransferServes(req):
		return router.SplitIfWorthIt
	}
	return router.SplitNever
}

// oneTransferServes reports whether vLLM would answer as it does without a transfer. It reads a transfer's blocks once,
// for one sequence, and trusts them to be of the prompt that it has.
func oneTransferServes(req *openai.Request) bool {
	for name, value := range req.Root.Members() {
		if value.Kind() == jsonview.Null {
			continue
		}
		spoils, raw := false, value.Raw()
		switch {
		case name.Is("n"):
			spoils = string(raw) != "1"
		case name.Is("prompt"):
			spoils = req.Prompts() > 1
		case name.Is("use_beam_search"), name.Is("echo"):
			spoils = string(raw) != "false"
		case name.Is("prompt_logprobs"), name.Is("prompt_embeds"), name.Is("previous_response_id"):
			spoils = true
		// These cut the prompt to the room that the output leaves, and the prefill leg has an output of one token.
		case name.Is("truncate_prompt_tokens"):
			limit, _ := value.Int()
			spoils = limit < 1
		case name.Is("truncation"):
			spoils = !value.Is("disabled")
		case name.Is("tools"): // after each call it generates again, with the same transfer
			spoils = prompt.EngineRunsTools(req.Kind, value)
		}
		if spoils {
			return false
		}
	}
	return true
}
