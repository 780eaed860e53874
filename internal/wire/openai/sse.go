package openai

import "bytes"

// FirstEvent finds where a stream stops being comments and padding and starts to carry data. Engines send their
// response head, and perhaps keep-alive comments, before any work is done, so only data shows progress.
// The zero value is at the start of a stream.
type FirstEvent struct {
	matched int // bytes of the current line that agree with dataField, or -1 in a line that does not
}

const dataField = "data:"

// Scan takes the stream's next bytes, cut anywhere, and reports whether a data line has begun so far.
func (f *FirstEvent) Scan(chunk []byte) bool {
	for _, c := range chunk {
		switch {
		case f.matched == len(dataField):
			return true
		case c == '\n' || c == '\r':
			f.matched = 0
		case f.matched >= 0 && c == dataField[f.matched]:
			f.matched++
		default:
			f.matched = -1
		}
	}
	return f.matched == len(dataField)
}

// OpensWithError reports whether the first event among a stream's opening bytes is an error. Engines send the
// failures that they find after their 200 head this way.
func OpensWithError(opening []byte) bool {
	_, data, _ := bytes.Cut(opening, []byte(dataField))
	return bytes.HasPrefix(bytes.TrimLeft(data, " "), []byte(`{"error"`))
}
