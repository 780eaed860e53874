package simserver

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	completionMaxTokens = 16 // what a completion gets when it does not say
	maxSaltChars        = 128
)

// params are the fields of a request, other than its prompt, that change what the simulator does.
type params struct {
	maxTokens       int // 0 if a chat does not say
	minTokens       int
	ignoreEOS       bool
	seed            uint64
	salt            string
	stream          bool
	includeUsage    bool
	continuousUsage bool
}

// readParams validates a request as vLLM does, and refuses one whose answer the simulator could not give in full.
func readParams(req *openai.Request, maxModelLen int) (params, *openai.Error) {
	f := &fields{body: req.Root}
	f.text("request_id")
	p := params{
		ignoreEOS: f.flag("ignore_eos"),
		seed:      f.seed(),
		salt:      f.salt(),
		stream:    f.flag("stream"),
	}
	p.includeUsage, p.continuousUsage = f.streamOptions(p.stream)
	p.minTokens, p.maxTokens = f.lengths(req.Kind, maxModelLen)
	f.checkPrompt(req.Kind)
	f.checkSampling()
	f.checkSimulated(req.Kind)
	return p, f.err
}

func (f *fields) seed() uint64 { return math.Float64bits(f.number("seed", 0)) }

func (f *fields) salt() string {
	salt := f.text("cache_salt")
	if f.isSet("cache_salt") && (salt == "" || utf8.RuneCountInString(salt) > maxSaltChars || strings.ContainsAny(salt, "@/\\\x00")) {
		f.fail(badRequest("cache_salt", "`cache_salt` must have 1 to %d characters, and no @, slash, backslash or NUL.", maxSaltChars))
	}
	return salt
}

func (f *fields) streamOptions(stream bool) (includeUsage, continuousUsage bool) {
	options := &fields{body: f.body.Get("stream_options")}
	switch {
	case f.isSet("stream_options") && options.body.Kind() != jsonview.Object:
		f.fail(wrongType("stream_options", "an object"))
	case options.body.Len() > 0 && !stream:
		f.fail(badRequest("stream_options", "`stream_options` needs `stream` to be true."))
	}
	includeUsage, continuousUsage = options.flag("include_usage"), options.flag("continuous_usage_stats")
	f.fail(options.err)
	return includeUsage, includeUsage && continuousUsage
}

func (f *fields) lengths(kind openai.Kind, maxModelLen int) (minTokens, maxTokens int) {
	name, unset := "max_tokens", 0
	if kind == openai.Completion {
		unset = completionMaxTokens
	} else if f.isSet("max_completion_tokens") {
		name = "max_completion_tokens"
	}
	minTokens, maxTokens = f.integer("min_tokens", 0), f.limit(name, unset, maxModelLen)
	if minTokens < 0 {
		f.fail(badRequest("min_tokens", "`min_tokens` must not be negative."))
	}
	return minTokens, maxTokens
}

// limit reads a limit on the output's tokens.
func (f *fields) limit(name string, unset, maxModelLen int) int {
	limit := f.integer(name, unset)
	if f.isSet(name) && (limit < 1 || limit > maxModelLen) {
		f.fail(badRequest(name, "`%s` must be from 1 to the model's context length, %d.", name, maxModelLen))
	}
	return limit
}

// checkPrompt covers what vLLM's schema does. The encoder finds the rest.
func (f *fields) checkPrompt(kind openai.Kind) {
	switch {
	case kind == openai.Chat && f.body.Get("messages").Kind() != jsonview.Array:
		f.fail(wrongType("messages", "a list of messages"))
	case kind == openai.Completion && (!f.isSet("prompt") || string(f.body.Get("prompt").Raw()) == `""`):
		f.fail(badRequest("prompt", "`prompt` is required, and must not be empty."))
	}
}

// checkSampling refuses the values that vLLM does. Valid ones have no effect on simulated text.
func (f *fields) checkSampling() {
	const aboveZero = math.SmallestNonzeroFloat64
	for _, field := range [...]struct {
		name      string
		low, high float64
		rule      string
	}{
		{"temperature", 0, 2, "from 0 to 2"},
		{"top_p", aboveZero, 1, "above 0 and at most 1"},
		{"top_k", -1, math.MaxFloat64, "-1 or more"},
		{"min_p", 0, 1, "from 0 to 1"},
		{"presence_penalty", -2, 2, "from -2 to 2"},
		{"frequency_penalty", -2, 2, "from -2 to 2"},
		{"repetition_penalty", aboveZero, math.MaxFloat64, "above 0"},
		{"n", 1, math.MaxFloat64, "1 or more"},
	} {
		if value := f.number(field.name, 1); value < field.low || value > field.high {
			f.fail(badRequest(field.name, "`%s` must be %s.", field.name, field.rule))
		}
	}
}

func (f *fields) checkSimulated(kind openai.Kind) {
	refuse := func(name string, asked bool) {
		if asked {
			f.fail(notSimulated(name))
		}
	}
	refuse("n", f.integer("n", 1) > 1)
	refuse("prompt_logprobs", f.isSet("prompt_logprobs"))
	for _, name := range [...]string{"echo", "use_beam_search", "return_token_ids"} {
		refuse(name, f.flag(name))
	}
	if kind == openai.Chat {
		refuse("logprobs", f.flag("logprobs"))
		refuse("top_logprobs", f.integer("top_logprobs", 0) != 0)
		refuse("return_prompt_text", f.flag("return_prompt_text"))
	} else {
		refuse("logprobs", f.isSet("logprobs"))
		refuse("suffix", f.isSet("suffix"))
	}
}

// fields reads an object's members as leniently as pydantic does, and keeps the first fault.
type fields struct {
	body jsonview.Value
	err  *openai.Error
}

func (f *fields) fail(err *openai.Error) {
	if f.err == nil {
		f.err = err
	}
}

func (f *fields) isSet(name string) bool {
	kind := f.body.Get(name).Kind()
	return kind != jsonview.Missing && kind != jsonview.Null
}

func (f *fields) require(name string) {
	if !f.isSet(name) {
		f.fail(wrongType(name, "given"))
	}
}

// oneOf reads a string of which only some values are simulated. The first is its default.
func (f *fields) oneOf(name string, values ...string) string {
	value := cmp.Or(f.text(name), values[0])
	if !slices.Contains(values, value) {
		f.fail(notSimulated(name))
	}
	return value
}

// scalar returns a member as it was written, less a string's quotes.
func (f *fields) scalar(name string) (text string, ok bool) {
	switch v := f.body.Get(name); v.Kind() {
	case jsonview.Missing, jsonview.Null:
		return "", false
	case jsonview.String:
		return v.Text(), true
	default:
		return string(v.Raw()), true
	}
}

func (f *fields) text(name string) string {
	v := f.body.Get(name)
	if v.Kind() != jsonview.String && f.isSet(name) {
		f.fail(wrongType(name, "a string"))
	}
	return v.Text()
}

func (f *fields) flag(name string) bool {
	text, ok := f.scalar(name)
	if !ok {
		return false
	}
	value, ok := parseFlag(text)
	if !ok {
		f.fail(wrongType(name, "true or false"))
	}
	return value
}

func parseFlag(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "1", "1.0", "yes", "on", "t", "y":
		return true, true
	case "false", "0", "0.0", "no", "off", "f", "n":
		return false, true
	}
	return false, false
}

func (f *fields) number(name string, unset float64) float64 {
	text, ok := f.scalar(name)
	if !ok {
		return unset
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		f.fail(wrongType(name, "a number"))
		return unset
	}
	return value
}

// integer saturates at 32 bits, which is beyond every limit.
func (f *fields) integer(name string, unset int) int {
	value := f.number(name, float64(unset))
	if value != math.Trunc(value) {
		f.fail(wrongType(name, "an integer"))
	}
	return int(min(max(value, math.MinInt32), math.MaxInt32))
}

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
