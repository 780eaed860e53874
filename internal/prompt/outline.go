package prompt

import (
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// linkBytes of JSON make one link of an outline, unless the message ends sooner.
	linkBytes = 2 << 10
	// maxLinks is over two million tokens. Content past it has no links.
	maxLinks = 1 << 16
)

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
