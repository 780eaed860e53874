package simserver

import (
	"fmt"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// message renders an answer to Anthropic's Messages API as vLLM does: one block, of text or of a call to a tool.
type message struct {
	g       *generation
	id      []byte
	details bool
	tool    string // the one that the request obliges it to call, if any
	callID  string
}

func (s *Server) prepareMessage(c *call) (job, *openai.Error) {
	f := &fields{body: c.req.Root}
	f.checkMessages()
	f.require("max_tokens")
	f.checkSampling()
	p := params{stream: f.flag("stream"), salt: f.salt(), maxTokens: f.limit("max_tokens", 0, s.config.Engine.MaxModelLen)}
	tool := f.forcedTool()
	if f.err != nil {
		return nil, f.err
	}
	g, err := s.plan(c, c.req, p)
	if err != nil {
		return nil, err
	}
	return s.generate(g, &message{
		g: g, id: quote(s.answerID(c, "chatcmpl-")), details: s.config.PromptTokensDetails,
		tool: tool, callID: "chatcmpl-tool-" + randomID(),
	}), nil
}

func (s *Server) countTokens(c *call) (job, *openai.Error) {
	f := &fields{body: c.req.Root}
	if f.checkMessages(); f.err != nil {
		return nil, f.err
	}
	if err := s.encode(c, c.req); err != nil {
		return nil, err
	}
	return ready(fmt.Appendf(nil, `{"input_tokens":%d,"context_management":{"original_input_tokens":%[1]d}}`, len(c.tokens))), nil
}

func (f *fields) checkMessages() {
	f.require("model")
	f.checkPrompt(openai.Chat)
}

func (f *fields) forcedTool() string {
	choice := f.body.Get("tool_choice")
	if !choice.Get("type").Is("tool") && !choice.Get("type").Is("any") {
		return ""
	}
	for tool := range f.body.Get("tools").Items() {
		name := tool.Get("name")
		if name.Kind() == jsonview.String && (choice.Get("type").Is("any") || choice.Get("name").Is(name.Text())) {
			return name.Text()
		}
	}
	f.fail(badRequest("tool_choice", "`tool_choice` must match one of `tools`."))
	return ""
}

func (m *message) whole() []byte {
	text := m.g.output.appendText(nil)
	block := fmt.Appendf(nil, `{"type":"text","text":"%s"}`, text)
	if m.tool != "" {
		block = m.toolBlock(`{"text":"` + string(text) + `"}`)
	}
	var params []byte
	if m.g.offersParams {
		params = m.g.appendTransferParams(nil)
	}
	return fmt.Appendf(nil, `{"id":%s,"type":"message","role":"assistant","content":[%s],"model":%s,"stop_reason":"%s","usage":%s%s}`,
		m.id, block, quote(m.g.model.Name), m.stopReason(), m.usage(), params)
}

func (m *message) appendPreamble(b []byte) []byte { return b }

func (m *message) appendEvents(b []byte, i int) []byte {
	last := i == m.g.output.tokens-1
	if i == 0 {
		b = appendNamedEvent(b, "message_start", `,"message":{"id":%s,"type":"message","role":"assistant","content":[],"model":%s,`+
			`"stop_reason":null,"stop_sequence":null,"usage":{"input_tokens":%d,"output_tokens":0}}`,
			m.id, quote(m.g.model.Name), m.g.request.PromptTokens)
		block := []byte(`{"type":"text","text":""}`)
		if m.tool != "" {
			block = m.toolBlock("{}")
		}
		b = appendNamedEvent(b, "content_block_start", `,"content_block":%s,"index":0`, block)
	}
	b = appendNamedEvent(b, "content_block_delta", `,"delta":%s,"index":0`, m.delta(i, last))
	if last {
		b = appendNamedEvent(b, "content_block_stop", `,"index":0`)
		b = appendNamedEvent(b, "message_delta", `,"delta":{"stop_reason":"%s","stop_sequence":null},"usage":%s`, m.stopReason(), m.usage())
		b = appendNamedEvent(b, "message_stop", "")
	}
	return b
}

func (m *message) delta(i int, last bool) string {
	piece := m.g.output.word(i).escaped
	if m.tool == "" {
		return `{"type":"text_delta","text":"` + piece + `"}`
	}
	if i == 0 {
		piece = `{"text":"` + piece
	}
	if last {
		piece += `"}`
	}
	return `{"type":"input_json_delta","partial_json":` + string(quote(piece)) + `}`
}

func (m *message) appendFailure(b []byte, _ int, err *openai.Error) []byte {
	return append(appendAnthropicError(append(b, "event: error\ndata: "...), "internal_error", err.Message), "\n\n"...)
}

func (m *message) toolBlock(input string) []byte {
	return fmt.Appendf(nil, `{"type":"tool_use","id":"%s","name":%s,"input":%s}`, m.callID, quote(m.tool), input)
}

// stopReason is never end_turn, since every request has a limit and runs to it.
func (m *message) stopReason() string {
	if m.tool != "" {
		return "tool_use"
	}
	return "max_tokens"
}

// usage splits the prompt three ways when it reports the cache: input_tokens is then only what is left.
func (m *message) usage() []byte {
	g := m.g
	if !m.details {
		return fmt.Appendf(nil, `{"input_tokens":%d,"output_tokens":%d}`, g.request.PromptTokens, g.output.tokens)
	}
	return fmt.Appendf(nil, `{"input_tokens":%d,"output_tokens":%d,"cache_creation_input_tokens":%d,"cache_read_input_tokens":%d}`,
		g.request.PromptTokens-g.cacheable, g.output.tokens, g.cacheable-g.cached, g.cached)
}

// appendAnthropicError keeps vLLM's own name for the type, as vLLM does.
func appendAnthropicError(b []byte, kind, message string) []byte {
	return fmt.Appendf(b, `{"type":"error","error":{"type":%s,"message":%s}}`, quote(kind), quote(message))
}

// appendNamedEvent appends an event whose data has its name as a type, and then the given members.
func appendNamedEvent(b []byte, name, members string, args ...any) []byte {
	b = appendAll(b, "event: ", name, "\ndata: {\"type\":\"", name, `"`)
	return append(fmt.Appendf(b, members, args...), "}\n\n"...)
}
