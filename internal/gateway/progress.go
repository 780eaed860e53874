package gateway

import (
	"bytes"
	"time"

	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// maxIDSearchBytes is how far into a stored response its id is looked for.
const maxIDSearchBytes = 1 << 20

// begin marks the answer's first bytes. From here on the request stays where it is, so its body and keys can go.
func (a *attempt) begin(f *flow) {
	a.begun = true
	if a.outcome == router.Succeeded && a.digest != (kv.Hash{}) {
		a.suspects.answered(a.digest)
	}
	a.out = upstream.Request{}
	a.letGo()
	if a.reply.kind == openai.Responses && f.events && openai.HasPreamble(f.pending) {
		a.preamble = new(openai.Preamble)
	} else {
		a.firstToken()
		f.outputs.Add(1)
	}
}

// letGo releases the body and the keys, unless a prefill leg is still sending the body.
func (a *attempt) letGo() {
	if a.lent = a.prefill != nil && !a.prefill.over.Load(); !a.lent {
		a.call.Release()
	}
}

// firstToken marks the engine's first output, after which the answer takes as long as it takes.
func (a *attempt) firstToken() {
	a.preamble = nil
	if a.stopWatch(); a.prefill != nil {
		a.prefill.decide(byDecode)
	}
	if a.deadline != nil {
		a.deadline.Stop()
	}
	if a.outcome == router.Succeeded {
		a.story.FirstOutput = time.Now()
		a.dispatcher.FirstToken(a.lease)
	}
}

// observe sees each chunk before the client does, and reports whether it is output.
func (a *attempt) observe(chunk []byte, data, events bool) bool {
	if a.lent {
		a.letGo()
	}
	if a.outcome != router.Succeeded || !a.computes || !data {
		return data
	}
	if a.wantID {
		a.noteOwner(chunk, events)
	}
	if a.preamble != nil {
		if !a.preamble.Over(chunk) {
			return false
		}
		a.firstToken()
	}
	a.member.Traffic.NoteOutput()
	if a.usage.Read(&a.story.Usage, chunk); events {
		a.story.Events += bytes.Count(chunk, []byte("data:"))
		a.noteGap()
	}
	return true
}

// noteOwner looks for the id of a stored response, so that the requests which name it can follow it to this replica.
func (a *attempt) noteOwner(chunk []byte, events bool) {
	a.opening = append(a.opening, chunk...)
	id, found := openai.ResponseID(a.opening, events)
	if found {
		a.intake.Owners.remember(id, a.lease.Replica, a.story.Tenant)
	}
	if found || len(a.opening) > maxIDSearchBytes {
		a.wantID, a.opening = false, nil
	}
}

func (a *attempt) noteGap() {
	if a.story.OnGap == nil {
		return
	}
	now := time.Now()
	if !a.lastOutput.IsZero() {
		a.story.OnGap.Observe(now.Sub(a.lastOutput).Seconds())
	}
	a.lastOutput = now
}
