package openai

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// Error is a refusal in the shape that vLLM gives one, which OpenAI's SDKs understand.
type Error struct {
	Status  int
	Type    string
	Message string
	Param   string // the field at fault, if one is
}

// Errorf returns an error whose type follows from its status, such as NotFoundError for a 404.
func Errorf(status int, format string, args ...any) *Error {
	kind := strings.ReplaceAll(http.StatusText(status), " ", "")
	return &Error{Status: status, Type: strings.TrimSuffix(kind, "Error") + "Error", Message: fmt.Sprintf(format, args...)}
}

// About names the field at fault, and returns e.
func (e *Error) About(param string) *Error {
	e.Param = param
	return e
}

func (e *Error) Error() string { return e.Message }

// AppendJSON appends the error's body.
func (e *Error) AppendJSON(dst []byte) []byte {
	dst = AppendString(append(dst, `{"error":{"message":`...), e.Message)
	dst = AppendString(append(dst, `,"type":`...), e.Type)
	if dst = append(dst, `,"param":`...); e.Param == "" {
		dst = append(dst, "null"...)
	} else {
		dst = AppendString(dst, e.Param)
	}
	dst = strconv.AppendInt(append(dst, `,"code":`...), int64(e.Status), 10)
	return append(dst, "}}"...)
}

// AppendAnthropicJSON appends the error's body as Anthropic's SDKs expect it.
func (e *Error) AppendAnthropicJSON(dst []byte) []byte {
	kind := "api_error"
	switch status := e.Status; {
	case status == http.StatusUnauthorized:
		kind = "authentication_error"
	case status == http.StatusForbidden:
		kind = "permission_error"
	case status == http.StatusNotFound:
		kind = "not_found_error"
	case status == http.StatusRequestEntityTooLarge:
		kind = "request_too_large"
	case status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case status == http.StatusServiceUnavailable:
		kind = "overloaded_error"
	case status == http.StatusGatewayTimeout:
		kind = "timeout_error"
	case status < http.StatusInternalServerError:
		kind = "invalid_request_error"
	}
	dst = AppendString(append(dst, `{"type":"error","error":{"type":`...), kind)
	return append(AppendString(append(dst, `,"message":`...), e.Message), "}}"...)
}

// AppendFor appends the error's body in the shape that callers of the given kind expect.
func (e *Error) AppendFor(dst []byte, kind Kind) []byte {
	if kind.Anthropic() {
		return e.AppendAnthropicJSON(dst)
	}
	return e.AppendJSON(dst)
}

// AppendEvent appends the error as an event of a stream of the given kind.
func (e *Error) AppendEvent(dst []byte, kind Kind) []byte {
	if kind.Anthropic() {
		dst = append(dst, "event: error\n"...)
	}
	return append(e.AppendFor(append(dst, dataField+" "...), kind), "\n\n"...)
}

// Write sends the error as a whole response.
func (e *Error) Write(w http.ResponseWriter) {
	WriteJSON(w, e.Status, e.AppendJSON(nil))
}

// WriteJSON sends body as a whole response.
func WriteJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left needs no answer
}
