package jinja

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// renderCase is a template with what Jinja2 made of it.
type renderCase struct {
	ID       string         `json:"id"`
	Template string         `json:"template"`
	Vars     jsontext.Value `json:"vars"`
	Text     string         `json:"text"`
	Error    string         `json:"error"`
}

func frozenClock() time.Time { return time.Date(2026, 3, 7, 9, 5, 4, 0, time.UTC) }

func readCases(t testing.TB, lines []byte) (cases []renderCase) {
	t.Helper()
	for line := range bytes.Lines(lines) {
		var c renderCase
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	if len(cases) == 0 {
		t.Fatal("no cases")
	}
	return cases
}

func decodeVars(t testing.TB, text []byte) *Dict {
	t.Helper()
	return decodeValue(t, jsontext.NewDecoder(bytes.NewReader(text))).Dict()
}

func decodeValue(t testing.TB, dec *jsontext.Decoder) Value {
	tok, err := dec.ReadToken()
	if err != nil {
		t.Fatal(err)
	}
	switch tok.Kind() {
	case '"':
		return String(tok.String())
	case 't', 'f':
		return Bool(tok.Bool())
	case '0':
		v, _ := Number(tok.String())
		return v
	case '[':
		var items []Value
		for dec.PeekKind() != ']' {
			items = append(items, decodeValue(t, dec))
		}
		decodeValue(t, dec)
		return List(items)
	case '{':
		d := NewDict(0)
		for dec.PeekKind() != '}' {
			key := decodeValue(t, dec).str
			d.Set(key, decodeValue(t, dec))
		}
		decodeValue(t, dec)
		return d.Value()
	}
	return None()
}

func render(source string, vars *Dict) (string, error) {
	tmpl, err := Parse(source)
	if err != nil {
		return "", err
	}
	out, err := tmpl.Render(nil, vars, frozenClock)
	return string(out), err
}

// check compares an outcome with Jinja2's. Only the fact of a failure is compared, not its wording.
func (c renderCase) check(t *testing.T, got string, err error) {
	t.Helper()
	switch {
	case errors.Is(err, errInternal) || err != nil && c.Error == "":
		t.Errorf("%s %s\nfailed: %v\nwant %.300q", c.ID, c.Template, err, c.Text)
	case err == nil && c.Error != "":
		t.Errorf("%s %s\ngot %.300q\nwant %s", c.ID, c.Template, got, c.Error)
	case got != c.Text:
		t.Errorf("%s %s\ngot  %q\nwant %q", c.ID, c.Template, got, c.Text)
	}
}
