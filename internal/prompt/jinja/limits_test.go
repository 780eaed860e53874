package jinja

import (
	"errors"
	"strings"
	"testing"
)

func repeated(times, body string) string {
	return "{% for _ in range(" + times + ") %}" + body + "{% endfor %}"
}

func TestRunawayTemplatesAreStopped(t *testing.T) {
	const ns = "{% set ns = namespace(v=[1], s='x', n=3) %}"
	for name, c := range map[string]struct{ source, cause string }{
		"loops":       {"{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "steps"},
		"recursion":   {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "deep"},
		"deep value":  {ns + repeated("9999", "{% set ns.v = [ns.v] %}") + "{{ ns.v|tojson }}", "deep"},
		"generators":  {ns + repeated("9999", "{% set ns.v = ns.v|select %}") + "{{ ns.v|list }}", "deep"},
		"cycle":       {ns + "{% set ns.v = ns %}{{ ns }}", "deep"},
		"doubling":    {ns + repeated("99", "{% set ns.s = ns.s ~ ns.s %}"), "strings and lists"},
		"repetition":  {"{{ [1] * 10 ** 30 }}", "strings and lists"},
		"replacement": {"{% set s = 'x' * 99999 %}{{ s.replace('x', s) }}", "strings and lists"},
		"flood":       {"{% set s = 'x' * 999999 %}" + repeated("999", "{{ s }}"), "output"},
		"power":       {"{{ 9 ** (9 ** 9) }}", "bits"},
		"squaring":    {ns + repeated("99", "{% set ns.n = ns.n * ns.n %}"), "bits"},
		"brackets":    {"{{ " + strings.Repeat("(", 9999) + strings.Repeat(")", 9999) + " }}", "nested"},
		"chain":       {"{{ a" + strings.Repeat("|e", 9999) + " }}", "nested"},
		"blocks":      {strings.Repeat("{% if a %}", 9999), "nested"},
		"source":      {strings.Repeat("x", MaxSource+1), "larger"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := render(c.source, nil); !errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), c.cause) {
				t.Errorf("got %v, want a limit on %s", err, c.cause)
			}
		})
	}
}

// If each round copied what came before, this would pass MaxMemory many times over.
func TestAccumulatingIsLinear(t *testing.T) {
	got, err := render("{% set ns = namespace(s='', l=[]) %}"+
		repeated("50000", "{% set ns.s = ns.s + 'abcdefgh' ~ 1 %}{% set ns.l = ns.l + [1] %}")+
		"{{ ns.s|length }} {{ ns.l|length }}", nil)
	if err != nil || got != "450000 50000" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestErrorsNameTheLineAndQuoteNoValues(t *testing.T) {
	vars := NewDict(1)
	vars.Set("text", String("secret"))
	for source, want := range map[string]string{
		"\n{{ raise_exception('Bad role: ' + text) }}": `line 2: render error: the template raised "Bad role: ..."`,
		"{{ {}[text].x }}":        `line 1: render error: "an item" is undefined`,
		"\n\n{% for x in text %}": `line 3: syntax error: expected "endfor", got the end of the template`,
		"{{ text|wordwrap }}":     "line 1: not supported: the filter wordwrap",
		"{% include text %}":      "line 1: not supported: the include tag",
	} {
		if _, err := render(source, vars); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", source, err, want)
		}
	}
}

func FuzzTemplate(f *testing.F) {
	for _, c := range readCases(f, readFile(f, "testdata/language.jsonl")) {
		f.Add(c.Template, " a\xffé ")
	}
	f.Fuzz(func(t *testing.T, source, text string) {
		tmpl, err := Parse(source)
		if errors.Is(err, errInternal) {
			t.Fatal(err)
		}
		if err != nil {
			return
		}
		tmpl.LoopsOverContent()
		vars := decodeVars(t, readFile(t, "testdata/vars.json"))
		vars.Set("s", String(text))
		first, err := tmpl.Render([]byte("kept"), vars, frozenClock)
		if errors.Is(err, errInternal) || err != nil && string(first) != "kept" {
			t.Fatalf("got %q, %v", first, err)
		}
		if second, _ := tmpl.Render(nil, vars, frozenClock); string(first) != "kept"+string(second) {
			t.Fatalf("got %q, then %q", first, second)
		}
	})
}
