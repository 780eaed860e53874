package simserver

import (
	"strconv"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// reply renders one answer with vLLM's fields in vLLM's order. Which nulls are written differs from message to
// message, as it does there.
type reply struct {
	chat            bool
	includeUsage    bool
	continuousUsage bool
	details         bool
	promptTokens    int
	cacheable       int // the prompt's tokens that end up in the cache
	output          output
	fingerprint     string
	opening         []byte // how every message starts, up to its choices
}

func (s *Server) newReply(req *openai.Request, p params, id string, promptTokens int, output output) *reply {
	r := &reply{
		chat:            req.Kind == openai.Chat,
		includeUsage:    p.includeUsage,
		continuousUsage: p.continuousUsage,
		details:         s.config.PromptTokensDetails,
		promptTokens:    promptTokens,
		output:          output,
		fingerprint:     s.fingerprint,
	}
	if s.config.Engine.PrefixCaching {
		r.cacheable = promptTokens - promptTokens%s.config.Engine.BlockSize
	}
	if id == "" {
		id = randomID()
	}
	prefix, object := "cmpl-", "text_completion"
	if r.chat {
		if prefix, object = "chatcmpl-", "chat.completion"; req.Stream {
			object = "chat.completion.chunk"
		}
	}
	b := openai.AppendString(append(make([]byte, 0, 192), `{"id":`...), prefix+id)
	b = appendAll(b, `,"object":"`, object, `","created":`)
	b = strconv.AppendInt(b, time.Now().Unix(), 10)
	b = openai.AppendString(append(b, `,"model":`...), s.config.ServedModelNames[0])
	b = append(b, `,"choices":[`...)
	r.opening = b
	return r
}

// whole returns the answer to a request that is not streamed.
func (r *reply) whole(cached int) []byte {
	b := append(make([]byte, 0, 1024+8*r.output.tokens), r.opening...)
	b = append(b, r.either(`{"index":0,"message":{"role":"assistant","content":"`, `{"index":0,"text":"`)...)
	for i := range r.output.tokens {
		b = append(b, r.output.word(i).escaped...)
	}
	b = appendAll(b,
		r.either(`","refusal":null,"annotations":null,"audio":null,"function_call":null,"reasoning":null}`, `"`),
		`,"logprobs":null,"finish_reason":"`, r.output.finishReason(), `","stop_reason":null,"token_ids":null`,
		r.either("", `,"prompt_logprobs":null,"prompt_token_ids":null`),
		`,"routed_experts":null}],"service_tier":null,"system_fingerprint":"`, r.fingerprint, `"`)
	b = r.appendUsage(b, r.output.tokens)
	if r.details {
		b = appendAll(r.appendDetails(b, cached), r.either("", `,"created_cache_tokens":null`), `,"multimodal_tokens":null}`)
	}
	return appendAll(b, `,"completion_tokens_details":null}`,
		r.either(`,"prompt_logprobs":null,"prompt_token_ids":null,"prompt_text":null`, ""),
		`,"kv_transfer_params":null,"ec_transfer_params":null,"metrics":null}`)
}

// appendEvents appends the events that token i brings: a chat's role comes with the first, and the end with the last.
func (r *reply) appendEvents(b []byte, i, cached int) []byte {
	if i == 0 && r.chat {
		b = r.appendRoleEvent(b)
	}
	last := i == r.output.tokens-1
	b = r.appendTokenEvent(b, i, last)
	if !last {
		return b
	}
	if r.includeUsage {
		b = r.appendUsageEvent(b, cached)
	}
	return append(b, "data: [DONE]\n\n"...)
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
		b = appendAll(b, `,"system_fingerprint":"`, r.fingerprint, `"`)
	}
	return append(b, "}\n\n"...)
}

func (r *reply) appendUsageEvent(b []byte, cached int) []byte {
	b = r.appendUsage(append(r.appendOpening(b), ']'), r.output.tokens)
	if r.details {
		b = append(r.appendDetails(b, cached), '}')
	}
	return appendAll(b, `},"system_fingerprint":"`, r.fingerprint, `"}`+"\n\n")
}

func (r *reply) appendOpening(b []byte) []byte { return append(append(b, "data: "...), r.opening...) }

// appendUsage leaves the object open.
func (r *reply) appendUsage(b []byte, generated int) []byte {
	b = appendCount(b, `,"usage":{"prompt_tokens":`, r.promptTokens)
	b = appendCount(b, `,"total_tokens":`, r.promptTokens+generated)
	return appendCount(b, `,"completion_tokens":`, generated)
}

// appendDetails leaves the object open.
func (r *reply) appendDetails(b []byte, cached int) []byte {
	b = appendCount(b, `,"prompt_tokens_details":{"cached_tokens":`, cached)
	if r.chat {
		b = appendCount(b, `,"created_cache_tokens":`, r.cacheable-cached)
	}
	return b
}

func (r *reply) either(chat, completion string) string {
	if r.chat {
		return chat
	}
	return completion
}

func appendAll(b []byte, parts ...string) []byte {
	for _, part := range parts {
		b = append(b, part...)
	}
	return b
}

func appendCount(b []byte, key string, n int) []byte {
	return strconv.AppendInt(append(b, key...), int64(n), 10)
}
