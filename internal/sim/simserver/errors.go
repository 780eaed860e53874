package simserver

import (
	"fmt"
	"net/http"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

func badRequest(param, format string, args ...any) *openai.Error {
	return openai.Errorf(http.StatusBadRequest, format, args...).About(param)
}

func notSimulated(param string) *openai.Error {
	return badRequest(param, "The simulator cannot answer as vLLM would with this value of `%s`. Leave it out.", param)
}

func wrongType(param, want string) *openai.Error {
	return plainError(http.StatusBadRequest, "`"+param+"` must be "+want+".").About("body." + param)
}

// schemaError is the type of the errors that wrongType and scan make.
const schemaError = "Bad Request"

// plainError has its status's own phrase for a type, as vLLM's errors of schema and overload do.
func plainError(status int, message string) *openai.Error {
	return &openai.Error{Status: status, Type: http.StatusText(status), Message: message}
}

func engineFailure() *openai.Error {
	return openai.Errorf(http.StatusInternalServerError, "The engine failed, because a simulated fault is on.")
}

func queueFull() *openai.Error {
	return plainError(http.StatusServiceUnavailable, "The engine's queue is full. Try again later, or on another engine.")
}

func invalidRequest(status int, param, message string) *openai.Error {
	return &openai.Error{Status: status, Type: "invalid_request_error", Param: param, Message: message}
}

func transferFailed(format string, args ...any) *openai.Error {
	return openai.Errorf(http.StatusInternalServerError, "The KV transfer failed: %s.", fmt.Sprintf(format, args...))
}
