package simserver

import (
	"math"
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
