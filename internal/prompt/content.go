package prompt

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// chunkBytes of text make one content key: about two of an engine's blocks.
	chunkBytes = 128
	// idBytes is the text that one token id counts as.
	idBytes = 4
	// maxContentBytes is over two million tokens. Content past it has no keys.
	maxContentBytes = 16 << 20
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
