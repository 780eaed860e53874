package prompt_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/inferrail/inferrail/internal/prompt"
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
