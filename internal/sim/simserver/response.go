package simserver

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

type responseStatus string

const (
	queued     responseStatus = "queued" // vLLM says this of a background response until it ends
	inProgress responseStatus = "in_progress"
	completed  responseStatus = "completed"
	incomplete responseStatus = "incomplete"
	cancelled  responseStatus = "cancelled"
	failed     responseStatus = "failed"
)

// response is one answer of the Responses API. It never changes once it is stored: its status is its generation's.
type response struct {
	g          *generation
	id, itemID string
	created    int64
	background bool
	input      [][]byte // the items that a request which continues it starts with

	// The members that repeat the request, in the three runs that they come in.
	beforeOutput, beforeStatus, beforeUsage []byte
}

func (r *response) echo(f *fields) {
	member := func(name, unset string) string {
		if f.isSet(name) {
			// An event is one line, so the client's spacing has to go.
			if compact, err := jsontext.AppendFormat(nil, f.body.Get(name).Raw(), jsontext.AllowInvalidUTF8(true)); err == nil {
				unset = string(compact)
			}
		}
		return `,"` + name + `":` + unset
	}
	choice := `"none"`
	if f.body.Get("tools").Len() > 0 {
		choice = `"auto"`
	}
	r.beforeOutput = appendAll(nil, member("instructions", "null"), member("metadata", "null"), `,"model":`, string(quote(r.g.model.Name)))
	r.beforeStatus = appendAll(nil, member("parallel_tool_calls", "true"), member("temperature", "1.0"), member("tool_choice", choice),
		member("tools", "[]"), member("top_p", "1.0"), fmt.Sprintf(`,"background":%t,"max_output_tokens":%d`, r.background, r.g.maxTokens),
		member("max_tool_calls", "null"), member("previous_response_id", "null"), member("prompt", "null"), member("reasoning", "null"),
		member("service_tier", `"auto"`))
	r.beforeUsage = appendAll(nil, member("text", "null"), `,"top_logprobs":null`, member("truncation", `"disabled"`))
}

// size estimates the memory that keeping r takes.
func (r *response) size() int {
	const fixedBytes, hashBytes, sliceBytes = 512, 16, 24
	size := fixedBytes + len(r.id) + len(r.beforeOutput) + len(r.beforeStatus) + len(r.beforeUsage) + hashBytes*len(r.g.request.Blocks)
	for _, item := range r.input {
		size += sliceBytes + len(item)
	}
	return size
}

func (r *response) status() responseStatus {
	switch {
	case r.g.failure.Load() != nil:
		return failed
	case r.g.withdrawn.Load():
		return cancelled
	case !r.g.finished():
		return queued
	case r.g.output.stops:
		return completed
	}
	return incomplete
}

func (r *response) appendObject(b []byte, status responseStatus) []byte {
	details, usage := "null", "null"
	var item []byte
	if status == incomplete {
		details = `{"reason":"max_output_tokens"}`
	}
	if g := r.g; status == completed || status == incomplete {
		item = r.item(completed, r.part())
		usage = fmt.Sprintf(`{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d,"cache_write_tokens":%d,`+
			`"input_tokens_per_turn":[],"cached_tokens_per_turn":[]},"output_tokens":%d,"output_tokens_details":{"reasoning_tokens":0,`+
			`"tool_output_tokens":0,"output_tokens_per_turn":[],"tool_output_tokens_per_turn":[]},"total_tokens":%d}`,
			g.request.PromptTokens, g.cached, g.cacheable-g.cached, g.output.tokens, g.request.PromptTokens+g.output.tokens)
	}
	return fmt.Appendf(b, `{"id":%s,"created_at":%d,"incomplete_details":%s%s,"object":"response","output":[%s]%s,"status":"%s"%s,`+
		`"usage":%s,"user":null,"presence_penalty":0.0,"frequency_penalty":0.0%s,"ec_transfer_params":null,`+
		`"input_messages":null,"output_messages":null}`,
		quote(r.id), r.created, details, r.beforeOutput, item, r.beforeStatus, status, r.beforeUsage, usage, r.g.appendTransferParams(nil))
}

func (r *response) item(status responseStatus, part []byte) []byte {
	return fmt.Appendf(nil, `{"id":"%s","content":[%s],"role":"assistant","status":"%s","type":"message","phase":null}`, r.itemID, part, status)
}

func (r *response) part() []byte {
	return append(r.g.output.appendText([]byte(`{"annotations":[],"text":"`)), `","type":"output_text","logprobs":null}`...)
}

// responseView is the format of a response, for a reader that wants its events from firstEvent on.
type responseView struct {
	*response
	firstEvent int
}

// Two events come with the head and two more with the first token, before its delta.
const firstDelta = 4

func (v responseView) whole() []byte { return v.appendObject(nil, v.status()) }

func (v responseView) appendPreamble(b []byte) []byte {
	object := v.appendObject(nil, inProgress)
	b = v.appendEvent(b, 0, "created", `"response":%s`, object)
	return v.appendEvent(b, 1, "in_progress", `"response":%s`, object)
}

// appendEvents ends with response.completed even if the response is incomplete, as vLLM does.
func (v responseView) appendEvents(b []byte, i int) []byte {
	place := `"content_index":0,"item_id":"` + v.itemID + `","output_index":0`
	if i == 0 {
		b = v.appendEvent(b, 2, "output_item.added", `"item":%s,"output_index":0`, v.item(inProgress, nil))
		b = v.appendEvent(b, 3, "content_part.added", `%s,"part":{"annotations":[],"text":"","type":"output_text","logprobs":[]}`, place)
	}
	n := firstDelta + i
	if word := v.g.output.word(i).escaped; word != "" {
		b = v.appendEvent(b, n, "output_text.delta", `%s,"delta":"%s","logprobs":[]`, place, word)
		n++
	}
	if i < v.g.output.tokens-1 {
		return b
	}
	part := v.part()
	b = v.appendEvent(b, n, "output_text.done", `%s,"logprobs":[],"text":"%s"`, place, v.g.output.appendText(nil))
	b = v.appendEvent(b, n+1, "content_part.done", `%s,"part":%s`, place, part)
	b = v.appendEvent(b, n+2, "output_item.done", `"item":%s,"output_index":0`, v.item(completed, part))
	return v.appendEvent(b, n+3, "completed", `"response":%s`, v.whole())
}

func (v responseView) appendFailure(b []byte, i int, err *openai.Error) []byte {
	n := firstDelta + i
	if i == 0 {
		n = 2
	}
	return appendNamedEvent(b, "error", `,"code":"server_error","message":%s,"param":null,"sequence_number":%d`, quote(err.Message), n)
}

// appendEvent puts the type last, where vLLM has it.
func (v responseView) appendEvent(b []byte, n int, name, members string, args ...any) []byte {
	if n < v.firstEvent {
		return b
	}
	b = fmt.Appendf(appendAll(b, "event: response.", name, "\ndata: {"), members, args...)
	return appendAll(appendCount(b, `,"sequence_number":`, n), `,"type":"response.`, name, "\"}\n\n")
}
