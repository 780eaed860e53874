package prompt

import (
	"bytes"

	"github.com/zeebo/xxh3"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// mediaBytes is the text that an image, a sound or a file counts as, whatever its size: about a thousand tokens.
	mediaBytes = 4 << 10
	// billingLine opens a line that Claude Code changes in every request, and that vLLM leaves out of the prompt.
	billingLine = "x-anthropic-billing-header"
	// cacheMark is the member that Anthropic's clients move from turn to turn. No engine puts it in the prompt.
	cacheMark = "cache_control"
)

// form is how a piece is read.
type form uint8

const (
	printed  form = iota // a string, or JSON that a template prints
	billed               // a string whose first line is a billingLine
	tokenIDs             // an array of them
	opaque               // something that has a digest and no text
)

// piece is one stretch of a prompt.
type piece struct {
	role   string // set on the first piece of a message, or of an item in a batch
	form   form
	value  jsonview.Value
	digest [16]byte // of an opaque piece
	weight int      // the bytes of text that an opaque piece counts as
	// again is how many more times the engine computes the piece, as it does a query for each document.
	again int
}

// walk visits a request's content in the order that templates put it in the prompt. It takes whatever it finds, since
// a body that an engine would refuse still has to be routed to one.
func walk(req *openai.Request, visit func(piece)) {
	w, body := walker{visit: visit}, req.Root
	switch req.Kind {
	case openai.Chat:
		w.tools(body.Get("tools"))
		w.role = "documents"
		w.print(body.Get("documents"))
		w.messages(body.Get("messages"))
	case openai.Completion:
		w.media(body.Get("prompt_embeds"))
		w.batch(body.Get("prompt"))
	case openai.Messages:
		w.tools(body.Get("tools"))
		w.message("system", body.Get("system"))
		w.messages(body.Get("messages"))
	case openai.Responses:
		w.tools(body.Get("tools"))
		w.message("system", body.Get("instructions"))
		if input := body.Get("input"); input.Kind() == jsonview.String {
			w.message("user", input)
		} else {
			w.messages(input)
		}
	case openai.Embeddings, openai.Classify:
		w.batch(firstSet(body, "input", "messages", "texts", "inputs"))
		for image := range body.Get("images").Items() {
			w.media(image)
		}
	case openai.Rerank, openai.Score:
		queries := firstSet(body, "query", "queries", "text_1", "data_1")
		documents := firstSet(body, "documents", "items", "text_2", "data_2")
		if batchSize(queries) == 1 {
			w.again = batchSize(documents) - 1
		}
		w.batch(queries)
		w.again = 0
		w.batch(documents)
	}
}

type walker struct {
	visit  func(piece)
	role   string // for the next piece
	system bool   // within a system message
	again  int
}

func (w *walker) emit(p piece) {
	p.role, p.again, w.role = w.role, w.again, ""
	w.visit(p)
}

// print emits a value as it stands. An empty string counts as none, since clients write it, null and [] alike.
func (w *walker) print(v jsonview.Value) {
	switch raw := v.Raw(); {
	case !isSet(v) || len(raw) == len(`""`) && raw[0] == '"':
	case !w.system || !bytes.HasPrefix(raw, []byte(`"`+billingLine)):
		w.emit(piece{value: v})
	case len(afterFirstLine(raw)) > 0:
		w.emit(piece{form: billed, value: v})
	}
}

// afterFirstLine returns the rest of a JSON string as it was written, without the closing quote.
func afterFirstLine(raw []byte) []byte {
	_, rest, _ := bytes.Cut(raw[:len(raw)-1], []byte(`\n`))
	return rest
}

func (w *walker) media(v jsonview.Value) {
	if isSet(v) {
		w.emit(piece{form: opaque, digest: xxh3.Hash128(v.Raw()).Bytes(), weight: mediaBytes})
	}
}

func (w *walker) tools(list jsonview.Value) {
	w.role = "tools"
	for tool := range list.Items() {
		for name, member := range tool.Members() {
			if !name.Is(cacheMark) {
				w.print(member)
			}
		}
	}
}

func (w *walker) messages(list jsonview.Value) {
	for item := range list.Items() {
		w.item(item)
	}
}

// item emits a message, or one of the Responses API's items that have a type in place of a role.
func (w *walker) item(item jsonview.Value) {
	var role, content, calls, reasoning jsonview.Value
	for name, member := range item.Members() {
		switch {
		case name.Is("role"):
			role = member
		case name.Is("content"):
			content = member
		case name.Is("tool_calls"):
			calls = member
		case isSet(member) && (name.Is("reasoning") || name.Is("reasoning_content")):
			reasoning = member
		}
	}
	if !isSet(role) {
		w.message("item", item)
		return
	}
	w.role = roleName(role)
	w.print(reasoning)
	w.message(w.role, content)
	for call := range calls.Items() {
		w.call(firstSet(call, "function", "custom"))
	}
}

// roleName spares the usual roles an allocation.
func roleName(role jsonview.Value) string {
	for _, name := range [...]string{"user", "assistant", "tool", "system"} {
		if role.Is(name) {
			return name
		}
	}
	return role.Text()
}

func (w *walker) message(role string, content jsonview.Value) {
	w.role, w.system = role, role == "system" || role == "developer"
	w.content(content)
	w.system = false
}

// content emits a string, a block, or a list of either. A text block reads the same as its string.
func (w *walker) content(v jsonview.Value) {
	switch v.Kind() {
	case jsonview.Array:
		for part := range v.Items() {
			w.content(part)
		}
	case jsonview.Object:
		w.block(v)
	default:
		w.print(v)
	}
}

// block knows the common blocks by type, and the rest by their members: each API keeps adding types of a few shapes.
func (w *walker) block(b jsonview.Value) {
	texts := [...]string{"thinking", "refusal", "text", "content", "output"}
	switch kind := b.Get("type"); {
	case kind.Is("text"), kind.Is("input_text"), kind.Is("output_text"):
		w.print(b.Get("text"))
	case kind.Is("tool_result"):
		w.content(b.Get("content"))
	case kind.Is("tool_use"), kind.Is("function_call"):
		w.call(b)
	case kind.Is("function_call_output"):
		w.content(b.Get("output"))
	case kind.Is("redacted_thinking"): // no engine can read it
	case kind.Is("reasoning"):
		w.content(firstSet(b, "content", "summary"))
	case kind.Is("document") && isTextSource(b.Get("source")):
		w.content(firstSet(b.Get("source"), "data", "content"))
	case isMedia(b):
		w.unreadable(b, true)
	case isSet(firstSet(b, texts[:]...)):
		w.call(b) // one that the server ran holds its own result
		for _, name := range texts {
			w.content(b.Get(name))
		}
	case isSet(firstSet(b, "arguments", "input")):
		w.call(b)
	default:
		w.unreadable(b, false)
	}
}

func isTextSource(source jsonview.Value) bool {
	kind := source.Get("type")
	return kind.Is("text") || kind.Is("content")
}

func (w *walker) call(call jsonview.Value) {
	w.print(call.Get("name"))
	w.print(firstSet(call, "arguments", "input"))
}

// unreadable emits a block's digest. One of unknown type may hold base64 too, so it never counts as more than media.
func (w *walker) unreadable(b jsonview.Value, media bool) {
	p := piece{form: opaque}
	var h kv.Hash
	for name, member := range b.Members() {
		if !name.Is(cacheMark) {
			h = h.Next(name.Raw()).Next(member.Raw())
			p.weight += len(member.Raw())
		}
	}
	p.digest = xxh3.Uint128(h).Bytes()
	if media || p.weight > mediaBytes {
		p.weight = mediaBytes
	}
	w.emit(p)
}

func isMedia(b jsonview.Value) bool {
	if kind := b.Get("type"); isSet(kind) {
		return namesMedia(kind.Raw())
	}
	for name, member := range b.Members() { // vLLM lets a part go without a type
		if isSet(member) && namesMedia(name.Raw()) {
			return true
		}
	}
	return false
}

func namesMedia(name []byte) bool {
	for _, word := range [...]string{"image", "audio", "video", "file", "document", "screenshot", "embeds"} {
		if bytes.Contains(name, []byte(word)) {
			return true
		}
	}
	return false
}

// batch emits one input or a list of them. An input is text, token ids, a message, blocks or a conversation.
func (w *walker) batch(v jsonview.Value) {
	w.role = "input"
	switch {
	case isTokenIDs(v):
		w.emit(piece{form: tokenIDs, value: v})
	case v.Kind() == jsonview.Array:
		for input := range v.Items() {
			w.batch(input)
		}
	case isSet(v.Get("role")):
		w.item(v)
	case isSet(v.Get("image")) || isSet(v.Get("video")): // SGLang's form of a multimodal input
		w.print(v.Get("text"))
		w.media(v.Get("image"))
		w.media(v.Get("video"))
	default:
		w.content(v)
	}
}

func batchSize(v jsonview.Value) int {
	if v.Kind() != jsonview.Array || isTokenIDs(v) {
		return 1
	}
	return max(v.Len(), 1)
}

func isTokenIDs(v jsonview.Value) bool {
	for first := range v.Items() {
		return first.Kind() == jsonview.Number
	}
	return false
}

func firstSet(object jsonview.Value, names ...string) jsonview.Value {
	for _, name := range names {
		if v := object.Get(name); isSet(v) {
			return v
		}
	}
	return jsonview.Value{}
}
