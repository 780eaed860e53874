package simserver

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	maxBatchInputs    = 8192
	defaultDimensions = 256
	maxDimensions     = 8192
)

// batch is a request that generates nothing: each of its inputs is one prefill, and becomes one vector.
type batch struct {
	fields
	server      *Server
	call        *call
	salt        string
	dimensions  int
	generations []*generation
	tokens      int
}

func (s *Server) newBatch(c *call) *batch {
	b := &batch{fields: fields{body: c.req.Root}, server: s, call: c, dimensions: defaultDimensions}
	b.salt = b.fields.salt()
	return b
}

// embedInputs adds the request's messages, or each prompt in the named member.
func (b *batch) embedInputs(name string) [][]float32 {
	if b.isSet("messages") {
		generate := []byte(fmt.Sprint(b.flag("add_generation_prompt")))
		return [][]float32{b.add(openai.Chat, withMembers(b.body, map[string][]byte{"add_generation_prompt": generate}))}
	}
	input := b.body.Get(name)
	prompts := slices.Collect(input.Items())
	switch {
	case input.Kind() == jsonview.String || len(prompts) > 0 && prompts[0].Kind() == jsonview.Number:
		prompts = []jsonview.Value{input}
	case len(prompts) == 0:
		b.fail(wrongType(name, "a string, token ids, or a non-empty list of either"))
	}
	var vectors [][]float32
	for _, prompt := range prompts {
		if b.err == nil {
			vectors = append(vectors, b.addPrompt(prompt.Raw()))
		}
	}
	return vectors
}

// addPrompt adds a JSON string or list of token ids.
func (b *batch) addPrompt(prompt []byte) []float32 {
	body := append([]byte(`{"prompt":`), prompt...)
	for _, name := range [...]string{"add_special_tokens", "truncate_prompt_tokens", "truncation_side"} {
		if b.isSet(name) {
			body = fmt.Appendf(body, `,"%s":%s`, name, b.body.Get(name).Raw())
		}
	}
	return b.add(openai.Completion, append(body, '}'))
}

// add makes a sequence of a body's prompt, and returns its vector.
func (b *batch) add(kind openai.Kind, body []byte) []float32 {
	if len(b.generations) == maxBatchInputs {
		b.fail(badRequest("", "The request has more than the limit of %d inputs.", maxBatchInputs))
	}
	req, err := scan(kind, body)
	if b.fail(err); b.err != nil {
		return nil
	}
	g, err := b.server.plan(b.call, req, params{maxTokens: 1, salt: b.salt})
	if err != nil {
		b.fail(err)
		return nil
	}
	g.pooled = true
	b.generations, b.tokens = append(b.generations, g), b.tokens+len(b.call.tokens)
	return embed(b.call.tokens, b.dimensions)
}

// embed hashes a bag of tokens into a unit vector, so that texts which share words lie close together.
func embed(tokens []uint32, dimensions int) []float32 {
	counts := make([]float64, dimensions)
	for _, token := range tokens {
		counts[kv.Mix(uint64(token))%uint64(dimensions)]++
	}
	var squares float64
	for _, count := range counts {
		squares += count * count
	}
	vector := make([]float32, dimensions)
	for i, count := range counts {
		vector[i] = float32(count / math.Sqrt(max(squares, 1)))
	}
	return vector
}

// answerList answers with data in the envelope that most of these routes share.
func (b *batch) answerList(idPrefix string, data [][]byte) (job, *openai.Error) {
	return b.answer(fmt.Appendf(nil, `{"id":%s,"object":"list","created":%d,"model":%s,"data":%s,"usage":{"prompt_tokens":%d,`+
		`"total_tokens":%[5]d,"completion_tokens":0,"prompt_tokens_details":null,"completion_tokens_details":null}}`,
		b.id(idPrefix), time.Now().Unix(), quote(b.call.model.Name), list(data), b.tokens))
}

func (b *batch) id(prefix string) []byte { return quote(b.server.answerID(b.call, prefix)) }

// answer sends body once the engine has computed every input.
func (b *batch) answer(body []byte) (job, *openai.Error) {
	s, generations := b.server, b.generations
	return func(ctx context.Context, w http.ResponseWriter) *openai.Error {
		return s.sendWhole(ctx, w, func() []byte { return body }, generations...)
	}, b.err
}
