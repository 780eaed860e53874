package openai_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

func TestSpliceTouchesOnlyTheModel(t *testing.T) {
	for body, want := range map[string]string{
		`{"model":"real","x":"<&>"}`:                       `{"model":"real","x":"<&>"}`,
		`{"model":"re\u0061l"}`:                            `{"model":"re\u0061l"}`,
		`{ "a":{"model":"x"}, "model" : "alias" ,"s":1.0}`: `{ "a":{"model":"x"}, "model" : "real" ,"s":1.0}`,
		`{"m\u006fdel":null}`:                              `{"m\u006fdel":"real"}`,
		` {"Model":"x","seed":18446744073709551615}`:       ` {"model":"real","Model":"x","seed":18446744073709551615}`,
		`{ }`: `{"model":"real" }`,
	} {
		req, err := openai.Scan(openai.Chat, []byte(body))
		if err != nil {
			t.Fatal(err)
		}
		if got := string(bytes.Join(req.With("real"), nil)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for body, want := range map[string]string{
		`{"model":"a","m\u006fdel":"b"}`: `{"error":{"message":"The request names ` + "`model`" + ` more than once.","type":"BadRequestError","param":"model","code":400}}`,
		`{"model":7}`:                    `{"error":{"message":"` + "`model`" + ` must be a string.","type":"BadRequestError","param":"model","code":400}}`,
		`[]`:                             `{"error":{"message":"The request body must be a JSON object.","type":"BadRequestError","param":null,"code":400}}`,
	} {
		_, err := openai.Scan(openai.Chat, []byte(body))
		if refusal, ok := errors.AsType[*openai.Error](err); !ok || string(refusal.AppendJSON(nil)) != want {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestStreamIsReadAsEnginesReadIt(t *testing.T) {
	for value, want := range map[string]bool{`true`: true, `1`: true, `"True"`: true, `false`: false, `null`: false, `0`: false, `"no"`: false} {
		if req, err := openai.Scan(openai.Chat, []byte(`{"stream":`+value+`}`)); err != nil || req.Stream != want {
			t.Errorf("%s: %+v, %v", value, req, err)
		}
	}
}

func FuzzSplice(f *testing.F) {
	f.Add([]byte(`{"a":[{"model":1}],"model":"x"}`), "a \"b\"")
	f.Add([]byte(`{}`), "m")
	f.Fuzz(func(t *testing.T, body []byte, name string) {
		var want, got map[string]json.RawMessage
		req, err := openai.Scan(openai.Chat, body)
		if err != nil || name == "" || !utf8.ValidString(name) || json.Unmarshal(body, &want) != nil {
			return
		}
		if err := json.Unmarshal(bytes.Join(req.With(name), nil), &got); err != nil {
			t.Fatal(err)
		}
		var model string
		if err := json.Unmarshal(got["model"], &model); err != nil || model != name {
			t.Fatalf("model is %s: %v", got["model"], err)
		}
		delete(want, "model")
		delete(got, "model")
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
