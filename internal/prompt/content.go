package prompt

import (
	"bytes"
	"encoding/binary"
	"math"
	"sync"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// chunkBytes of text make one content key: about two of an engine's blocks.
	chunkBytes = 128
	// linkBytes of JSON make one link of an outline, unless the message ends sooner.
	linkBytes = 2 << 10
	// idBytes is the text that one token id counts as.
	idBytes = 4
	// Content past these limits has no keys. Both are over two million tokens.
	maxContentBytes = 16 << 20
	maxLinks        = 1 << 16
	// maxCountedBytes bounds the load that a small body can claim, with a query for each of many documents say.
	maxCountedBytes = 256 << 20
)

// chunker hashes a prompt's text as it goes by, and so holds no more of it than one string.
type chunker struct {
	blocks  []kv.Hash
	last    kv.Hash
	partial [chunkBytes]byte
	filled  int
	room    int    // for text that gets keys
	text    []byte // a string with its escapes decoded

	size             int64 // of all the text, keyed or not
	hasIDs, hasMedia bool
}

// chunk makes content keys, if keyed, and estimates the prompt's length. It works in text, and returns it for reuse.
func (k *Keys) chunk(text []byte, root kv.Hash, req *openai.Request, bytesPerToken float64, keyed bool) []byte {
	c := chunker{blocks: k.Blocks[:0], last: root, text: text}
	if keyed {
		c.room = maxContentBytes
	}
	walk(req, c.add)
	size := int(min(c.size, maxCountedBytes))
	if c.hasIDs {
		bytesPerToken = idBytes
	} else if keyed && !c.hasMedia {
		k.witness.textBytes = size
	}
	k.Blocks, k.BlockTokens = c.blocks, int(math.Round(chunkBytes/bytesPerToken))
	k.Tokens = max(1, int(int64(size)*int64(k.BlockTokens)/chunkBytes))
	return c.text
}

func (c *chunker) add(p piece) {
	before := c.size
	if p.form != tokenIDs { // which no template wraps
		c.text = append(append(c.text[:0], p.role...), 0)
		c.write(c.text)
	}
	switch p.form {
	case opaque:
		c.hasMedia = true
		rest := max(p.weight, len(p.digest))
		for ; rest > 0 && c.room > 0; rest -= len(p.digest) {
			c.write(p.digest[:])
		}
		c.size += int64(max(rest, 0))
	case tokenIDs:
		c.hasIDs = true
		var word [idBytes]byte
		for item := range p.value.Items() {
			id, _ := item.Int()
			binary.LittleEndian.PutUint32(word[:], uint32(id))
			c.write(word[:])
		}
	case billed:
		_, rest, _ := bytes.Cut(c.decode(p.value), []byte("\n"))
		c.write(rest)
	default:
		c.write(c.decode(p.value))
	}
	c.size += (c.size - before) * int64(p.again)
}

// decode returns a value's text. A string beyond any model's context is not worth a copy, and stays as written.
func (c *chunker) decode(v jsonview.Value) []byte {
	raw := v.Raw()
	switch {
	case v.Kind() != jsonview.String:
		return raw
	case len(raw) > maxContentBytes || bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1]
	}
	c.text = v.AppendText(c.text[:0])
	return c.text
}

func (c *chunker) write(text []byte) {
	c.size += int64(len(text))
	text = text[:min(len(text), c.room)]
	c.room -= len(text)
	for len(text) > 0 {
		chunk := c.partial[:]
		if c.filled == 0 && len(text) >= chunkBytes {
			chunk, text = text[:chunkBytes], text[chunkBytes:]
		} else {
			n := copy(chunk[c.filled:], text)
			if text, c.filled = text[n:], (c.filled+n)%chunkBytes; c.filled > 0 {
				return
			}
		}
		c.last = c.last.Next(chunk)
		c.blocks = append(c.blocks, c.last)
	}
}

// outline chains the content as it was written, which one client does the same way in every turn. It returns the
// prompt's opening, which tells one application from another, and whether all of the prompt is text.
func (k *Keys) outline(root kv.Hash, req *openai.Request) (opening uint64, allText bool) {
	o := &k.Outline
	h, size, linked := root, 0, 0
	link := func() {
		if size == linked || len(o.Own) == maxLinks {
			return
		}
		// The approximate index goes by Lo alone, so that is where the two kinds must differ.
		own, other := kv.Hash{Hi: h.Hi, Lo: h.Lo ^ 1}, kv.Hash{Hi: h.Hi, Lo: h.Lo ^ 2}
		if !k.Exact {
			own, other = other, own
		}
		o.Own, o.Other, o.Ends, linked = append(o.Own, own), append(o.Other, other), append(o.Ends, size), size
	}
	allText = true
	walk(req, func(p piece) {
		if p.role != "" {
			link()
			h = h.Next([]byte(p.role))
		}
		raw := p.value.Raw()
		switch {
		case p.form == opaque:
			link() // what precedes a differing image is still of use
			h, size = h.Next(p.digest[:]), size+p.weight
		case p.form == billed:
			raw = afterFirstLine(raw)
		case p.value.Kind() == jsonview.String:
			raw = raw[1 : len(raw)-1]
		}
		allText = allText && p.form != opaque && p.form != tokenIDs
		for len(raw) > 0 {
			n := min(len(raw), linkBytes)
			if h, size, raw = h.Next(raw[:n]), size+n, raw[n:]; size-linked >= linkBytes {
				link()
			}
		}
	})
	link()
	for i := range o.Ends {
		o.Ends[i] = int(int64(o.Ends[i]) * int64(k.Tokens) / int64(size))
	}
	if len(o.Own) > 0 {
		opening = o.Own[0].Hi
	}
	return opening, allText
}

// density learns a model's bytes per token from the usage that its engines report.
type density struct {
	mu            sync.Mutex // guards the two decaying sums
	bytes, tokens float64
}

// No tokenizer gets outside these bytes per token.
const minDensity, maxDensity = 1, 16

func (d *density) observe(bytes, tokens int) {
	const keep = 0.99
	// A count far beyond the text, as from an engine that ran tools of its own, would take many answers to wear off.
	const templateTokens = 1000
	if tokens > bytes/minDensity+templateTokens {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bytes, d.tokens = keep*d.bytes+float64(bytes), keep*d.tokens+float64(tokens)
}

func (d *density) bytesPerToken() float64 {
	// The prior stands for English, and outweighs a few tiny prompts that are mostly chat template.
	const priorBytes, priorTokens = 2000, 500
	d.mu.Lock()
	defer d.mu.Unlock()
	return min(max((d.bytes+priorBytes)/(d.tokens+priorTokens), minDensity), maxDensity)
}
