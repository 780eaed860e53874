package checkup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// A sample is a prompt to compare tokens on.
type sample struct {
	kind openai.Kind
	// field is the JSON member that holds the prompt.
	field string
	// name says what it is, and fix what to do if it is the simplest sample on which the tokens differ.
	name, fix string
}

func jsonString(text string) string { return string(openai.AppendString(nil, text)) }

// body returns a request for the sample. more is further members, each after a comma.
func (s sample) body(model, more string) []byte {
	return []byte(`{"model":` + jsonString(model) + "," + s.field + more + "}")
}

const (
	fixTokenizer = "set the model's tokenizer to the one that the engine loads"
	fixTemplate  = "give the model's chat_template and chat_template_kwargs the values of the engine's --chat-template and " +
		"--default-chat-template-kwargs"
	// mixedText has what vocabularies split differently: digits, code, indents, accents and other scripts.
	mixedText = "Order 1234567 costs $89.05, doesn't it?\n\n    if (x != y) { return a_b[0]; }\nNaïve café, 你好世界, привет 🙂"
)

func textSample(text string) sample {
	return sample{openai.Completion, `"prompt":` + jsonString(text), "plain text", fixTokenizer}
}

func chatSample(text string) sample {
	return sample{openai.Chat, `"messages":[{"role":"user","content":` + jsonString(text) + `}]`, "a chat", fixTemplate}
}

func conversationSample() sample {
	return sample{openai.Chat, `"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Hello."},` +
		`{"role":"assistant","content":"Hi."},{"role":"user","content":"Go on."}]`, "a conversation", fixTemplate}
}

func partsSample() sample {
	return sample{openai.Chat, `"messages":[{"role":"user","content":[{"type":"text","text":"One."},{"type":"text","text":"Two."}]}]`,
		"a message in parts", "set the model's chat_template_content_format to the engine's own, string or openai"}
}

// tokenize asks the engine for a sample's tokens, which makes it generate nothing.
func (e *exam) tokenize(ctx context.Context, s sample) ([]uint32, error) {
	page, _, err := timed(ctx, e.config.Health.Timeout, func(ctx context.Context) ([]byte, error) {
		return e.engine.Post(ctx, openai.Tokenize.Path(), s.body(e.subject.ID, ""))
	})
	if err != nil {
		return nil, err
	}
	var answer struct {
		Tokens []uint32 `json:"tokens"`
	}
	if json.Unmarshal(page, &answer) != nil || len(answer.Tokens) == 0 {
		return nil, errors.New("/tokenize answered with no tokens")
	}
	return answer.Tokens, nil
}

// evidence is an engine's account of a sample: its tokens, or failing that only their count.
type evidence struct {
	sample
	tokens []uint32
	count  int
}

// gather returns what the engine will tell, simplest sample first, and why /tokenize told nothing if it did not.
func (e *exam) gather(ctx context.Context, tried trial) (all []evidence, err error) {
	text := textSample(mixedText)
	tokens, err := e.tokenize(ctx, text)
	if err == nil {
		all = append(all, evidence{text, tokens, len(tokens)})
	}
	if count := cmp.Or(len(tried.tokens), tried.promptTokens); count > 0 {
		all = append(all, evidence{tried.sample, tried.tokens, count})
	}
	if err != nil {
		return all, err
	}
	// A template may refuse either of these, and older SGLang tokenizes no chat.
	if e.sampleTokens, _ = e.tokenize(ctx, conversationSample()); e.sampleTokens != nil {
		all = append(all, evidence{conversationSample(), e.sampleTokens, len(e.sampleTokens)})
	}
	if tokens, _ := e.tokenize(ctx, partsSample()); tokens != nil {
		all = append(all, evidence{partsSample(), tokens, len(tokens)})
	}
	return all, nil
}

// checkTokenizer compares the engine's tokens with those of the tokenizer that the gateway would choose for it.
func (e *exam) checkTokenizer(ctx context.Context, tried trial) {
	all, tokenizeErr := e.gather(ctx, tried)
	model := e.config.ModelNamed(e.subject.ID)
	spec := cmp.Or(model.Tokenizer, e.config.Tokenizer.Default)
	switch {
	case spec == prompt.Text:
		e.notef(rowTokenizer, "none, as configured: requests are routed on their content")
		return
	case spec == prompt.Engine && tokenizeErr != nil:
		e.warnf("%s cannot get tokens from it, so set tokenizer to the model's directory: %s", spec, fact(tokenizeErr))
		return
	case spec == prompt.Engine:
		e.notef(rowTokenizer, "the engine's own, and its /tokenize answers")
		return
	case spec == "" && !onThisMachine(e.subject.Root):
		e.notef(rowTokenizer, "not on this machine, so requests are routed on their content; for exact token counts, "+
			"pass --tokenizer with its directory, hf://org/name or builtin:engine")
		return
	}
	spec = cmp.Or(spec, e.subject.Root)
	encoder, err := e.encoder(spec, model, e.kind)
	if err != nil {
		e.warnf("the tokenizer %s does not load, so requests will be routed on their content: %.400s", e.quote(spec), err)
		return
	}
	e.notef(rowTokenizer, "%s %s", e.quote(spec), e.compareTokens(encoder, all, tokenizeErr == nil))
}

// compareTokens warns of the first sample that differs, and returns the verdict. A vocabulary that has been compared
// on plain text cannot be the cause of a later difference.
func (e *exam) compareTokens(encoder *prompt.Encoder, all []evidence, vocabularyCompared bool) string {
	countsOnly := true
	for _, theirs := range all {
		fix := theirs.fix
		if !vocabularyCompared && theirs.kind == openai.Chat {
			fix = fixTokenizer + ", and " + fix
		}
		var ours []uint32
		req, err := openai.Scan(theirs.kind, theirs.body(e.subject.ID, ""))
		if err == nil {
			ours, err = encoder.Encode(nil, req)
		}
		if err != nil {
			e.warnf("the tokenizer fails on %s (%.200s), so the like is routed on content: %s", theirs.name, err, fix)
			return "cannot follow the engine"
		}
		if difference := differ(ours, theirs); difference != "" {
			e.warnf("the tokenizer disagrees with it on %s (%s), so predicted hits would be wrong: %s", theirs.name, difference, fix)
			return "disagrees with the engine"
		}
		countsOnly = countsOnly && len(theirs.tokens) == 0
	}
	switch {
	case len(all) == 0:
		return "loads, but the engine gave no tokens to compare"
	case countsOnly:
		return "agrees on the length of one prompt; the engine gave no token ids"
	}
	return "agrees with the engine on " + Counted(len(all), "prompt")
}

func differ(ours []uint32, theirs evidence) string {
	switch {
	case len(ours) != theirs.count:
		return fmt.Sprintf("%s here, %d there", Counted(len(ours), "token"), theirs.count)
	case len(theirs.tokens) > 0 && !slices.Equal(ours, theirs.tokens):
		return "as many tokens, but other ids"
	}
	return ""
}
