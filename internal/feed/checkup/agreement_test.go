package checkup_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/inferrail/inferrail/internal/feed/checkup"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// tokenizing is a vLLM with the simulator's tokenizer, which first rewrites each request as another setup would.
func tokenizing(t *testing.T, withIDs bool, rewrite ...string) pages {
	encoder, err := prompt.Load(prompt.Sim, prompt.Options{})
	if err != nil {
		t.Fatal(err)
	}
	answer := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		kind := openai.Completion
		if strings.Contains(string(body), `"messages"`) {
			kind = openai.Chat
		}
		req, err := openai.Scan(kind, []byte(strings.NewReplacer(rewrite...).Replace(string(body))))
		var tokens []uint32
		if err == nil {
			tokens, err = encoder.Encode(nil, req)
		}
		if err != nil {
			t.Errorf("%s: %v", body, err)
		}
		fields := map[string]any{"tokens": tokens, "choices": []any{struct{}{}}, "usage": map[string]any{
			"prompt_tokens": len(tokens), "prompt_tokens_details": map[string]int{"cached_tokens": 16},
		}}
		if withIDs {
			fields["prompt_token_ids"] = tokens
		}
		_ = json.MarshalWrite(w, fields)
	}
	return vllm().with("/tokenize", answer, chatPath, answer)
}

func TestADisagreementOnTokensIsTracedToItsSetting(t *testing.T) {
	for name, c := range map[string]struct {
		pages     pages
		tokenizer string
		want      []string
	}{
		"agreement":  {tokenizing(t, true), prompt.Sim, []string{"agrees with the engine on 4 prompts", "!warning"}},
		"vocabulary": {tokenizing(t, true, "Order", "Ordre"), prompt.Sim, []string{"plain text (as many tokens, but other ids)", "set the model's tokenizer", "!chat_template"}},
		"template":   {tokenizing(t, true, "This is", "That is"), prompt.Sim, []string{"on a chat", "chat_template_kwargs", "!set the model's tokenizer"}},
		"system":     {tokenizing(t, true, "Be brief", "Be very brief"), prompt.Sim, []string{"on a conversation", "tokens here", "--chat-template"}},
		"parts":      {tokenizing(t, true, "Two.", " - Two."), prompt.Sim, []string{"in parts", "chat_template_content_format"}},
		"counts":     {tokenizing(t, false).with("/tokenize", 404), prompt.Sim, []string{"agrees on the length of one prompt", "!warning"}},
		"other counts": {
			tokenizing(t, false, "This", "Now this").with("/tokenize", 404), prompt.Sim,
			[]string{"disagrees with the engine", "set the model's tokenizer", "and give the model's chat_template"},
		},
		"no evidence":       {vllm().with("/tokenize", 404, chatPath, 404), prompt.Sim, []string{"no tokens to compare", "!agrees"}},
		"none":              {vllm(), prompt.Text, []string{"none, as configured", "!warning"}},
		"the engine's":      {vllm(), prompt.Engine, []string{"its /tokenize answers", "!warning"}},
		"the engine's, 404": {vllm().with("/tokenize", 404), prompt.Engine, []string{"cannot get tokens", "/tokenize answered 404"}},
		"missing":           {vllm(), "./nowhere", []string{"does not load"}},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := examine(t, load(t, "replicas: [{url: %q}]\nmodels: [{name: m, tokenizer: %q}]", start(t, c.pages).URL, c.tokenizer))
			if err != nil {
				t.Error(err)
			}
			want(t, out, c.want...)
		})
	}
}

func TestNoTokenizerIsEverDownloaded(t *testing.T) {
	hub := newEngine(t, nil)
	hub.Config.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("asked the hub for %s", r.URL) })
	hub.Start()
	t.Setenv("HF_ENDPOINT", hub.URL)
	t.Setenv("HF_HUB_OFFLINE", "")
	t.Setenv("HF_HUB_CACHE", t.TempDir())

	engine := start(t, vllm().edit("/v1/models", "/weights/m", "hf://org/m"))
	out, _ := examine(t, load(t, "replicas: [{url: %q}]", engine.URL))
	want(t, out, "not on this machine")
	warnings := checkup.New(load(t, "replicas: [{url: %q}]\ntokenizer: {default: 'hf://org/m'}", engine.URL)).Tokenizers()
	want(t, strings.Join(warnings, "\n"), "could not be checked", "serve downloads it")
}
