package jsonview_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// decode rebuilds what encoding/json would make of a value.
func decode(v jsonview.Value) any {
	switch v.Kind() {
	case jsonview.Bool:
		return v.Bool()
	case jsonview.Number:
		return json.Number(v.Raw())
	case jsonview.String:
		return v.Text()
	case jsonview.Array:
		items := []any{}
		for item := range v.Items() {
			items = append(items, decode(item))
		}
		return items
	case jsonview.Object:
		members := map[string]any{}
		for name := range v.Members() {
			members[name.Text()] = decode(v.Get(name.Text()))
		}
		return members
	}
	return nil
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0.5e+3,true,null,{}],"a":"last","\u0061b":[]}`, ` "caf\u00e9 \ud83d\ude00 \ud83d\u0041 \udc00" `,
		`"a long run of plain text ! # ] [ é, then \"quotes\"\n and a \\ or two \/\b\f\r\t"`, "\"eight by\x1ftes and more\"",
		`{"a":1,}`, `[1 2]`, `01`, `1.`, `1e`, `-`, `"\x"`, `"\u12g4"`, `"open`, `{1:2}`, `{"a" 1}`, `nul`, ``, `{} {}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		root, err := jsonview.Parse(src)
		for _, python := range []string{"NaN", "Infinity", "\xef\xbb\xbf"} {
			if err == nil && bytes.Contains(src, []byte(python)) {
				return
			}
		}
		if len(src) > jsonview.MaxDepth && err != nil && strings.Contains(err.Error(), "nested") {
			return
		}
		if valid := json.Valid(src); valid != (err == nil) {
			t.Fatalf("encoding/json says valid=%v, Parse says %v", valid, err)
		}
		if err != nil || !utf8.Valid(src) {
			return
		}
		var want any
		dec := json.NewDecoder(bytes.NewReader(src))
		dec.UseNumber()
		if err := dec.Decode(&want); err != nil {
			t.Fatal(err)
		}
		if got := decode(root); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
	})
}

func TestEveryByteAtEveryOffsetOfAString(t *testing.T) {
	for c := range 256 {
		for offset := range 40 {
			src := []byte(`"` + strings.Repeat("x", 70) + `"`)
			src[1+offset] = byte(c)
			if _, err := jsonview.Parse(src); json.Valid(src) != (err == nil) {
				t.Fatalf("%q: %v", src, err)
			}
		}
	}
}

func TestAcceptsWhatPythonDoes(t *testing.T) {
	root, err := jsonview.Parse([]byte("\xef\xbb\xbf[NaN, Infinity, -Infinity]"))
	if err != nil || root.Len() != 3 {
		t.Fatalf("%d items, %v", root.Len(), err)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for src, want := range map[string]string{
		`{"secret":1 "b":2}`:                                  "expected ',' or '}' at byte 13",
		`{"secret":"abc`:                                      "it ends after 14 bytes, where a closing quote was expected",
		strings.Repeat("[", jsonview.MaxDepth+1):              "it is nested more than 512 deep",
		"[" + strings.Repeat("0,", jsonview.MaxValues) + "0]": "it holds more than 4194304 values",
	} {
		if _, err := jsonview.Parse([]byte(src)); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLookupsOnTheWrongKindFindNothing(t *testing.T) {
	root, err := jsonview.Parse([]byte(`{"n":1.5,"big":99999999999999999999,"i":-7}`))
	if err != nil {
		t.Fatal(err)
	}
	if v := root.Get("n").Get("x").Get("y"); v.Kind() != jsonview.Missing || v.Text() != "" || v.Len() != 0 || v.Raw() != nil {
		t.Errorf("found %s", v.Raw())
	}
	for name, want := range map[string]int64{"n": 0, "big": 0, "none": 0, "i": -7} {
		if got, ok := root.Get(name).Int(); got != want || ok != (want != 0) {
			t.Errorf("%s: %d, %v", name, got, ok)
		}
	}
}
