package jsonview

import (
	"iter"
	"strconv"
	"unsafe"
)

// Kind is the type of a JSON value.
type Kind uint8

// Missing is the kind of the zero Value, which lookups return when they find nothing.
const (
	Missing Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

// Value is one value in a document. Every method is safe on any kind, Missing included, and returns a zero result
// for a kind that it does not apply to.
type Value struct {
	doc *document
	at  uint32
}

func (v Value) node() node {
	if v.doc == nil {
		return node{}
	}
	return v.doc.nodes[v.at]
}

// Kind returns the value's type.
func (v Value) Kind() Kind { return v.node().kind }

// Span returns where the value starts and ends in the document.
func (v Value) Span() (start, end int) {
	n := v.node()
	return int(n.start), int(n.end)
}

// Raw returns the value as it was written. The bytes are the document's own.
func (v Value) Raw() []byte {
	if v.doc == nil {
		return nil
	}
	start, end := v.Span()
	return v.doc.src[start:end:end]
}

// Bool reports whether the value is true.
func (v Value) Bool() bool { return v.Kind() == Bool && v.Raw()[0] == 't' }

// Int returns a number that was written as an integer and fits in 64 bits.
func (v Value) Int() (int64, bool) {
	if v.Kind() != Number {
		return 0, false
	}
	n, err := strconv.ParseInt(string(v.Raw()), 10, 64)
	if err != nil {
		return 0, false
	}
	return n, true
}

// Text returns a string's text.
func (v Value) Text() string {
	text := v.AppendText(nil)
	return unsafe.String(unsafe.SliceData(text), len(text)) // nothing else holds these bytes
}

// AppendText appends a string's text. An escaped surrogate without its partner becomes U+FFFD.
func (v Value) AppendText(dst []byte) []byte {
	n := v.node()
	if n.kind != String {
		return dst
	}
	inner := v.doc.src[n.start+1 : n.end-1]
	if !n.escaped {
		return append(dst, inner...)
	}
	return appendUnescaped(dst, inner)
}

// Is reports whether the value is a string with this text.
func (v Value) Is(text string) bool {
	if v.doc == nil {
		return false
	}
	n := &v.doc.nodes[v.at]
	return (n.innerLen() == len(text) || n.escaped) && v.is(text)
}

func (v Value) is(text string) bool {
	n := &v.doc.nodes[v.at]
	if n.escaped {
		return v.Text() == text
	}
	return n.kind == String && string(v.doc.src[n.start+1:n.end-1]) == text
}

// Get returns an object's member. Of several with one name the last counts, as in Python.
func (v Value) Get(name string) (found Value) {
	if v.doc == nil || v.doc.nodes[v.at].lengths&lengthBit(len(name)) == 0 {
		return found
	}
	nodes := v.doc.nodes
	for at := v.at + 1; at < nodes[v.at].next; at = nodes[at+1].next {
		if key := &nodes[at]; (key.innerLen() == len(name) || key.escaped) && (Value{v.doc, at}).is(name) {
			found = Value{v.doc, at + 1}
		}
	}
	return found
}

// Members yields an object's names and values in the order written, repeats included.
func (v Value) Members() iter.Seq2[Value, Value] {
	return func(yield func(key, member Value) bool) {
		n := v.node()
		if n.kind != Object {
			return
		}
		for at := v.at + 1; at < n.next; at = v.doc.nodes[at+1].next {
			if !yield(Value{v.doc, at}, Value{v.doc, at + 1}) {
				return
			}
		}
	}
}

// Items yields an array's elements.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		n := v.node()
		if n.kind != Array {
			return
		}
		for at := v.at + 1; at < n.next; at = v.doc.nodes[at].next {
			if !yield(Value{v.doc, at}) {
				return
			}
		}
	}
}

// Len counts an array's elements or an object's members.
func (v Value) Len() int {
	count := 0
	for range v.Items() {
		count++
	}
	for range v.Members() {
		count++
	}
	return count
}
