package prompt_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/prompt/chat"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func TestOneConversationHasTheSameTokensInEveryAPI(t *testing.T) {
	const (
		turns    = `{"role":"user","content":"Hi"},{"role":"assistant","content":" so\n"},{"role":"user","content":"More"}`
		schema   = `{"type":"object"}`
		messages = `{"system":[{"type":"text","text":"x-anthropic-billing-header: 1"},{"type":"text","text":"Be brief."}],` +
			`"messages":[` + turns + `],"tools":[{"name":"f","description":"d","input_schema":` + schema + `}]}`
	)
	for _, spec := range []string{prompt.Sim, "testdata/models/qwen3"} {
		e := loadEncoder(t, spec, prompt.Options{})
		want := encodeBody(t, e, openai.Chat, `{"messages":[{"role":"system","content":"Be brief."},`+turns+`],`+
			`"tools":[{"type":"function","function":{"name":"f","description":"d","parameters":`+schema+`}}]}`)
		for kind, body := range map[openai.Kind]string{
			openai.Messages:    messages,
			openai.CountTokens: messages,
			openai.Responses: `{"instructions":"Be brief.","input":[` + turns + `],` +
				`"tools":[{"type":"function","name":"f","description":"d","parameters":` + schema + `}]}`,
		} {
			if got := encodeBody(t, e, kind, body); !slices.Equal(got, want) {
				t.Errorf("%s, %s:\n got %v\nwant %v", spec, kind.Path(), got, want)
			}
		}
	}
}

func TestPromptsThatAreNotAllInTheBodyAreDeclined(t *testing.T) {
	e := loadEncoder(t, prompt.Sim, prompt.Options{})
	for body, kind := range map[string]openai.Kind{
		`{"input":"a","previous_response_id":"resp_1"}`:                                       openai.Responses,
		`{"input":[{"role":"user","content":[{"type":"input_image","image_url":"data:,"}]}]}`: openai.Responses,
		`{"messages":[{"role":"user","content":[{"type":"image","source":{"data":""}}]}]}`:    openai.Messages,
		`{"input":"a"}`:  openai.Embeddings,
		`{"prompt":"a"}`: openai.Tokenize,
	} {
		if _, err := e.Encode(nil, scanBody(t, kind, body)); !errors.Is(err, prompt.ErrUnsupported) {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestModelsThatEnginesRenderInCodeAreDeclined(t *testing.T) {
	const harmony = `{"model_type":"gpt_oss"}`
	bodies := map[openai.Kind]string{
		openai.Chat:       `{"messages":[{"role":"user","content":"a"}]}`,
		openai.Responses:  `{"input":"a"}`,
		openai.Completion: `{"prompt":"a"}`,
	}
	for _, c := range []struct {
		file, content string
		options       prompt.Options
		declined      []openai.Kind
	}{
		{"config.json", harmony, prompt.Options{}, []openai.Kind{openai.Chat, openai.Responses}},
		{"config.json", harmony, prompt.Options{Dialect: chat.SGLang}, []openai.Kind{openai.Responses}},
		{"config.json", `{"architectures":["DeepseekV32ForCausalLM"]}`, prompt.Options{}, []openai.Kind{openai.Chat, openai.Responses}},
		{"config.json", `{"architectures":["DeepseekV3ForCausalLM"]}`, prompt.Options{}, nil},
		{"tekken.json", "{}", prompt.Options{}, []openai.Kind{openai.Chat, openai.Responses, openai.Completion}},
		{"tekken.json", "{}", prompt.Options{ChatTemplate: "{{ messages }}"}, nil},
	} {
		dir := t.TempDir()
		if err := errors.Join(os.CopyFS(dir, os.DirFS("testdata/models/qwen3")),
			os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), 0o600)); err != nil {
			t.Fatal(err)
		}
		e := loadEncoder(t, dir, c.options)
		for kind, body := range bodies {
			_, err := e.Encode(nil, scanBody(t, kind, body))
			if (err != nil) != slices.Contains(c.declined, kind) ||
				err != nil && (!errors.Is(err, prompt.ErrUnsupported) || !strings.Contains(err.Error(), "builtin:engine")) {
				t.Errorf("%s %s, %s: %v", c.file, c.content, kind.Path(), err)
			}
		}
	}
}

func TestSGLangTokenizesAContinuedAnswerApartAndCutsNothing(t *testing.T) {
	const template = "{{ messages[0].content }}"
	e := loadEncoder(t, "testdata/models/qwen3", prompt.Options{ChatTemplate: template, Dialect: chat.SGLang})
	word := slices.MaxFunc(e.Words(50), func(a, b prompt.Word) int { return len(a.Text) - len(b.Text) }).Text
	head, tail := `"`+word[:2]+`"`, `"`+word[2:]+`"`
	want := slices.Concat(encodeBody(t, e, openai.Completion, `{"prompt":`+head+`}`), encodeBody(t, e, openai.Completion, `{"prompt":`+tail+`}`))
	got := encodeBody(t, e, openai.Chat, `{"messages":[{"role":"user","content":`+head+`},{"role":"assistant","content":`+tail+`}],`+
		`"continue_final_message":true,"truncate_prompt_tokens":1}`)
	if len(got) < 2 || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
