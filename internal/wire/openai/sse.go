package openai

import (
	"bytes"
	"net/http"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

const dataField = "data:"

// Events follows a stream of server-sent events, cut anywhere, and keeps none of it. Engines send their response head,
// and perhaps keep-alive comments, before any work is done, so only data shows progress.
// The zero value is at the start of a stream.
type Events struct {
	matched int    // bytes of the current line that agree with dataField, or -1 in a line that does not
	tail    uint32 // the last four bytes
}

// Scan takes the stream's next bytes, and reports whether any of them is in a data line, from its colon on.
func (e *Events) Scan(chunk []byte) (data bool) {
	for _, c := range chunk[max(len(chunk)-4, 0):] {
		e.tail = e.tail<<8 | uint32(c)
	}
	for i := 0; i < len(chunk); i++ {
		switch c := chunk[i]; {
		case c == '\n' || c == '\r':
			e.matched = 0
		case e.matched == len(dataField):
		case e.matched >= 0 && c == dataField[e.matched]:
			e.matched++
		default:
			e.matched = -1
		}
		if e.matched == len(dataField) {
			// From here on only the last line matters.
			last := bytes.LastIndexAny(chunk[i:], "\r\n")
			if last < 0 {
				return true
			}
			data, i = true, i+last-1
		}
	}
	return data
}

// Between reports whether the bytes so far end with a blank line, so that no event is under way.
func (e *Events) Between() bool {
	tail := e.tail
	if tail&0xffff == '\r'<<8|'\n' {
		tail >>= 8
	}
	isEnd := func(c uint32) bool { return c == '\n' || c == '\r' }
	return isEnd(tail&0xff) && isEnd(tail>>8&0xff)
}

// Comments returns the length of the whole lines at the start of text that are comments or blank.
func Comments(text []byte) (n int) {
	for {
		end := bytes.IndexAny(text[n:], "\r\n")
		if end < 0 || (end > 0 && text[n] != ':') {
			return n
		}
		n += end + 1
	}
}

// firstData returns the value of the first data line, as far as opening has it.
func firstData(opening []byte) (value []byte, whole bool) {
	for !bytes.HasPrefix(opening, []byte(dataField)) {
		end := bytes.IndexAny(opening, "\r\n")
		if end < 0 {
			return nil, false
		}
		opening = opening[end+1:]
	}
	value = opening[len(dataField):]
	if end := bytes.IndexAny(value, "\r\n"); end >= 0 {
		return value[:end], true
	}
	return value, false
}

// OpensWithError reports whether the first event among a stream's opening bytes is an error, in OpenAI's shape or in
// Anthropic's. Engines send the failures that they find after their 200 head this way. It is not known until a few
// bytes of that event have come.
func OpensWithError(opening []byte) (isError, known bool) {
	value, whole := firstData(opening)
	known = true
	for _, start := range [...]string{`{"error":{`, `{"error":"`, `{"type":"error"`} {
		matched := 0
		for _, c := range value {
			if c == start[matched] {
				if matched++; matched == len(start) {
					return true, true
				}
			} else if c != ' ' {
				matched = -1
				break
			}
		}
		known = known && (matched < 0 || whole)
	}
	return false, known
}

// ErrorStatus returns the HTTP status that a stream's opening error stands for. One that names none is the request's.
func ErrorStatus(opening []byte) int {
	value, _ := firstData(opening)
	root, err := jsonview.Parse(value)
	if err != nil {
		return http.StatusBadRequest
	}
	fields := root.Get("error")
	if code, ok := fields.Get("code").Int(); ok && code >= http.StatusBadRequest && code < 600 {
		return int(code)
	}
	switch fields.Get("type").Text() {
	case "overloaded_error":
		return http.StatusServiceUnavailable
	case "rate_limit_error":
		return http.StatusTooManyRequests
	case "internal_error", "api_error", "server_error", "InternalServerError":
		return http.StatusInternalServerError
	}
	return http.StatusBadRequest
}
