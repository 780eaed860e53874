package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	transferField = "kv_transfer_params"
	holdForDecode = `{"do_remote_decode":true,"do_remote_prefill":false,"remote_engine_id":null,"remote_block_ids":null,` +
		`"remote_host":null,"remote_port":null}`

	// releaseModel is served by no engine, and tells whoever reads an engine's log why it was asked for.
	releaseModel = "inferrail-release-kv-blocks"
	releaseWait  = time.Second
	// deliveredAfter is when a decode engine is taken to have a request, so that hanging up on it frees the blocks.
	deliveredAfter = 100 * time.Millisecond
	// unconnectedLogSecs is the least time between two warnings of a prefill replica that offers no KV.
	unconnectedLogSecs = 60
)

// runPulled is vLLM's exchange. The prefill engine computes the prompt, pins its blocks and answers with where they are.
// The decode engine gets the client's request together with that answer, and pulls them.
func (a *attempt) runPulled(ctx context.Context) (*answer, error) {
	p, req, model := a.prefill, a.call.req, a.call.Model.WireName
	p.out.Body = req.With(model, prefillEdits(req)...)
	var params []byte
	p.run(ctx, func(body []byte) (err error) {
		params, err = transferParams(body)
		return err
	})
	switch {
	case p.outcome != router.Succeeded:
		return nil, errPrefillFailed
	case params == nil:
		p.unused = true
		a.warnUnconnected()
		return a.run(ctx, a.call.out)
	}
	sent := time.Now()
	held, err := a.run(ctx, req.With(model, openai.Edit{Name: transferField, Value: params}))
	hungUp := ctx.Err() != nil && outcomeOfError(context.Cause(ctx)) == router.Cancelled
	if err != nil && a.story.FirstOutput.IsZero() && (!hungUp || errors.Is(err, upstream.ErrUnsent) || time.Since(sent) < deliveredAfter) {
		a.releaseBlocks(ctx, params, hungUp || a.outcome == router.Refused)
	}
	return held, err
}

// prefillEdits make a request one for a single token, in a whole answer that the engine does not keep.
func prefillEdits(req *openai.Request) []openai.Edit {
	one, no := []byte("1"), []byte("false")
	edits := []openai.Edit{
		{Name: "stream", Value: no}, {Name: "stream_options"}, {Name: "min_tokens"}, {Name: transferField, Value: []byte(holdForDecode)},
	}
	if req.Kind == openai.Responses {
		return append(edits, openai.Edit{Name: "max_output_tokens", Value: one}, openai.Edit{Name: "store", Value: no}, openai.Edit{Name: "background"})
	}
	if edits = append(edits, openai.Edit{Name: "max_tokens", Value: one}); isGiven(req.Root.Get("max_completion_tokens")) {
		edits = append(edits, openai.Edit{Name: "max_completion_tokens", Value: one})
	}
	return edits
}

// transferParams returns an answer's transfer object as it was written, since its keys change between releases, or nil
// if it has none.
func transferParams(body []byte) ([]byte, error) {
	root, err := jsonview.Parse(body)
	if err != nil || root.Kind() != jsonview.Object {
		return nil, errors.New("its answer is not a JSON object")
	}
	switch params := root.Get(transferField); {
	case !isGiven(params):
		return nil, nil
	case params.Kind() != jsonview.Object:
		return nil, fmt.Errorf("its %s is not an object", transferField)
	default:
		return params.Raw(), nil
	}
}

func (a *attempt) warnUnconnected() {
	now, last := time.Now().Unix(), a.unconnected.Load()
	if now-last >= unconnectedLogSecs && a.unconnected.CompareAndSwap(last, now) {
		a.prefill.member.Log.Warn("the prefill replica answers without " + transferField + ", so prompts are computed twice: " +
			"start it with a --kv-transfer-config for NixlConnector")
	}
}

// releaseBlocks frees a prefill's blocks that would otherwise stay pinned for its lease. vLLM has no route for that, but a
// decode engine that refuses a request tells the prefill engine to let go of it, so one is sent a request to refuse.
func (a *attempt) releaseBlocks(ctx context.Context, params []byte, ownIsWell bool) {
	through := a.member
	if !ownIsWell {
		through = a.otherDecoder()
	}
	out := &upstream.Request{Path: openai.Completion.Path(), Header: maps.Clone(a.prefill.out.Header), Body: [][]byte{
		[]byte(`{"model":"` + releaseModel + `","prompt":[0],"max_tokens":1,"` + transferField + `":`), params, []byte("}"),
	}}
	out.Header.Set("Content-Type", "application/json")
	setRank(out.Header, "")
	a.releases.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseWait)
		defer cancel()
		resp, err := through.Traffic.Do(ctx, out)
		if err != nil {
			through.Log.Debug("a prefill's blocks are left to its lease", "request_id", a.id, "error", err)
			return
		}
		defer resp.Body.Close()
		_, _ = io.CopyN(io.Discard, resp.Body, maxHeldBytes) // so that the connection can be used again
	})
}

// otherDecoder returns another decode replica of the model that is up, or else the attempt's own.
func (a *attempt) otherDecoder() *roster.Member {
	for _, replica := range a.call.Model.Replicas() {
		if m := a.roster.Member(replica); m != nil && m != a.member && m.Up() && config.RoleOf(m.Config.Role) == fleet.Decode {
			return m
		}
	}
	return a.member
}
