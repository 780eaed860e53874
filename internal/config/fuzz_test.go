package config

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"pgregory.net/rapid"
)

// The target is build, not Load, so that no generated path is ever opened.
func FuzzConfig(f *testing.F) {
	for _, path := range badConfigs(f) {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(archive.Files[0].Data)
	}
	local, err := os.ReadFile("../../deploy/local.yaml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(local)
	f.Add([]byte(clean))
	f.Add([]byte("replicas: [{url: a}]\nmodels: [{name: m, chat_template_kwargs: {a: [0x1, .5, !!str 2], <<: {b: ~}}}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := newReport("c.yaml")
		cfg := build(r, data, Overrides{})
		for _, p := range append(r.problems, r.warnings...) {
			if line := p.String(); strings.ContainsAny(line, "\r\n\x1b") {
				t.Fatalf("a message is not one plain line: %q", line)
			}
		}
		if _, err := r.result(); err != nil {
			return
		}
		if cfg == nil || len(cfg.Replicas) == 0 || cfg.Health.Interval <= 0 || cfg.Retry.MaxAttempts < 1 {
			t.Fatalf("accepted %+v", cfg)
		}
		for _, replica := range cfg.Replicas {
			if replica.ID == "" || !isVisibleASCII(replica.ID) || !strings.HasPrefix(replica.URL, "http") {
				t.Fatalf("accepted %+v", replica)
			}
		}
		for _, m := range cfg.Models {
			if m.ChatTemplateKwargs != nil && !json.Valid(m.ChatTemplateKwargs) {
				t.Fatalf("keywords are not JSON: %s", m.ChatTemplateKwargs)
			}
		}
	})
}

// Whichever keys are wrong, each is reported once, at its own line, and no other is.
func TestEveryMistakeIsReportedAtItsLine(t *testing.T) {
	var scalars []key
	for _, k := range activeKeys(reflect.ValueOf(Default()).Elem(), "") {
		if kind := k.value.Kind(); kind != reflect.String && kind != reflect.Slice && !strings.Contains(k.path, "[") {
			scalars = append(scalars, k)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		lines, open := []string{"replicas: [{url: a}]"}, map[string]bool{}
		var want []string
		for _, k := range scalars {
			parts := strings.Split(k.path, ".")
			for depth := range len(parts) - 1 {
				if section := strings.Join(parts[:depth+1], "."); !open[section] {
					open[section] = true
					lines = append(lines, strings.Repeat("  ", depth)+parts[depth]+":")
				}
			}
			value := fmt.Sprint(k.value)
			if rapid.Bool().Draw(t, k.path) {
				value = rapid.SampledFrom([]string{"wrong", "-1", "[1]", "{a: 1}", "''"}).Draw(t, "value")
				want = append(want, fmt.Sprint(len(lines)+1, k.path))
			}
			lines = append(lines, strings.Repeat("  ", len(parts)-1)+parts[len(parts)-1]+": "+value)
		}
		r := newReport("c.yaml")
		build(r, []byte(strings.Join(lines, "\n")), Overrides{})
		var got []string
		for _, p := range r.problems {
			got = append(got, fmt.Sprint(p.Line, p.Path))
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %q\nwant %q", got, want)
		}
	})
}
