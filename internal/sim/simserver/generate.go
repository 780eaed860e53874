package simserver

import (
	"cmp"
	"errors"
	"slices"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// prepareText prepares a chat or a completion.
func (s *Server) prepareText(c *call) (job, *openai.Error) {
	p, err := readParams(c.req, s.config.Engine.MaxModelLen)
	if err != nil {
		return nil, err
	}
	g, err := s.plan(c, c.req, p)
	if err != nil {
		return nil, err
	}
	return s.generate(g, s.newReply(c, p, g)), nil
}

// plan turns a request's prompt into a generation.
func (s *Server) plan(c *call, req *openai.Request, p params) (*generation, *openai.Error) {
	if err := s.encode(c, req); err != nil {
		return nil, err
	}
	return s.newGeneration(c, p)
}

// encode leaves the prompt of req in c.tokens.
func (s *Server) encode(c *call, req *openai.Request) *openai.Error {
	tokens, err := s.config.Encoder.Encode(c.tokens[:0], req)
	if errors.Is(err, prompt.ErrUnsupported) {
		described, refusal := s.describeImages(c, req)
		if refusal != nil {
			return refusal
		}
		tokens, err = s.config.Encoder.Encode(c.tokens[:0], described)
	}
	if err != nil {
		return badRequest("", "The prompt cannot be tokenized: %v.", err)
	}
	c.tokens = tokens
	return nil
}

// newGeneration plans what follows the prompt in c.tokens. Like vLLM, it cuts a limit on the output down to the room
// that the prompt leaves.
func (s *Server) newGeneration(c *call, p params) (*generation, *openai.Error) {
	config, promptTokens := &s.config.Engine, len(c.tokens)
	room := config.MaxModelLen - promptTokens
	limit := min(cmp.Or(p.maxTokens, room), room)
	switch {
	case promptTokens == 0:
		return nil, badRequest("", "The prompt has no tokens.")
	case room < 1:
		// Clients recognise this error by the first words, which are OpenAI's.
		return nil, badRequest("input_tokens", "This model's maximum context length is %d tokens, and a prompt of %d leaves no room for output.",
			config.MaxModelLen, promptTokens)
	case p.minTokens > limit:
		return nil, badRequest("min_tokens", "`min_tokens` must not exceed the %d tokens that this request may generate.", limit)
	}
	if c.leg != nil && c.leg.sends && s.config.Manner == SGLang {
		limit = 1
	}
	output := newOutput(s.vocabulary, c.tokens, p, limit)
	for i := range output.tokens - 1 { // the last token is never fed back, so it has no KV
		c.tokens = append(c.tokens, output.word(i).id)
	}
	blocks := s.blocks(c.model, p.salt, c.tokens)
	g := &generation{
		request:   engine.Request{PromptTokens: promptTokens, OutputTokens: output.tokens, Blocks: blocks},
		output:    output,
		maxTokens: limit,
		streamed:  p.stream,
		received:  c.received,
		requestID: c.http.Header.Get("X-Request-Id"),
		path:      c.path,
		model:     c.model,
		driver:    c.driver,
	}
	if c.leg != nil {
		c.leg.join(g, c.tokens[:promptTokens])
		g.offersParams = c.leg.sends && s.config.Manner == VLLM
	}
	if config.Events {
		g.content = content{tokens: slices.Clone(c.tokens), salt: p.salt}
		g.content.images = maskImages(g.content.tokens[:promptTokens], c.images, s.config.Manner)
	}
	if config.PrefixCaching {
		g.cacheable = promptTokens - promptTokens%config.BlockSize
	}
	return g, nil
}
