package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/tenant"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// steeringFields name the hosts that an engine contacts, or the rank that it uses. Only the router may set them.
var steeringFields = [...]string{
	"kv_transfer_params", "ec_transfer_params", "bootstrap_host", "bootstrap_port", "bootstrap_room",
	"routed_dp_rank", "data_parallel_rank", "disagg_prefill_dp_rank",
}

// rivalryFields would let one tenant pass the others in an engine's own queue, or name a request of theirs.
var rivalryFields = [...]string{"priority", "rid"}

// guard takes out of a request what its client may not tell an engine, and adds what its tenant calls for.
func (in *Intake) guard(req *openai.Request, t *tenant.Tenant) *openai.Error {
	salted := false
	for name, value := range req.Root.Members() {
		switch {
		case slices.ContainsFunc(steeringFields[:], name.Is), t != nil && slices.ContainsFunc(rivalryFields[:], name.Is):
			req.Change(openai.Edit{Name: name.Text()})
		case name.Is("cache_salt"), name.Is("extra_key"): // SGLang joins the two
			salted = true
		case name.Is("vllm_xargs"):
			for _, field := range steeringFields[:2] {
				if isGiven(value.Get(field)) {
					return openai.Errorf(http.StatusBadRequest, "Leave `%s` out of `vllm_xargs`: only the router may set it.", field).About("vllm_xargs")
				}
			}
		}
	}
	if t == nil {
		return nil
	}
	// Other tenants' salts are replaced too, or they could spell out an isolated one's.
	if t.IsolateCache && req.Kind.Computes() || salted && in.Tenants.Roll().Isolating {
		own := req.Root.Get("cache_salt")
		text := own.Text()
		if own.Kind() == jsonview.Array {
			text = string(own.Raw())
		}
		req.Change(openai.Edit{Name: "cache_salt", Value: openai.AppendString(nil, t.Salt(text))})
	}
	if req.Kind == openai.Responses {
		req.Change(openai.Edit{Name: "request_id", Value: openai.AppendString(nil, t.NewResponseID())})
	}
	return nil
}

func isGiven(v jsonview.Value) bool { return v.Kind() != jsonview.Missing && v.Kind() != jsonview.Null }

// checkIsolation refuses an isolated tenant the routes on which an engine would drop its salt, and cache for everyone.
func checkIsolation(path string, kind openai.Kind, m *catalog.Model, t *tenant.Tenant) *openai.Error {
	pooled := kind.Computes() && !kind.Generates() && kind != openai.Audio
	if t == nil || !t.IsolateCache || !pooled || !m.OnSGLang() && !strings.HasSuffix(path, "/v2/embed") {
		return nil
	}
	return openai.Errorf(http.StatusForbidden, "The engine takes no cache_salt on this route, so the cache of the tenant `%s` "+
		"cannot be isolated. Use the key of a tenant without isolate_cache.", t.Name)
}

// resolve returns the model that a request names. A tenant that is held to some models learns nothing of the others.
func (in *Intake) resolve(req *openai.Request, t *tenant.Tenant) (*catalog.Model, *openai.Error) {
	if t == nil || len(t.Models) == 0 {
		return in.Catalog.Resolve(req.Model)
	}
	if adapter := req.Root.Get("lora_path"); isGiven(adapter) && !slices.ContainsFunc(t.Models, adapter.Is) {
		return nil, openai.Errorf(http.StatusForbidden, "The tenant `%s` may not use that adapter.", t.Name).About("lora_path")
	}
	return in.Catalog.ResolveAmong(req.Model, t.Models)
}
