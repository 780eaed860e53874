package promtext

import "bytes"

// Label returns the value of a label, or nothing if the sample lacks it, which Prometheus takes to be the same as an
// empty value. It allocates only for a value with an escape in it.
func (s Sample) Label(name string) []byte {
	for rest := s.labels; ; {
		item, after, ok := nextLabel(rest)
		if !ok {
			return nil
		}
		if !item.bare && string(unescape(item.name)) == name {
			return unescape(item.value)
		}
		rest = after
	}
}

// label is one item between the braces, still escaped. A bare one has no value: it is the metric's name.
type label struct {
	name, value []byte
	bare        bool
}

// nextLabel reads one item and the comma after it. When there is none, rest starts at the closing brace, or is
// something else if the labels are malformed.
func nextLabel(b []byte) (item label, rest []byte, ok bool) {
	b = skipBlanks(b)
	if len(b) == 0 || b[0] == '}' {
		return label{}, b, false
	}
	if item.name, b, ok = cutName(b); !ok {
		return label{}, nil, false
	}
	b = skipBlanks(b)
	item.bare = len(b) == 0 || b[0] != '='
	if !item.bare {
		if item.value, b, ok = cutQuoted(skipBlanks(b[1:])); !ok {
			return label{}, nil, false
		}
		b = skipBlanks(b)
	}
	switch {
	case len(b) > 0 && b[0] == ',':
		return item, b[1:], true
	case len(b) > 0 && b[0] == '}':
		return item, b, true
	}
	return label{}, nil, false
}

func cutName(b []byte) (name, rest []byte, ok bool) {
	n := 0
	for n < len(b) && isNameByte(b[n]) {
		n++
	}
	if n == 0 {
		return cutQuoted(b)
	}
	return b[:n], b[n:], true
}

func cutQuoted(b []byte) (text, rest []byte, ok bool) {
	if len(b) == 0 || b[0] != '"' {
		return nil, nil, false
	}
	for i := 1; i < len(b); i++ {
		switch b[i] {
		case '\\':
			i++
		case '"':
			return b[1:i], b[i+1:], true
		}
	}
	return nil, nil, false
}

func unescape(b []byte) []byte {
	if bytes.IndexByte(b, '\\') < 0 {
		return b
	}
	out := make([]byte, 0, len(b))
	for i := 0; i < len(b); i++ {
		c := b[i]
		if c == '\\' { // cutQuoted leaves no backslash at the end.
			i++
			if c = b[i]; c == 'n' {
				c = '\n'
			}
		}
		out = append(out, c)
	}
	return out
}
