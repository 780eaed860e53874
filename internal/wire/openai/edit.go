package openai

import (
	"slices"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// maxPieces is where splicing gives way to copying, for a body that repeats an edited field over and over.
const maxPieces = 64

// Edit gives a top-level field a JSON value, or with a nil Value removes it.
type Edit struct {
	Name  string
	Value []byte
}

// Change adds an edit to all that With returns. It has no effect on a form.
func (r *Request) Change(e Edit) { r.edits = override(r.edits, e) }

func override(edits []Edit, e Edit) []Edit {
	return append(slices.DeleteFunc(edits, func(earlier Edit) bool { return earlier.Name == e.Name }), e)
}

// Salt returns the cache_salt that the engine will see.
func (r *Request) Salt() string {
	const name = "cache_salt"
	if i := slices.IndexFunc(r.edits, func(e Edit) bool { return e.Name == name }); i >= 0 {
		salt, _ := jsonview.Parse(r.edits[i].Value) // a removed one is no text
		return salt.Text()
	}
	return r.Root.Get(name).Text()
}

// With returns the body in pieces to be sent in order, with its model set, its edits and these made, and no other byte
// changed. Of two edits of one field the later counts. A new model goes first, and other new fields last.
func (r *Request) With(model string, more ...Edit) [][]byte {
	switch plain := len(r.edits)+len(more) == 0 || r.boundary != ""; {
	case plain && model == r.Model:
		return [][]byte{r.Body}
	case r.boundary != "":
		return [][]byte{r.Body[:r.start], r.formField(model), r.Body[r.end:]}
	}
	edits := slices.Clone(r.edits)
	for _, e := range more {
		edits = override(edits, e)
	}
	brace, _ := r.Root.Span()
	s := splice{body: r.Body, end: brace + 1}
	if !r.named {
		s.field(Edit{"model", AppendString(nil, model)})
	} else if model != r.Model {
		edits = append(edits, Edit{"model", AppendString(nil, model)})
	}
	return s.apply(r.Root, brace+1, edits)
}

// splice builds a body from stretches of the original and new bytes between them.
type splice struct {
	body       []byte
	pieces     [][]byte
	start, end int  // the stretch that is being extended
	fields     int  // written so far
	copied     bool // the last piece is our own buffer
}

// apply goes through the fields of root, the first of which comes after at.
func (s *splice) apply(root jsonview.Value, at int, edits []Edit) [][]byte {
	found, first := make([]bool, len(edits)), true
	for name, value := range root.Members() {
		nameStart, _ := name.Span()
		valueStart, valueEnd := value.Span()
		i := slices.IndexFunc(edits, func(e Edit) bool { return name.Is(e.Name) })
		if i < 0 || edits[i].Value != nil {
			switch { // what stands between two fields holds a comma, and what stands before the first does not
			case first && s.fields > 0:
				s.add([]byte(","))
			case !first && s.fields == 0:
				at = nameStart
			}
			if s.fields++; i < 0 {
				s.keep(at, valueEnd)
			} else {
				s.keep(at, valueStart)
				s.add(edits[i].Value)
				found[i] = true
			}
		}
		at, first = valueEnd, false
	}
	for i, e := range edits {
		if !found[i] && e.Value != nil {
			s.field(e)
		}
	}
	s.keep(at, len(s.body))
	s.add(nil)
	return s.pieces
}

func (s *splice) field(e Edit) {
	var text []byte
	if s.fields++; s.fields > 1 {
		text = append(text, ',')
	}
	s.add(append(append(AppendString(text, e.Name), ':'), e.Value...))
}

func (s *splice) keep(start, end int) {
	if start != s.end {
		s.add(nil)
		s.start = start
	}
	s.end = end
}

// add ends the stretch, and puts text after it.
func (s *splice) add(text []byte) {
	for _, piece := range [...][]byte{s.body[s.start:s.end], text} {
		switch last := len(s.pieces) - 1; {
		case len(piece) == 0:
		case s.copied:
			s.pieces[last] = append(s.pieces[last], piece...)
		case len(s.pieces) == maxPieces:
			s.pieces, s.copied = append(s.pieces, slices.Clone(piece)), true
		default:
			s.pieces = append(s.pieces, piece)
		}
	}
	s.start = s.end
}
