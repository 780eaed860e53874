package simserver

import (
	"fmt"
	"math"
	"slices"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func (s *Server) tokenize(c *call) (job, *openai.Error) {
	f, req := &fields{body: c.req.Root}, *c.req
	if req.Kind = openai.Completion; f.isSet("messages") {
		req.Kind = openai.Chat
	} else if f.body.Get("prompt").Kind() != jsonview.String {
		f.fail(wrongType("prompt", "a string, unless there are `messages`"))
	}
	if f.flag("return_token_strs") {
		f.fail(notSimulated("return_token_strs"))
	}
	if f.err != nil {
		return nil, f.err
	}
	if err := s.encode(c, &req); err != nil {
		return nil, err
	}
	if text, err := s.config.Encoder.Render(nil, &req); err == nil { // a prompt with an image has no text
		s.tokenized.put(kv.Hash{}.NextTokens(c.tokens), string(text), len(text))
	}
	b := fmt.Appendf(nil, `{"count":%d,"max_model_len":%d,"tokens":[`, len(c.tokens), s.config.Engine.MaxModelLen)
	separator := ""
	for _, token := range c.tokens {
		b, separator = appendCount(b, separator, int(token)), ","
	}
	return ready(append(b, `],"token_strs":null}`...)), nil
}

// detokenize has no decoder, since builtin:sim's ids are hashes. It knows what it has tokenized, and the words that it
// generates.
func (s *Server) detokenize(c *call) (job, *openai.Error) {
	given, tokens := c.req.Root.Get("tokens"), c.tokens[:0]
	for item := range given.Items() {
		if id, ok := item.Int(); ok && id >= 0 && id <= math.MaxUint32 {
			tokens = append(tokens, uint32(id))
		}
	}
	if given.Kind() != jsonview.Array || len(tokens) < given.Len() {
		return nil, wrongType("tokens", "a list of token ids")
	}
	if text, ok := s.tokenized.get(kv.Hash{}.NextTokens(tokens)); ok {
		return ready(fmt.Appendf(nil, `{"prompt":%s}`, quote(text))), nil
	}
	b := []byte(`{"prompt":"`)
	for _, id := range tokens {
		i := slices.IndexFunc(s.vocabulary, func(w word) bool { return w.id == id })
		if i < 0 {
			return nil, badRequest("tokens", "The simulator cannot spell token %d. It detokenizes only whole results of its own "+
				"/tokenize, and the words that it generates.", id)
		}
		b = append(b, s.vocabulary[i].escaped...)
	}
	return ready(append(b, `"}`...)), nil
}
