package openai

import (
	"bytes"
	"mime"
	"net/http"
	"strings"
)

// maxFormParts bounds a multipart form, as engines do.
const maxFormParts = 2000

// ScanForm is Scan for a multipart form, whose Root stays empty. It finds where the model's name stands, which
// mime/multipart does not tell.
func ScanForm(kind Kind, contentType string, body []byte) (*Request, error) {
	mediaType, params, err := mime.ParseMediaType(contentType)
	if err != nil || mediaType != "multipart/form-data" || params["boundary"] == "" {
		return nil, Errorf(http.StatusBadRequest, "Send this request as multipart/form-data, with a boundary.")
	}
	broken := Errorf(http.StatusBadRequest, "The request body is not a whole multipart form with the boundary that Content-Type names.")
	req := &Request{Kind: kind, Body: body, boundary: "--" + params["boundary"]}
	delimiter := []byte("\r\n" + req.boundary)
	if !bytes.HasPrefix(body, delimiter[2:]) {
		if req.start = bytes.Index(body, delimiter) + 2; req.start < 2 {
			return nil, broken
		}
	}
	req.end = req.start
	for at, parts := req.start+len(req.boundary), 0; !bytes.HasPrefix(body[at:], []byte("--")); parts++ {
		head, _, _ := bytes.Cut(body[at:], []byte("\r\n\r\n"))
		start := min(at+len(head)+4, len(body))
		size := bytes.Index(body[start:], delimiter)
		if size < 0 || !bytes.HasPrefix(body[at:], []byte("\r\n")) {
			return nil, broken
		} else if parts == maxFormParts {
			return nil, Errorf(http.StatusBadRequest, "The form has more than %d parts.", maxFormParts)
		}
		switch value := body[start : start+size]; fieldName(head) {
		case "stream":
			req.Stream = isTrue(value)
		case "model":
			if req.named {
				return nil, namedTwice()
			}
			req.Model, req.named, req.start, req.end = string(value), true, start, start+size
		}
		at = start + size + len(delimiter)
	}
	return req, nil
}

func fieldName(head []byte) string {
	for line := range bytes.SplitSeq(head, []byte("\r\n")) {
		if name, value, _ := bytes.Cut(line, []byte(":")); strings.EqualFold(string(name), "Content-Disposition") {
			_, params, _ := mime.ParseMediaType(string(value)) // a part that has no name is the engine's to refuse
			return params["name"]
		}
	}
	return ""
}

// formField is what goes where the model's name stands, or before the first part if there is none.
func (r *Request) formField(name string) []byte {
	if r.named {
		return []byte(name)
	}
	return []byte(r.boundary + "\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\n" + name + "\r\n")
}
