package prompt_test

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/prompt/tokenizer"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func loadEncoder(t testing.TB, spec string, o prompt.Options) *prompt.Encoder {
	t.Helper()
	e, err := prompt.Load(spec, o)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func scanBody(t *testing.T, kind openai.Kind, body string) *openai.Request {
	t.Helper()
	req, err := openai.Scan(kind, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return req
}

func encodeBody(t *testing.T, e *prompt.Encoder, kind openai.Kind, body string) []uint32 {
	t.Helper()
	ids, err := e.Encode([]uint32{99}, scanBody(t, kind, body))
	if err != nil || ids[0] != 99 {
		t.Fatalf("%s: %v, %v", body, ids, err)
	}
	return ids[1:]
}

func TestChatsGiveTheIDsOfApplyChatTemplate(t *testing.T) {
	for _, dir := range []string{"testdata/models/qwen3", "testdata/models/llama"} {
		e := loadEncoder(t, dir, prompt.Options{CacheTokens: 1 << 20})
		cases, err := tokenizer.ReadFile(os.DirFS(dir), "chats.jsonl.gz")
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(bytes.Repeat(cases, 2)) {
			var c struct {
				Body jsontext.Value `json:"body"`
				IDs  []uint32       `json:"ids"`
			}
			if err := json.Unmarshal(line, &c); err != nil {
				t.Fatal(err)
			}
			if got := encodeBody(t, e, openai.Chat, string(c.Body)); !slices.Equal(got, c.IDs) {
				t.Fatalf("%s: %.300s\n got %v\nwant %v", dir, c.Body, got, c.IDs)
			}
		}
		if hits, misses := e.CacheStats(); misses == 0 || hits < misses {
			t.Errorf("%s: %d hits and %d misses, with every chat sent twice", dir, hits, misses)
		}
	}
}

func TestCompletionFieldsShapeTheIDs(t *testing.T) {
	e := loadEncoder(t, "testdata/models/llama", prompt.Options{})
	w := e.Words(3)
	text := `"` + w[0].Text + w[1].Text + w[2].Text + `"`
	a, b, c := w[0].ID, w[1].ID, w[2].ID
	bos := encodeBody(t, e, openai.Completion, `{"prompt":"<|endoftext|>","add_special_tokens":false}`)[0]
	for fields, want := range map[string][]uint32{
		text:                                  {bos, a, b, c},
		`[` + text + `]`:                      {bos, a, b, c},
		text + `,"add_special_tokens":false`:  {a, b, c},
		text + `,"truncate_prompt_tokens":2`:  {bos, c},
		text + `,"truncate_prompt_tokens":9`:  {bos, a, b, c},
		text + `,"truncate_prompt_tokens":-1`: {bos, a, b, c},
		text + `,"truncate_prompt_tokens":2,"truncation_side":"left"`:  {b, c},
		text + `,"truncate_prompt_tokens":2,"truncation_side":"right"`: {bos, a},
		`[5,6,7]`:                              {5, 6, 7},
		`[[5,6,7]],"truncate_prompt_tokens":2`: {6, 7},
	} {
		if got := encodeBody(t, e, openai.Completion, `{"prompt":`+fields+`}`); !slices.Equal(got, want) {
			t.Errorf("%s: %v, want %v", fields, got, want)
		}
	}
}

func TestRefusalsSayWhoseFaultItIs(t *testing.T) {
	sim, bare := loadEncoder(t, prompt.Sim, prompt.Options{}), loadEncoder(t, "testdata/models/gpt2", prompt.Options{})
	for _, c := range []struct {
		encoder *prompt.Encoder
		kind    openai.Kind
		body    string
		want    error
	}{
		{bare, openai.Completion, `{}`, prompt.ErrInvalid},
		{bare, openai.Completion, `{"prompt":[]}`, prompt.ErrInvalid},
		{bare, openai.Completion, `{"prompt":[1,-2]}`, prompt.ErrInvalid},
		{bare, openai.Completion, `{"prompt":"a","truncate_prompt_tokens":-2}`, prompt.ErrInvalid},
		{bare, openai.Completion, `{"prompt":["a","b"]}`, prompt.ErrUnsupported},
		{bare, openai.Completion, `{"prompt":[[1],[2]]}`, prompt.ErrUnsupported},
		{bare, openai.Completion, `{"prompt_embeds":"AA=="}`, prompt.ErrUnsupported},
		{bare, openai.Chat, `{"messages":[{"role":"user","content":"a"}]}`, prompt.ErrTemplate},
		{sim, openai.Chat, `{"messages":[]}`, prompt.ErrInvalid},
		{sim, openai.Chat, `{"messages":[{"content":"a"}]}`, prompt.ErrInvalid},
		{sim, openai.Chat, `{"messages":[{"role":"user","content":[{"type":"image_url"}]}]}`, prompt.ErrUnsupported},
	} {
		got, err := c.encoder.Encode([]uint32{99}, scanBody(t, c.kind, c.body))
		if !errors.Is(err, c.want) || !slices.Equal(got, []uint32{99}) {
			t.Errorf("%s: %v, %v; want %v", c.body, got, err, c.want)
		}
	}
}
