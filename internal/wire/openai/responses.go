package openai

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxResponseIDBytes bounds the id of a stored response.
const maxResponseIDBytes = 256

// ValidResponseID reports whether id can stand in a path as it is, and name nothing else there.
func ValidResponseID(id string) bool {
	return len(id) <= maxResponseIDBytes && strings.Trim(id, ".") != "" && !strings.ContainsFunc(id, func(c rune) bool {
		return (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && !strings.ContainsRune("_-.:=~", c)
	})
}

// ResponseID finds the id in the opening bytes of an answer of the Responses API. In a stream it is in the first event.
func ResponseID(opening []byte, events bool) (id string, found bool) {
	pointer := jsontext.Pointer("/id")
	if events {
		opening, _ = firstData(opening)
		pointer = "/response/id"
	}
	d := jsontext.NewDecoder(bytes.NewBuffer(opening), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		token, err := d.ReadToken()
		if err != nil {
			return "", false
		}
		_, read := d.StackIndex(d.StackDepth())
		if isName := read%2 == 1; isName && token.Kind() == '"' && token.String() == "id" && d.StackPointer() == pointer {
			if token, err = d.ReadToken(); err != nil || token.Kind() != '"' {
				return "", false
			}
			return token.String(), true
		}
	}
}

// Preamble follows the start of a Responses stream, which announces the response in two events before any work is done.
type Preamble struct{ events int }

// HasPreamble reports whether a stream opens with such an announcement.
func HasPreamble(opening []byte) bool { return bytes.Contains(opening, []byte("response.created")) }

// Over takes the stream's next bytes, and reports whether they hold generated output.
func (p *Preamble) Over(chunk []byte) bool {
	p.events += bytes.Count(chunk, []byte(dataField+" {"))
	return p.events > 2 || bytes.Contains(chunk, []byte(`"response.output_`)) || bytes.Contains(chunk, []byte(`.delta"`))
}
