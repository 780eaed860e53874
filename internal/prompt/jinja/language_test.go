package jinja

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func mustParse(t testing.TB, source string) *Template {
	t.Helper()
	tmpl, err := Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	return tmpl
}

// The cases come from testdata/generate.py. Random ones may use what we decline; the recorded ones may not.
func TestAgreesWithJinja2(t *testing.T) {
	vars, random := decodeVars(t, readFile(t, "testdata/vars.json")), os.Getenv("INFERRAIL_JINJA_CASES")
	cases, declined := readCases(t, readFile(t, cmp.Or(random, "testdata/language.jsonl"))), 0
	for _, c := range cases {
		got, err := render(c.Template, vars)
		if random != "" && errors.Is(err, ErrUnsupported) {
			declined++
			continue
		}
		c.check(t, got, err)
	}
	t.Logf("%d cases, %d declined", len(cases), declined)
}

func TestRendersConcurrentlyWithSharedVariables(t *testing.T) {
	vars := decodeVars(t, readFile(t, "testdata/vars.json"))
	var wg sync.WaitGroup
	for _, c := range readCases(t, readFile(t, "testdata/language.jsonl")) {
		if c.Error != "" {
			continue
		}
		tmpl := mustParse(t, c.Template)
		for range 4 {
			wg.Go(func() {
				got, err := tmpl.Render(nil, vars, frozenClock)
				c.check(t, string(got), err)
			})
		}
	}
	wg.Wait()
}

func TestStringsAreIndexedByCharacter(t *testing.T) {
	tmpl := mustParse(t, "{{ s|length }} {{ s[i:j] }} {{ s[i] }}")
	rapid.Check(t, func(t *rapid.T) {
		chars := rapid.SliceOfN(rapid.SampledFrom([]rune("aé日🙂")), 0, 40).Draw(t, "s")
		i, j := rapid.IntRange(-45, 45).Draw(t, "i"), rapid.IntRange(-45, 45).Draw(t, "j")
		vars := NewDict(3)
		vars.Set("s", String(string(chars)))
		vars.Set("i", integer(i))
		vars.Set("j", integer(j))
		if i < 0 {
			i += len(chars)
		}
		if j < 0 {
			j += len(chars)
		}
		var part, one string
		for at, r := range chars {
			if i <= at && at < j {
				part += string(r)
			}
			if at == i {
				one = string(r)
			}
		}
		got, err := tmpl.Render(nil, vars, nil)
		if want := fmt.Sprint(len(chars), " ", part, " ", one); err != nil || string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestUndeclaredVariables(t *testing.T) {
	for source, want := range map[string]string{
		"{{ b }}{{ a.x }}{{ range(1) }}":                             "a b",
		"{% set a = 1 %}{{ a }}{% set b = b %}":                      "b",
		"{% if c %}{% set a = 1 %}{% endif %}":                       "a c",
		"{% for x in l %}{{ x }}{{ loop.index }}{{ y }}{% endfor %}": "l y",
		"{% macro m(p, q=r) %}{{ p }}{{ kwargs }}{% endmacro %}":     "r",
	} {
		if got := mustParse(t, source).Undeclared(); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s reads %v, want %s", source, got, want)
		}
	}
}

func TestDetectsLoopsOverContent(t *testing.T) {
	const each, parts = "{% for m in messages %}", "{% for p in m.content %}{% endfor %}{% endfor %}"
	for source, want := range map[string]bool{
		each + "{{ m.content }}{% endfor %}": false,
		each + parts:                         true,
		"{% for m in others %}" + parts:      false,
		each + "{% for p in m['content'][1:]|list %}{% endfor %}{% endfor %}":                                  true,
		"{% set rest = messages[1:] %}{% for m in rest %}" + parts:                                             true,
		"{% set ns = namespace(all=messages) %}{% for m in ns.all %}" + parts:                                  true,
		"{% for p in content %}{% endfor %}":                                                                   true,
		"{% macro f(content) %}{% for p in content %}{% endfor %}{% endmacro %}":                               false,
		"{% macro f(c) %}{% for p in c %}{% endfor %}{% endmacro %}" + each + "{{ f(m.content) }}{% endfor %}": true,
	} {
		if got := mustParse(t, source).LoopsOverContent(); got != want {
			t.Errorf("%s: got %t", source, got)
		}
	}
}
