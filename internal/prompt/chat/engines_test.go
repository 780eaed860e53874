package chat

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

func readGzip(t testing.TB, path string) []byte {
	t.Helper()
	unzipped, err := gzip.NewReader(bytes.NewReader(readFile(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(unzipped)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// recording holds requests whose ids or refusal an engine's own code gave too, from `make test-parity
// PARITY_FLAGS=--record`.
type recording struct {
	name     string
	renderer *Renderer
	cases    []jsonview.Value
}

func readRecordings(t testing.TB) (all []recording) {
	t.Helper()
	for _, template := range []string{"echo_text", "echo_parts"} {
		for dialect, engine := range []string{VLLM: "vllm", SGLang: "sglang"} {
			r, err := New(Options{
				Templates:     map[string]string{"default": string(readFile(t, "testdata/"+template+".jinja"))},
				SpecialTokens: map[string]string{"bos_token": "<|begin_of_text|>"},
				Dialect:       Dialect(dialect),
			})
			if err != nil {
				t.Fatal(err)
			}
			rec := recording{name: template + "." + engine, renderer: r}
			for line := range strings.Lines(string(readGzip(t, "testdata/"+rec.name+".jsonl.gz"))) {
				rec.cases = append(rec.cases, parse(t, line))
			}
			if len(rec.cases) == 0 {
				t.Fatalf("%s has no cases", rec.name)
			}
			all = append(all, rec)
		}
	}
	return all
}

func TestEveryAPIAgreesWithTheEngines(t *testing.T) {
	apis := map[string]API{"chat": Chat, "messages": Messages, "responses": Responses}
	for _, rec := range readRecordings(t) {
		for _, c := range rec.cases {
			got, err := rec.renderer.Prepare(nil, apis[c.Get("api").Text()], c.Get("body"))
			if want := c.Get("text"); string(got.Text) != want.Text() || (err == nil) != isSet(want) {
				t.Errorf("%s %s\ngot  %q, %v\nwant %s", rec.name, c.Get("body").Raw(), got.Text, err, want.Raw())
			}
		}
	}
}

func TestMessagesFollowWhatTheTemplateCanDo(t *testing.T) {
	const (
		each   = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }} {% endfor %}"
		strict = "{% for m in messages[1:] if m.role == 'system' %}{{ raise_exception('late') }}{% endfor %}" + each
		late   = `{"system":"a","messages":[{"role":"user","content":"b"},{"role":"system","content":"c"}]}`
		quiet  = `{"messages":[{"role":"user","content":"b"}],"thinking":{"type":"disabled"}}`
	)
	for _, c := range []struct {
		dialect            Dialect
		source, body, want string
	}{
		{VLLM, each, late, "s:a u:b s:c "},
		{VLLM, strict, late, "s:ac u:b "},
		{VLLM, "{{ bos_token + '' }}" + each, late, "<s>s:ac u:b "}, // the engine's trial has no special tokens
		{SGLang, each, late, "s:a u:b s:c "},
		{SGLang, strict, late, "s:a u:b\n\n<system>c</system> "},
		{VLLM, "{{ reasoning_effort }}", quiet, "none"},
		{VLLM, "{{ 'low' if reasoning_effort == 'low' else 'max' }}", quiet, "low"},
	} {
		got, err := newRenderer(t, c.source, Options{Dialect: c.dialect}).Prepare(nil, Messages, parse(t, c.body))
		if err != nil || string(got.Text) != c.want {
			t.Errorf("dialect %d, %s: got %q, %v; want %q", c.dialect, c.source, got.Text, err, c.want)
		}
	}
}

func TestJSONThatSGLangRewritesIsDeclined(t *testing.T) {
	r := newRenderer(t, "{{ tools }}", Options{Dialect: SGLang})
	for schema, want := range map[string]error{
		`{"$defs":{"a":{}},"properties":{"type":{"type":["string","null"],"default":{"type":"x"}}}}`: nil,
		`{"properties":{"a":{"type":"str"}}}`:                                                        ErrUnsupported,
		`{"properties":{"a":{"anyOf":[{"$defs":{"b":{}}}]}}}`:                                        ErrUnsupported,
	} {
		body := `{"messages":[{"role":"user","content":"a"}],"tools":[{"function":{"name":"f","parameters":` + schema + `}}]}`
		if _, err := r.Render(nil, parse(t, body)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", schema, err, want)
		}
	}
}

func FuzzPrepare(f *testing.F) {
	recordings := readRecordings(f)
	for _, c := range recordings[0].cases {
		f.Add(c.Get("body").Raw())
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		body, err := jsonview.Parse(text)
		if err != nil {
			return
		}
		for _, rec := range recordings {
			for _, api := range []API{Chat, Messages, Responses} {
				got, err := rec.renderer.Prepare([]byte("kept"), api, body)
				known := errors.Is(err, ErrInvalid) || errors.Is(err, ErrUnsupported) || errors.Is(err, ErrTemplate)
				if !bytes.HasPrefix(got.Text, []byte("kept")) || got.Apart > len(got.Text)-len("kept") ||
					err != nil && (!known || string(got.Text) != "kept" || strings.Contains(err.Error(), "internal error")) {
					t.Fatalf("%s, API %d: got %q, %v", rec.name, api, got.Text, err)
				}
			}
		}
	})
}
