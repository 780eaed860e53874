package simserver

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func (s *Server) prepareResponse(c *call) (job, *openai.Error) {
	f := &fields{body: c.req.Root}
	p := params{
		stream: f.flag("stream"), ignoreEOS: f.flag("ignore_eos"), seed: f.seed(), salt: f.salt(),
		maxTokens: f.limit("max_output_tokens", 0, s.config.Engine.MaxModelLen),
	}
	f.checkSampling()
	if kind := f.body.Get("input").Kind(); kind != jsonview.String && kind != jsonview.Array {
		f.fail(wrongType("input", "a string or a list of items"))
	}
	r := &response{id: cmp.Or(f.text("request_id"), "resp_"+randomID()), itemID: "msg_" + randomID(), created: time.Now().Unix()}
	store := (!f.isSet("store") || f.flag("store")) && !s.config.NoResponseStore
	if r.background = f.flag("background"); r.background && !store {
		f.fail(invalidRequest(http.StatusBadRequest, "background", "`background` needs the response to be stored."))
	}
	previous := f.text("previous_response_id")
	if f.err != nil {
		return nil, f.err
	}
	req, err := s.continueChain(c, previous)
	if err != nil {
		return nil, err
	}
	if r.g, err = s.plan(c, req, p); err != nil {
		return nil, err
	}
	r.echo(f)
	if store {
		r.input = inputItems(req.Root.Get("input"), func(item jsonview.Value) bool { return !item.Get("role").Is("system") })
	}
	return func(ctx context.Context, w http.ResponseWriter) *openai.Error {
		if r.background {
			return s.startInBackground(ctx, w, r)
		}
		if store {
			s.responses.put(r.id, r, r.size())
		}
		return s.generate(r.g, responseView{response: r})(ctx, w)
	}, nil
}

// continueChain returns the request as it would be with the whole conversation for its input. Earlier instructions and system
// messages do not carry over.
func (s *Server) continueChain(c *call, previousID string) (*openai.Request, *openai.Error) {
	req, err := s.describeImages(c, c.req) // so that the store holds no image
	if err != nil || previousID == "" {
		return req, err
	}
	previous, err := s.findResponse(previousID)
	if err != nil {
		return nil, err
	}
	items := slices.Clone(previous.input)
	if previous.g.finished() {
		items = append(items, fmt.Appendf(nil, `{"role":"assistant","content":"%s"}`, previous.g.output.appendText(nil)))
	}
	items = append(items, inputItems(req.Root.Get("input"), func(jsonview.Value) bool { return true })...)
	return scan(req.Kind, withMembers(req.Root, map[string][]byte{"input": list(items), "previous_response_id": nil}))
}

// inputItems copies the items of an input that keep accepts. A string is one message.
func inputItems(input jsonview.Value, keep func(jsonview.Value) bool) [][]byte {
	if input.Kind() == jsonview.String {
		return [][]byte{fmt.Appendf(nil, `{"role":"user","content":%s}`, input.Raw())}
	}
	var items [][]byte
	for item := range input.Items() {
		if keep(item) {
			items = append(items, slices.Clone(item.Raw()))
		}
	}
	return items
}

// startInBackground leaves the generation in the engine whether or not its client stays.
func (s *Server) startInBackground(ctx context.Context, w http.ResponseWriter, r *response) *openai.Error {
	if err := s.start(ctx, r.g); err != nil {
		return err
	}
	s.responses.put(r.id, r, r.size())
	if r.g.streamed {
		s.follow(ctx, w, responseView{response: r})
	} else {
		openai.WriteJSON(w, http.StatusOK, r.appendObject(nil, queued))
	}
	return nil
}

func (s *Server) follow(ctx context.Context, w http.ResponseWriter, view responseView) {
	news, stop := view.g.driver.follow(view.g)
	defer stop()
	s.sendStream(ctx, w, view.g, news, view)
}

// findResponse knows of a response that is not in the background only once it is complete, as vLLM does.
func (s *Server) findResponse(id string) (*response, *openai.Error) {
	r, ok := s.responses.get(id)
	if !ok || !r.background && !r.g.finished() {
		return nil, invalidRequest(http.StatusNotFound, "response_id", fmt.Sprintf("Response with id '%.256s' not found.", id))
	}
	return r, nil
}

func (s *Server) requestedResponse(w http.ResponseWriter, req *http.Request) *response {
	s.traffic.received.Add(1)
	r, err := s.findResponse(strings.Split(req.URL.Path, "/")[3])
	if err != nil {
		s.refuse(w, err)
	}
	return r
}

func (s *Server) retrieveResponse(w http.ResponseWriter, req *http.Request) {
	r := s.requestedResponse(w, req)
	if r == nil {
		return
	}
	query := req.URL.Query()
	stream, _ := parseFlag(query.Get("stream"))
	after, err := strconv.ParseInt(cmp.Or(query.Get("starting_after"), "-1"), 10, 32)
	switch {
	case err != nil:
		s.refuse(w, plainError(http.StatusBadRequest, "`starting_after` must be an integer.").About("query.starting_after"))
	case !stream:
		openai.WriteJSON(w, http.StatusOK, r.appendObject(nil, r.status()))
	case !r.background || !r.g.streamed:
		s.refuse(w, badRequest("response_id", "Only a response that was streamed in the background can be streamed again."))
	default:
		s.follow(req.Context(), w, responseView{response: r, firstEvent: int(after) + 1})
	}
}

func (s *Server) cancelResponse(w http.ResponseWriter, req *http.Request) {
	switch r := s.requestedResponse(w, req); {
	case r == nil:
	case !r.g.driver.withdraw(r.g):
		s.refuse(w, invalidRequest(http.StatusBadRequest, "response_id", "Only a response that is running in the background can be cancelled."))
	default:
		openai.WriteJSON(w, http.StatusOK, r.appendObject(nil, r.status()))
	}
}
