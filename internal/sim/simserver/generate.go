package simserver

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// generation is a request on its way through the engine. The engine never hands its handler data, only a count of the
// tokens that exist, so a reader that stalls costs it nothing.
type generation struct {
	request      engine.Request
	output       output
	maxTokens    int  // the most that the request allowed
	cacheable    int  // the prompt's tokens that end up in the cache
	pooled       bool // it yields a vector, for which its one token stands
	streamed     bool
	received     time.Duration // before tokenizing, where vLLM starts its clocks
	requestID    string
	path         string
	model        model
	driver       *driver // of its rank
	content      content // empty unless there are events
	leg          *leg    // nil unless it is one
	offersParams bool    // its answer tells a vLLM decode engine where to read its blocks

	// The driver's own.
	lastToken time.Duration
	followers []chan struct{} // signalled along with changed

	generated atomic.Int64
	withdrawn atomic.Bool
	failure   atomic.Pointer[openai.Error] // why it was withdrawn, if its client is to be told
	cached    int                          // may be read once generated is positive
	changed   chan struct{}                // holds a signal when generated has grown; unless streamed, only when it is complete
}

func (g *generation) finished() bool { return int(g.generated.Load()) == g.request.OutputTokens }

// outputTokens counts the tokens so far. The caller holds the driver's lock.
func (g *generation) outputTokens() int {
	if g.pooled {
		return 0
	}
	return g.request.Generated()
}

func (g *generation) announce() {
	signal(g.changed)
	for _, follower := range g.followers {
		signal(follower)
	}
}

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
