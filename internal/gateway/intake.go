package gateway

import (
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// maxPooledBody is the largest buffer that is kept for reuse, and the most that is set aside on a client's word alone.
const maxPooledBody = 1 << 20

// Intake turns an HTTP request into something the router can be asked about. The admin port shares it, so that an
// explanation sees a request exactly as routing does.
type Intake struct {
	Catalog       *catalog.Catalog
	MaxBodyBytes  int64
	UploadTimeout time.Duration // which BoundUploads enforces

	buffers sync.Pool // of *[]byte
}

// Call is an inference request that has been read and keyed.
type Call struct {
	Request *openai.Request
	Model   *catalog.Model
	Keys    *prompt.Keys
	Route   router.Request

	intake *Intake
	buffer *[]byte
}

// Release gives back the memory of the body and the keys, and leaves only Model. Later calls do nothing.
func (c *Call) Release() {
	if c.Keys != nil {
		c.Keys.Release()
	}
	if c.buffer != nil && cap(*c.buffer) <= maxPooledBody {
		c.intake.buffers.Put(c.buffer)
	}
	*c = Call{Model: c.Model}
}

// Read returns the call, which the caller must Release. If the request is refused it answers it and returns nil.
func (in *Intake) Read(w http.ResponseWriter, r *http.Request, kind openai.Kind) *Call {
	if !Allow(w, r, http.MethodPost) {
		return nil
	}
	call := &Call{intake: in}
	if call.buffer, _ = in.buffers.Get().(*[]byte); call.buffer == nil {
		call.buffer = new([]byte)
	}
	if refusal := in.fill(call, r, kind); refusal != nil {
		call.Release()
		Refuse(w, refusal)
		return nil
	}
	return call
}

func (in *Intake) fill(call *Call, r *http.Request, kind openai.Kind) (refusal *openai.Error) {
	if *call.buffer, refusal = in.readBody((*call.buffer)[:0], r); refusal != nil {
		return refusal
	}
	req, err := openai.Scan(kind, *call.buffer)
	if errors.As(err, &refusal) {
		return refusal
	}
	if call.Model, refusal = in.Catalog.Resolve(req.Model); refusal != nil {
		return refusal
	}
	call.Request, call.Keys = req, call.Model.Keyer.Key(r.Context(), req, call.Model.BlockSize)
	call.Route = router.Request{Pool: call.Model.Pool, Prompt: &call.Keys.Prompt, Session: session(r, req), Stream: req.Stream}
	if limit := call.Model.MaxTokens; call.Keys.Exact && limit > 0 && call.Keys.Tokens > limit {
		// An engine will refuse it at once, in its own words. It should neither wait for that nor count as work.
		call.Route.Prompt = &kv.Prompt{Tokens: 1, BlockTokens: 1}
	}
	return nil
}

// readBody makes its refusals before the first read where it can, so that a client which waits for 100 Continue
// never uploads in vain.
func (in *Intake) readBody(body []byte, r *http.Request) ([]byte, *openai.Error) {
	tooLarge := func() *openai.Error {
		return openai.Errorf(http.StatusRequestEntityTooLarge,
			"The request body is larger than this gateway's server.max_body_bytes, %d bytes.", in.MaxBodyBytes)
	}
	if r.ContentLength > in.MaxBodyBytes {
		return body, tooLarge()
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return body, openai.Errorf(http.StatusUnsupportedMediaType, "Send the request body uncompressed, without Content-Encoding.")
	}
	body = slices.Grow(body, int(min(max(r.ContentLength+1, 4<<10), maxPooledBody)))
	for {
		if len(body) == cap(body) {
			room := int64(len(body))
			if r.ContentLength >= 0 {
				room = min(room, r.ContentLength+1-room)
			}
			body = slices.Grow(body, int(room))
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		switch body = body[:len(body)+n]; {
		case int64(len(body)) > in.MaxBodyBytes:
			return body, tooLarge()
		case err == io.EOF:
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return body, openai.Errorf(http.StatusRequestTimeout,
				"The request body did not arrive within server.request_timeout, %v.", in.UploadTimeout)
		case err != nil:
			return body, openai.Errorf(http.StatusBadRequest, "The request body could not be read: %v.", err)
		}
	}
}

// session digests the name that the client gave the conversation, and is 0 if it gave none.
func session(r *http.Request, req *openai.Request) uint64 {
	name := r.Header.Get(headerSession)
	if name == "" {
		name = req.Root.Get("user").Text()
	}
	if name == "" {
		return 0
	}
	return kv.Root(name).Lo | 1
}
