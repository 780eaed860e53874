package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/tenant"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// Intake turns an HTTP request into something the router can be asked about. The admin port shares it, so that an
// explanation sees a request exactly as routing does.
type Intake struct {
	Catalog *catalog.Catalog
	Bodies  *Bodies
	Owners  *Owners
	Tenants *tenant.Directory
}

// Call is an inference request that has been read and keyed.
type Call struct {
	Model *catalog.Model
	Keys  *prompt.Keys
	Route router.Request

	req    *openai.Request
	read   time.Time // when its body had arrived
	keying time.Duration
	stream bool
	stored bool     // the engine may keep the answer, for later requests to name
	out    [][]byte // the body as an engine gets it
	bodies *Bodies
	body   body
}

// Release gives back the memory of the body and the keys, and leaves only Model. Later calls do nothing.
func (c *Call) Release() {
	if c.Keys != nil {
		c.Keys.Release()
	}
	c.bodies.release(&c.body)
	*c = Call{Model: c.Model, bodies: c.bodies}
}

// Read returns the call, which the caller must Release, or else why the request is refused. It has chosen the call's arm
// by the request's id, unless the request names a conversation. t is nil if there are no tenants.
func (in *Intake) Read(w http.ResponseWriter, r *http.Request, kind openai.Kind, id string, t *tenant.Tenant) (*Call, *openai.Error) {
	if refusal := checkMethod(w, r, http.MethodPost); refusal != nil {
		return nil, refusal
	}
	call := &Call{bodies: in.Bodies}
	if refusal := in.fill(call, r, kind, t); refusal != nil {
		call.Release()
		return nil, refusal
	}
	call.Route.Arm = call.Model.ArmFor(call.Route.Session, id)
	return call, nil
}

func (in *Intake) fill(call *Call, r *http.Request, kind openai.Kind, t *tenant.Tenant) *openai.Error {
	refusal := in.Bodies.read(&call.body, r)
	if refusal != nil {
		return refusal
	}
	req, err := scan(kind, r.Header, call.body.bytes)
	if errors.As(err, &refusal) {
		return refusal
	}
	if call.Model, refusal = in.resolve(req, t); refusal != nil {
		return refusal
	} else if refusal = cmp.Or(checkIsolation(r.URL.Path, kind, call.Model, t), in.guard(req, t)); refusal != nil {
		return refusal
	}
	call.req, call.stream, call.out = req, req.Stream, req.With(call.Model.WireName)
	call.read = time.Now()
	call.Keys = call.Model.Keyer.Key(r.Context(), req, call.Model.BlockSize)
	call.keying = time.Since(call.read)
	call.Route = router.Request{
		Pool: call.Model.Pool, Prompt: &call.Keys.Prompt, Session: session(r, req, t),
		Stream: req.Stream && kind.Generates(), MaxOutput: req.MaxOutput(), Trivial: !kind.Computes(),
		Terms: terms(t, call.Model), Split: call.Model.Roles.Split(req),
	}
	if limit := call.Model.MaxTokens; call.Keys.Exact && limit > 0 && call.Keys.Tokens > limit {
		// An engine will refuse it at once, in its own words. It should neither wait for that nor count as work.
		call.Route.Prompt = &kv.Prompt{Tokens: 1, BlockTokens: 1}
	}
	if kind == openai.Responses {
		return in.follow(call, r, t)
	}
	return nil
}

// follow ties a Responses request to the replica that holds the response which it continues.
func (in *Intake) follow(call *Call, r *http.Request, t *tenant.Tenant) *openai.Error {
	call.stored = string(call.req.Root.Get("store").Raw()) != "false"
	if previous := call.req.Root.Get("previous_response_id").Text(); previous != "" {
		owner, refusal := in.Owners.find(r, previous, call.Model.Name, t)
		if refusal != nil {
			return refusal.About("previous_response_id")
		}
		call.Route.Only = owner.Replica
	}
	return nil
}

func terms(t *tenant.Tenant, m *catalog.Model) (terms router.Terms) {
	if t != nil {
		terms = t.Terms
	}
	terms.Objective, terms.TPOT = cmp.Or(terms.Objective, m.TTFTObjective), cmp.Or(terms.TPOT, m.TPOTObjective)
	return terms
}

func scan(kind openai.Kind, h http.Header, body []byte) (*openai.Request, error) {
	if kind == openai.Audio {
		return openai.ScanForm(kind, h.Get("Content-Type"), body)
	}
	return openai.Scan(kind, body)
}

// session digests the name that the client gave the conversation, and is 0 if it gave none.
func session(r *http.Request, req *openai.Request, t *tenant.Tenant) uint64 {
	name := r.Header.Get(headerSession)
	if name == "" {
		name = req.Root.Get("user").Text()
	}
	if name == "" {
		return 0
	} else if t != nil {
		return kv.Root(t.Name, name).Lo | 1
	}
	return kv.Root(name).Lo | 1
}
