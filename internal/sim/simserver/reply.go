package simserver

import (
	"strconv"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

const doneEvent = "data: [DONE]\n\n"

// reply is the format of a chat or a completion, with vLLM's fields in vLLM's order. Which nulls are written differs
// from message to message, as it does there.
type reply struct {
	*generation
	manner          Manner
	chat            bool
	includeUsage    bool
	continuousUsage bool
	details         bool
	fingerprint     string
	opening         []byte // how every message starts, up to its choices
}

func (s *Server) newReply(c *call, p params, g *generation) *reply {
	r := &reply{
		generation:      g,
		manner:          s.config.Manner,
		chat:            c.req.Kind == openai.Chat,
		includeUsage:    p.includeUsage,
		continuousUsage: p.continuousUsage,
		details:         s.config.PromptTokensDetails,
		fingerprint:     s.fingerprint,
	}
	prefix, object := "cmpl-", "text_completion"
	if r.chat {
		if prefix, object = "chatcmpl-", "chat.completion"; p.stream {
			object = "chat.completion.chunk"
		}
	}
	b := openai.AppendString(append(make([]byte, 0, 192), `{"id":`...), s.answerID(c, prefix))
	b = appendAll(b, `,"object":"`, object, `","created":`)
	b = strconv.AppendInt(b, time.Now().Unix(), 10)
	b = openai.AppendString(append(b, `,"model":`...), g.model.Name)
	b = append(b, `,"choices":[`...)
	r.opening = b
	return r
}

func (r *reply) whole() []byte {
	b := append(make([]byte, 0, 1024+8*r.output.tokens), r.opening...)
	b = append(b, r.either(`{"index":0,"message":{"role":"assistant","content":"`, `{"index":0,"text":"`)...)
	b = appendAll(r.output.appendText(b),
		r.either(`","refusal":null,"annotations":null,"audio":null,"function_call":null,"reasoning":null}`, `"`),
		`,"logprobs":null,"finish_reason":"`, r.output.finishReason(), `","stop_reason":null,"token_ids":null`,
		r.either("", `,"prompt_logprobs":null,"prompt_token_ids":null`),
		`,"routed_experts":null}],"service_tier":null,"system_fingerprint":`, r.fingerprint)
	b = r.appendUsage(b, r.output.tokens)
	if r.hasDetails() {
		b = appendAll(r.appendDetails(b), r.either("", `,"created_cache_tokens":null`), `,"multimodal_tokens":null}`)
	} else if r.manner == SGLang {
		b = append(b, `,"prompt_tokens_details":null`...)
	}
	b = appendAll(b, `,"completion_tokens_details":null}`, r.either(`,"prompt_logprobs":null,"prompt_token_ids":null,"prompt_text":null`, ""))
	return append(r.appendTransferParams(b), `,"ec_transfer_params":null,"metrics":null}`...)
}

// appendEvents appends the events that token i brings: a chat's role comes with the first, and the end with the last.
func (r *reply) appendEvents(b []byte, i int) []byte {
	if i == 0 && r.chat {
		b = r.appendRoleEvent(b)
	}
	last := i == r.output.tokens-1
	b = r.appendTokenEvent(b, i, last)
	if !last {
		return b
	}
	if r.includeUsage {
		b = r.appendUsageEvent(b)
	}
	return append(b, doneEvent...)
}

func (r *reply) appendPreamble(b []byte) []byte { return b }

func (r *reply) appendFailure(b []byte, _ int, err *openai.Error) []byte {
	return append(r.manner.appendErrorEvent(b, err), doneEvent...)
}

func (r *reply) appendRoleEvent(b []byte) []byte {
	b = append(r.appendOpening(b), `{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}]`...)
	if r.continuousUsage {
		b = append(r.appendUsage(b, 0), `,"completion_tokens_details":null}`...)
	}
	return append(b, `,"prompt_token_ids":null,"prompt_text":null}`+"\n\n"...)
}

func (r *reply) appendTokenEvent(b []byte, i int, last bool) []byte {
	b = appendAll(r.appendOpening(b),
		r.either(`{"index":0,"delta":{"content":"`, `{"index":0,"text":"`), r.output.word(i).escaped, r.either(`"}`, `"`),
		`,"logprobs":null,"finish_reason":`)
	if last {
		b = appendAll(b, `"`, r.output.finishReason(), `"`)
	} else {
		b = append(b, "null"...)
	}
	if r.chat && !last {
		b = append(b, `,"token_ids":null}]`...)
	} else {
		b = appendAll(b, `,"stop_reason":null`, r.either("", `,"prompt_token_ids":null`), `,"token_ids":null}]`)
	}
	if r.continuousUsage {
		b = appendAll(r.appendUsage(b, i+1), r.either(`,"completion_tokens_details":null}`, "}"))
	}
	if last && !r.includeUsage {
		b = appendAll(b, `,"system_fingerprint":`, r.fingerprint)
	}
	return append(b, "}\n\n"...)
}

func (r *reply) appendUsageEvent(b []byte) []byte {
	b = r.appendUsage(append(r.appendOpening(b), ']'), r.output.tokens)
	if r.hasDetails() {
		b = append(r.appendDetails(b), '}')
	}
	return appendAll(b, `},"system_fingerprint":`, r.fingerprint, "}\n\n")
}

func (r *reply) appendOpening(b []byte) []byte { return append(append(b, "data: "...), r.opening...) }

// appendUsage leaves the object open.
func (r *reply) appendUsage(b []byte, generated int) []byte {
	b = appendCount(b, `,"usage":{"prompt_tokens":`, r.request.PromptTokens)
	b = appendCount(b, `,"total_tokens":`, r.request.PromptTokens+generated)
	return appendCount(b, `,"completion_tokens":`, generated)
}

// hasDetails is false on SGLang when nothing was cached.
func (r *reply) hasDetails() bool { return r.details && (r.manner == VLLM || r.cached > 0) }

// appendDetails leaves the object open.
func (r *reply) appendDetails(b []byte) []byte {
	b = appendCount(b, `,"prompt_tokens_details":{"cached_tokens":`, r.cached)
	if r.chat {
		b = appendCount(b, `,"created_cache_tokens":`, r.cacheable-r.cached)
	}
	return b
}

func (r *reply) either(chat, completion string) string {
	if r.chat {
		return chat
	}
	return completion
}
