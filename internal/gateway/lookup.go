package gateway

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/tenant"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// lookup passes a fetch or a cancellation of a stored response to its owner. It takes no lease: there is no choice to
// make, and nothing for the engine to compute. rest is the path from the id on.
func (g *Gateway) lookup(w http.ResponseWriter, r *http.Request, requestID, rest string, t *tenant.Tenant) {
	id, cancels := strings.CutSuffix(rest, "/cancel")
	method := http.MethodGet
	if cancels {
		method = http.MethodPost
	}
	if !openai.ValidResponseID(id) {
		noRoute(w, r)
		return
	} else if !Allow(w, r, method) {
		return
	}
	var sent body
	defer g.intake.Bodies.release(&sent)
	if refusal := g.intake.Bodies.read(&sent, r); refusal != nil {
		Refuse(w, refusal)
		return
	}
	owner, refusal := g.intake.Owners.find(r, id, "", t)
	if refusal != nil {
		Refuse(w, refusal)
		return
	}
	out := &upstream.Request{Method: method, Path: withQuery(r), Header: engineHeader(r.Header, requestID, t)}
	if cancels {
		out.Body = [][]byte{sent.bytes}
	}

	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	deadline := time.AfterFunc(g.limits.RequestTimeout, func() { cancel(errNoFirstEvent) })
	resp, err := owner.Traffic.Do(ctx, out)
	if deadline.Stop(); err != nil {
		err = fmt.Errorf("replica %s holds it, and failed: %w", owner.Replica.ID, err)
		Refuse(w, g.refusal(ctx, "The response `"+id+"`", statusOf(err), err))
		return
	}
	defer resp.Body.Close()
	reply := &reply{w: w, kind: openai.Responses}
	f := newFlow(resp, label{id: requestID, replica: owner.Replica.ID}, reply)
	defer f.close()
	f.outputs.Add(1) // an answer that exists already is owed from the start
	if err := f.relay(g.limits, cancel, func([]byte, bool) bool { return true }); err != nil {
		reply.abort(nil)
	}
}
