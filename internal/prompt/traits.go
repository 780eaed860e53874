package prompt

import (
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// traits is what a request's settings, apart from its content, mean for its keys.
type traits struct {
	salt    string
	adapter string // as SGLang lets a request name one
	class   class
	// chained says that the prompt starts with history that an engine has stored.
	chained bool
	// countable says that the usage in the answer will be the length of the content, once and whole.
	countable bool
}

func readTraits(req *openai.Request) traits {
	t := traits{salt: req.Salt()}
	hasTools, odd := false, false
	isResponses := req.Kind == openai.Responses
	for name, v := range req.Root.Members() {
		switch {
		case !isSet(v):
		case name.Is("lora_path"):
			t.adapter = v.Text()
		case name.Is("tools"):
			for range v.Items() {
				hasTools = true
				break
			}
			odd = odd || EngineRunsTools(req.Kind, v) // and adds up the prompts of all its rounds
		case name.Is("n"), name.Is("best_of"):
			odd = odd || string(v.Raw()) != "1"
		case name.Is("use_beam_search"):
			odd = odd || v.Bool()
		case name.Is("truncate_prompt_tokens"), name.Is("chat_template"), name.Is("kv_transfer_params"):
			odd = true
		case !isResponses:
		case name.Is("truncation"):
			odd = odd || !v.Is("disabled")
		case name.Is("previous_response_id"), name.Is("conversation"):
			t.chained = t.chained || v.Kind() != jsonview.String || !v.Is("")
		}
	}
	t.class, t.countable = classOf(req.Kind, hasTools), !odd && !t.chained
	return t
}

// EngineRunsTools reports whether a request's tools include one that the engine calls itself, and not the client.
func EngineRunsTools(kind openai.Kind, tools jsonview.Value) bool {
	if kind != openai.Responses {
		return false
	}
	for tool := range tools.Items() {
		if t := tool.Get("type"); !t.Is("function") && !t.Is("custom") && !t.Is("namespace") {
			return true
		}
	}
	return false
}
