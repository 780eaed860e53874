package prompt

import (
	"encoding/binary"
	"iter"
	"math"
	"sync"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// chunkBytes of text make one content key: about two of an engine's blocks.
	chunkBytes = 128
	// linkBytes of JSON, at most, make one link of an outline.
	linkBytes = 2 << 10
	// mediaBytes is the text that an image or a sound counts as, whatever its size: about a thousand tokens.
	mediaBytes = 4 << 10
	// Content past these limits has no keys. Both are over two million tokens.
	maxContentBytes = 16 << 20
	maxLinks        = 1 << 16
)

// piece is one stretch of a prompt.
type piece struct {
	role  jsonview.Value // set on the first piece of a message
	value jsonview.Value // a string, or JSON that a template prints
	media bool
}

// pieces yields a request's content in the order that templates put it in the prompt. It takes whatever it finds,
// since a body that an engine would refuse still has to be routed to one.
func pieces(req *openai.Request) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		var role jsonview.Value
		emit := func(value jsonview.Value, media bool) bool {
			if !isSet(value) {
				return true
			}
			p := piece{role, value, media}
			role = jsonview.Value{}
			return yield(p)
		}
		if req.Kind == openai.Completion {
			emit(req.Root.Get("prompt"), false)
			return
		}
		if !emit(req.Root.Get("tools"), false) || !emit(req.Root.Get("documents"), false) {
			return
		}
		for message := range req.Root.Get("messages").Items() {
			role = message.Get("role")
			content := message.Get("content")
			if content.Kind() != jsonview.Array && !emit(content, false) {
				return
			}
			for part := range content.Items() {
				if !emit(partContent(part)) {
					return
				}
			}
			if !emit(message.Get("tool_calls"), false) {
				return
			}
		}
	}
}

// partContent returns what a content part carries, without the marks that clients move from turn to turn.
func partContent(part jsonview.Value) (value jsonview.Value, media bool) {
	if part.Kind() == jsonview.String {
		return part, false
	}
	for _, name := range [...]string{"text", "refusal", "thinking"} {
		if text := part.Get(name); text.Kind() == jsonview.String {
			return text, false
		}
	}
	if payload := part.Get(part.Get("type").Text()); isSet(payload) {
		return payload, true
	}
	return part, true
}

// chunk makes content keys, and estimates the prompt's length. It works in text, which it returns for reuse.
func (k *Keys) chunk(text []byte, root kv.Hash, req *openai.Request, bytesPerToken float64) []byte {
	hasMedia := false
	for p := range pieces(req) {
		if len(text) >= maxContentBytes {
			break
		}
		text = append(p.role.AppendText(text), 0)
		switch {
		case p.media:
			hasMedia = true
			digest := root.Next(p.value.Raw())
			for range mediaBytes / 16 {
				text = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(text, digest.Hi), digest.Lo)
			}
		case p.value.Kind() == jsonview.String:
			text = p.value.AppendText(text)
		default:
			text = append(text, p.value.Raw()...)
		}
	}
	text = text[:min(len(text), maxContentBytes)]

	k.BlockTokens = int(math.Round(chunkBytes / bytesPerToken))
	k.Tokens = max(1, len(text)*k.BlockTokens/chunkBytes)
	if k.TextBytes = len(text); hasMedia {
		k.TextBytes = 0
	}
	k.Blocks = k.Blocks[:0]
	for h, rest := root, text; len(rest) >= chunkBytes; rest = rest[chunkBytes:] {
		h = h.Next(rest[:chunkBytes])
		k.Blocks = append(k.Blocks, h)
	}
	return text
}

// outline chains the content as it was written, which one client does the same way in every turn.
func (k *Keys) outline(root kv.Hash, req *openai.Request) {
	o := &k.Outline
	h, size := root, 0
	link := func(content []byte, weight int) {
		h, size = h.Next(content), size+weight
		own, other := kv.Hash{Hi: h.Hi ^ 1, Lo: h.Lo}, kv.Hash{Hi: h.Hi ^ 2, Lo: h.Lo}
		if !k.Exact {
			own, other = other, own
		}
		o.Own, o.Other, o.Ends = append(o.Own, own), append(o.Other, other), append(o.Ends, size)
	}
	for p := range pieces(req) {
		if len(o.Own) >= maxLinks {
			break
		}
		h = h.Next(p.role.Raw())
		if p.media {
			link(p.value.Raw(), mediaBytes)
			continue
		}
		for raw := p.value.Raw(); len(raw) > 0; raw = raw[min(len(raw), linkBytes):] {
			n := min(len(raw), linkBytes)
			link(raw[:n], n)
		}
	}
	for i := range o.Ends {
		o.Ends[i] = int(int64(o.Ends[i]) * int64(k.Tokens) / int64(size))
	}
}

// density learns a model's bytes per token from the usage that its engines report.
type density struct {
	mu            sync.Mutex // guards the two decaying sums
	bytes, tokens float64
}

func (d *density) observe(bytes, tokens int) {
	const keep = 0.99
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bytes, d.tokens = keep*d.bytes+float64(bytes), keep*d.tokens+float64(tokens)
}

func (d *density) bytesPerToken() float64 {
	// The prior stands for English, and outweighs a few tiny prompts that are mostly chat template.
	const priorBytes, priorTokens = 2000, 500
	d.mu.Lock()
	defer d.mu.Unlock()
	return min(max((d.bytes+priorBytes)/(d.tokens+priorTokens), 1), 16)
}
