package simserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	maxPooledBytes = 4 << 20  // keeps one huge request from pinning its buffers
	maxWriteBytes  = 16 << 10 // what a stream renders before it writes, and so holds for a reader that has stalled
)

// scratch is what a request needs only until it is in the engine.
type scratch struct {
	body   bytes.Buffer
	tokens []uint32
}

// generate answers a chat or a completion.
func (s *Server) generate(w http.ResponseWriter, r *http.Request, kind openai.Kind) {
	g, reply, err := s.prepare(w, r, kind)
	if err == nil {
		err = s.driver.submit(g)
	}
	if err != nil {
		err.Write(w)
		return
	}
	defer s.driver.withdraw(g)
	send := sendWhole
	if g.streamed {
		send = sendStream
	}
	if !send(r.Context(), w, g, reply) {
		panic(http.ErrAbortHandler) // an answer that was cut short must not look complete
	}
}

func (s *Server) prepare(w http.ResponseWriter, r *http.Request, kind openai.Kind) (*generation, *reply, *openai.Error) {
	buffers, _ := s.scratch.Get().(*scratch)
	defer func() {
		if buffers.body.Cap() <= maxPooledBytes {
			s.scratch.Put(buffers)
		}
	}()
	req, err := s.readRequest(w, r, kind, &buffers.body)
	if err != nil {
		return nil, nil, err
	}
	received := s.driver.now()
	p, err := readParams(req, s.config.Engine.MaxModelLen)
	if err != nil {
		return nil, nil, err
	}
	if names := s.config.ServedModelNames; req.Model != "" && !slices.Contains(names, req.Model) {
		return nil, nil, openai.Errorf(http.StatusNotFound, "The model `%.256s` does not exist. This engine serves %s.",
			req.Model, strings.Join(names, ", ")).About("model")
	}
	tokens, limit, err := s.encode(buffers.tokens[:0], req, p)
	if err != nil {
		return nil, nil, err
	}

	promptTokens, output := len(tokens), newOutput(s.vocabulary, tokens, p, limit)
	for i := range output.tokens - 1 { // the last token is never fed back, so it has no KV
		tokens = append(tokens, output.word(i).id)
	}
	buffers.tokens = tokens
	blockSize := s.config.Engine.BlockSize
	blocks := kv.AppendBlocks(make([]kv.Hash, 0, len(tokens)/blockSize), kv.Root(p.salt), tokens, blockSize)
	g := &generation{
		request:   engine.Request{PromptTokens: promptTokens, OutputTokens: output.tokens, Blocks: blocks},
		maxTokens: limit,
		stops:     output.stops,
		streamed:  req.Stream,
		received:  received,
	}
	id := cmp.Or(r.Header.Get("X-Request-Id"), p.requestID)
	return g, s.newReply(req, p, id, promptTokens, output), nil
}

func (s *Server) readRequest(w http.ResponseWriter, r *http.Request, kind openai.Kind, body *bytes.Buffer) (*openai.Request, *openai.Error) {
	body.Reset()
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, s.config.MaxBodyBytes)); err != nil {
		if errors.As(err, new(*http.MaxBytesError)) {
			return nil, openai.Errorf(http.StatusRequestEntityTooLarge, "The request body is larger than the limit of %d bytes.", s.config.MaxBodyBytes)
		}
		return nil, badRequest("", "The request body could not be read: %v.", err)
	}
	if media, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";"); !strings.EqualFold(media, "application/json") {
		return nil, plainError(http.StatusBadRequest, "The request's Content-Type must be application/json.")
	}
	req, err := openai.Scan(kind, body.Bytes())
	if err != nil {
		refusal := plainError(http.StatusBadRequest, err.Error()).About("body")
		if cause, ok := errors.AsType[*openai.Error](err); ok && cause.Param != "" {
			refusal.Param += "." + cause.Param
		}
		return nil, refusal
	}
	return req, nil
}

// encode returns the prompt's tokens and the most that may follow them. Like vLLM, it cuts a limit on the output down
// to the room that the prompt leaves.
func (s *Server) encode(dst []uint32, req *openai.Request, p params) (tokens []uint32, limit int, refusal *openai.Error) {
	tokens, err := s.config.Encoder.Encode(dst, req)
	if err != nil {
		return nil, 0, badRequest("", "The prompt cannot be tokenized: %v.", err)
	}
	room := s.config.Engine.MaxModelLen - len(tokens)
	limit = min(cmp.Or(p.maxTokens, room), room)
	switch {
	case len(tokens) == 0:
		return nil, 0, badRequest("", "The prompt has no tokens.")
	case room < 1:
		// Clients recognise this error by the first words, which are OpenAI's.
		return nil, 0, badRequest("input_tokens", "This model's maximum context length is %d tokens, and a prompt of %d leaves no room for output.",
			s.config.Engine.MaxModelLen, len(tokens))
	case p.minTokens > limit:
		return nil, 0, badRequest("min_tokens", "`min_tokens` must not exceed the %d tokens that this request may generate.", limit)
	}
	return tokens, limit, nil
}

// sendWhole writes nothing, not even a head, until the last token exists. It reports whether the client stayed.
func sendWhole(ctx context.Context, w http.ResponseWriter, g *generation, reply *reply) bool {
	if _, ok := g.await(ctx); !ok {
		return false
	}
	openai.WriteJSON(w, http.StatusOK, reply.whole(g.cached))
	return true
}

// sendStream sends the head at once and then nothing until the first token, so that the head says nothing about the
// queue. It reports whether the client stayed.
func sendStream(ctx context.Context, w http.ResponseWriter, g *generation, reply *reply) bool {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	flusher := http.NewResponseController(w)
	var events []byte
	for sent := 0; sent < reply.output.tokens; {
		if flusher.Flush() != nil {
			return false
		}
		generated, ok := g.await(ctx)
		if !ok {
			return false
		}
		for sent < generated {
			for events = events[:0]; sent < generated && len(events) < maxWriteBytes; sent++ {
				events = reply.appendEvents(events, sent, g.cached)
			}
			if _, err := w.Write(events); err != nil {
				return false
			}
		}
	}
	return true
}
