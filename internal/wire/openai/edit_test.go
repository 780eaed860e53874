package openai_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// edited removes the field x, and sets y.
func edited(req *openai.Request) [][]byte {
	req.Change(openai.Edit{Name: "x"})
	req.Change(openai.Edit{Name: "y", Value: []byte("0")})
	return req.With("m", openai.Edit{Name: "y", Value: []byte("7")})
}

func TestEditsTouchOnlyTheirFields(t *testing.T) {
	for body, want := range map[string]string{
		`{"model":"m"}`: `{"model":"m","y":7}`,
		`{"x":1}`:       `{"model":"m","y":7}`,
		` { "x" : 1 , "model" : "m" , "y" : [2] } `:                ` {"model" : "m" , "y" : 7 } `,
		`{"model":"a", "\u0078":{}, "k":{"x":"<"}, "x":2}`:         `{"model":"m", "k":{"x":"<"},"y":7}`,
		`{"y":1,"y":2,"X":1e400}`:                                  `{"model":"m","y":7,"y":7,"X":1e400}`,
		`{` + strings.Repeat(`"x":1,"k":2,`, 500) + `"model":"m"}`: `{` + strings.Repeat(`"k":2,`, 500) + `"model":"m","y":7}`,
	} {
		req, err := openai.Scan(openai.Chat, []byte(body))
		if err != nil {
			t.Fatal(err)
		}
		if pieces := edited(req); string(bytes.Join(pieces, nil)) != want || len(pieces) > 65 || string(req.Body) != body {
			t.Errorf("got %.200s in %d pieces, want %.200s", bytes.Join(pieces, nil), len(pieces), want)
		}
	}
}

func FuzzEdits(f *testing.F) {
	f.Add([]byte(`{"x":[{"y":1}], "model":"a","y":null ,"x":2}`))
	f.Add([]byte(`{ }`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var want, got map[string]json.RawMessage
		req, err := openai.Scan(openai.Chat, body)
		if err != nil || req.Model == "m" || json.Unmarshal(body, &want) != nil {
			return
		}
		delete(want, "x")
		want["model"], want["y"] = []byte(`"m"`), []byte("7")
		if err := json.Unmarshal(bytes.Join(edited(req), nil), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %s, want %s: %v", got, want, err)
		}
	})
}

func TestUsageIsFoundWhereverAnAnswerIsCut(t *testing.T) {
	const usage = `"usage": {"prompt_tokens":12,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":8}}`
	want := openai.Usage{PromptTokens: 12, OutputTokens: 3, CachedTokens: 8, HasCached: true}
	for _, answer := range []string{`{"id":"a",` + usage + `}`, `data: {"usage":null}` + "\n\ndata: {" + usage + "}\n\ndata: [DONE]\n\n"} {
		for size := 1; size <= len(answer); size++ {
			var got openai.Usage
			var reader openai.UsageReader
			for at := 0; at < len(answer); at += size {
				reader.Read(&got, []byte(answer[at:min(at+size, len(answer))]))
			}
			if got != want {
				t.Fatalf("in chunks of %d: got %+v", size, got)
			}
		}
	}
}
