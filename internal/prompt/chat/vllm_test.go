package chat

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func parse(t testing.TB, text string) jsonview.Value {
	t.Helper()
	v, err := jsonview.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func newRenderer(t testing.TB, source string, o Options) *Renderer {
	t.Helper()
	o.Templates = map[string]string{"default": source}
	o.SpecialTokens = map[string]string{"bos_token": "<s>", "eos_token": "</s>"}
	r, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// The cases come from testdata/generate.py. They run at once, since requests share a Renderer and its buffers.
func TestAgreesWithVLLM(t *testing.T) {
	renderers := map[string]*Renderer{}
	var wg sync.WaitGroup
	for line := range bytes.Lines(readFile(t, cmp.Or(os.Getenv("INFERRAIL_VLLM_CASES"), "testdata/vllm.jsonl"))) {
		c := parse(t, string(line))
		path := c.Get("template").Text()
		if !filepath.IsAbs(path) {
			path = filepath.Join("testdata", path)
		}
		if renderers[path] == nil {
			renderers[path] = newRenderer(t, string(readFile(t, path)), Options{Kwargs: []byte(`{"mode":"server","enable_thinking":true}`)})
		}
		r := renderers[path]
		wg.Go(func() {
			got, err := r.Render(nil, c.Get("body"))
			want, refusal := c.Get("text").Text(), c.Get("error").Text()
			if refusal == "ValidationError" { // pydantic's checks of shape, which go further than the prompt needs
				return
			}
			if string(got) != want || (err != nil) != (refusal != "") {
				t.Errorf("%s %s\ngot  %q %v\nwant %q %s", filepath.Base(path), c.Get("body").Raw(), got, err, want, refusal)
			}
		})
	}
	wg.Wait()
	if len(renderers) == 0 {
		t.Error("no cases")
	}
}

func TestErrorsSayWhoseFaultItIs(t *testing.T) {
	const user = `{"role":"user","content":"secret"}`
	deep := strings.Repeat("[", 600) + strings.Repeat("]", 600)
	r := newRenderer(t, "x{{ messages[0].content }}{{ raise_exception('No ' + messages[0].content) if refuse }}", Options{})
	for body, want := range map[string]error{
		`[]`:              ErrInvalid,
		`{}`:              ErrInvalid,
		`{"messages":[]}`: ErrInvalid,
		`{"messages":[{"role":"user","content":7}]}`:                                                                                         ErrInvalid,
		`{"messages":[{"role":"user","content":[{"type":"secret"}]}]}`:                                                                       ErrInvalid,
		`{"messages":[` + user + `],"continue_final_message":true}`:                                                                          ErrInvalid,
		`{"messages":[{"role":"user","content":[{"type":"image_url"}]}]}`:                                                                    ErrUnsupported,
		`{"messages":[` + user + `],"chat_template":"secret"}`:                                                                               ErrUnsupported,
		`{"messages":[` + user + `],"chat_template_kwargs":{"refuse":1}}`:                                                                    ErrTemplate,
		`{"messages":[{"role":"assistant","tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"` + deep + `"}}]}]}`: ErrUnsupported,
		`{"messages":[` + user + `],"chat_template_kwargs":{"a":[` + strings.Repeat("0,", MaxValues) + `0]}}`:                                ErrUnsupported,
	} {
		got, err := r.Render([]byte("kept"), parse(t, body))
		if !errors.Is(err, want) || string(got) != "kept" || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.200s: got %q, %v; want %v", body, got, err, want)
		}
	}
}

func TestOptionsChooseTemplateAndFormat(t *testing.T) {
	r, err := New(Options{
		Templates:     map[string]string{"default": "{{ messages[0].content }}", "tool_use": "{{ tools[0].function.name }}"},
		ContentFormat: "openai",
	})
	if err != nil {
		t.Fatal(err)
	}
	for tools, want := range map[string]string{`[]`: "[{'type': 'text', 'text': 'a'}]", `[{"function":{"name":"f"}}]`: "f"} {
		got, err := r.Render(nil, parse(t, `{"messages":[{"role":"user","content":"a"}],"tools":`+tools+`}`))
		if err != nil || string(got) != want {
			t.Errorf("tools %s: got %q, %v; want %q", tools, got, err, want)
		}
	}
}

func TestNumbersAreReadAsPythonReadsThem(t *testing.T) {
	got, err := newRenderer(t, "{{ n }}", Options{}).Render(nil, parse(t,
		`{"messages":[{"role":"user"}],"chat_template_kwargs":{"n":[NaN,-Infinity,1e999,1E2,-0,18446744073709551616]}}`))
	if want := "[nan, -inf, inf, 100.0, 0, 18446744073709551616]"; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	good := map[string]string{"default": ""}
	for want, o := range map[string]Options{
		"no template named": {},
		"tool_use: line 1":  {Templates: map[string]string{"tool_use": "{{"}},
		"content format":    {Templates: good, ContentFormat: "parts"},
		"not a JSON object": {Templates: good, Kwargs: []byte("[]")},
		"unknown dialect":   {Templates: good, Dialect: SGLang + 1},
	} {
		if _, err := New(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
