package simserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

const maxPooledBytes = 4 << 20 // keeps one huge request from pinning its buffers

// scratch is what a request needs only until it is in the engine.
type scratch struct {
	body   bytes.Buffer
	tokens []uint32
}

// call is a request to an inference route, while it is being prepared.
type call struct {
	*scratch
	http     *http.Request
	path     string
	req      *openai.Request // nil for a form
	model    model
	driver   *driver       // nil if it runs no model
	leg      *leg          // nil unless it is one
	images   []output      // those of the prompt in tokens
	received time.Duration // before tokenizing, where vLLM starts its clocks
}

// preparer checks and tokenizes a request. Its job must keep nothing that lies in the call's scratch.
type preparer func(*call) (job, *openai.Error)

// job answers a request, or writes nothing and returns why not.
type job func(context.Context, http.ResponseWriter) *openai.Error

// ready is the job of a request that needs no engine.
func ready(body []byte) job {
	return func(_ context.Context, w http.ResponseWriter) *openai.Error {
		openai.WriteJSON(w, http.StatusOK, body)
		return nil
	}
}

func (s *Server) inference(path string, kind openai.Kind, prepare preparer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if kind.Computes() && s.Faults().has(ResetReused) {
			resetIfReused(r.Context())
		}
		s.traffic.received.Add(1)
		c := &call{http: r, path: path}
		answer, err := s.open(w, c, kind, prepare)
		if err == nil {
			err = answer(r.Context(), w)
		}
		if err == nil {
			return
		}
		switch s.rejected(r.Context(), c.leg, err); {
		case kind.Anthropic() && err.Type != schemaError: // which the web framework sends, whatever the route
			openai.WriteJSON(w, err.Status, appendAnthropicError(nil, err.Type, err.Message))
		default:
			s.refuse(w, err)
		}
	}
}

func (s *Server) open(w http.ResponseWriter, c *call, kind openai.Kind, prepare preparer) (job, *openai.Error) {
	c.scratch, _ = s.scratch.Get().(*scratch)
	defer func() {
		if c.body.Cap() <= maxPooledBytes {
			s.scratch.Put(c.scratch)
		}
	}()
	err := s.readBody(w, c.http, &c.body)
	if err == nil && kind.Computes() {
		if err = s.faultyRefusal(c.body.Bytes()); err == nil {
			c.driver, err = s.rankFor(c.http)
		}
	}
	if err != nil {
		return nil, err
	}
	c.received = time.Since(s.epoch)
	if kind != openai.Audio {
		if c.req, err = scanJSON(c.http, kind, c.body.Bytes()); err != nil {
			return nil, err
		}
		if err = s.readLeg(c); err != nil {
			return nil, err
		}
		if c.model, err = s.resolve(c.req.Model, c.req.Root.Get("lora_path").Text()); err != nil {
			return nil, err
		}
	}
	return prepare(c)
}

func (s *Server) faultyRefusal(body []byte) *openai.Error {
	if s.Faults().has(LethalPrompt) && bytes.Contains(body, []byte(LethalText)) {
		s.Enable(Dead)
	}
	switch faults := s.Faults(); {
	case faults.has(Dead | InstantError):
		return engineFailure()
	case faults.has(RateLimited):
		return plainError(http.StatusTooManyRequests, "There are too many requests. Try again later.")
	case faults.has(Overloaded):
		return queueFull()
	}
	return nil
}

func (s *Server) readBody(w http.ResponseWriter, r *http.Request, body *bytes.Buffer) *openai.Error {
	body.Reset()
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, s.config.MaxBodyBytes)); err != nil {
		if errors.As(err, new(*http.MaxBytesError)) {
			return openai.Errorf(http.StatusRequestEntityTooLarge, "The request body is larger than the limit of %d bytes.", s.config.MaxBodyBytes)
		}
		return badRequest("", "The request body could not be read: %v.", err)
	}
	return nil
}

func scanJSON(r *http.Request, kind openai.Kind, body []byte) (*openai.Request, *openai.Error) {
	if media, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";"); !strings.EqualFold(media, "application/json") {
		return nil, plainError(http.StatusBadRequest, "The request's Content-Type must be application/json.")
	}
	return scan(kind, body)
}

func scan(kind openai.Kind, body []byte) (*openai.Request, *openai.Error) {
	req, err := openai.Scan(kind, body)
	if err != nil {
		refusal := plainError(http.StatusBadRequest, err.Error()).About("body")
		if cause, ok := errors.AsType[*openai.Error](err); ok && cause.Param != "" {
			refusal.Param += "." + cause.Param
		}
		return nil, refusal
	}
	return req, nil
}

// answerID returns the id of c's answer. SGLang ignores the header, and adds no prefix.
func (s *Server) answerID(c *call, prefix string) string {
	given, field := c.http.Header.Get("X-Request-Id"), "request_id"
	if s.config.Manner == SGLang {
		given, field, prefix = "", "rid", ""
	}
	if c.req != nil {
		given = cmp.Or(given, c.req.Root.Get(field).Text())
	}
	if given == "" {
		given = randomID()
	}
	return prefix + given
}
