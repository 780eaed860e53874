package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/router/policy"
)

type object = map[string]any

// someText favours what YAML and JSON read differently.
func someText() *rapid.Generator[string] {
	return rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"<<", "null", "~", "no", "1.0", "a: b", "# c", "*x", "\\", "\"", "\t", "\n", "\u007f", "\u0085", "\u2028", "\ufeff", "\ufffe", "😀",
	}))
}

func someJSON(t *rapid.T, depth int) any {
	switch kind := rapid.IntRange(0, 3+2*min(depth, 1)).Draw(t, "kind"); kind {
	case 0:
		return someText().Draw(t, "text")
	case 1:
		return json.Number(rapid.SampledFrom([]string{"0", "1.0", "-2", "1e3", "1E-7", "123456789012345678901234567890"}).Draw(t, "number"))
	case 2:
		return rapid.Bool().Draw(t, "bool")
	case 3:
		return nil
	case 4:
		return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) any { return someJSON(t, depth-1) }), 0, 2).Draw(t, "list")
	}
	return someObject(t, depth-1)
}

func someObject(t *rapid.T, depth int) object {
	return rapid.MapOfN(someText(), rapid.Custom(func(t *rapid.T) any { return someJSON(t, depth) }), 0, 3).Draw(t, "object")
}

// someSection sets some of the numbers and switches of a section, found from its type so that new keys are covered.
func someSection(t *rapid.T, section reflect.Type) object {
	out := object{}
	for _, f := range fieldsOf(section) {
		if f.Type.Kind() == reflect.Struct {
			out[f.key] = someSection(t, f.Type)
		} else if !rapid.Bool().Draw(t, f.key) || strings.Contains(f.key, "ejection_backoff") || f.key == "sample_rate" {
			continue
		}
		switch reflect.Zero(f.Type).Interface().(type) {
		case bool:
			out[f.key] = rapid.Bool().Draw(t, "switch")
		case int:
			out[f.key] = rapid.IntRange(16, 100).Draw(t, "count")
		case int64:
			out[f.key] = rapid.Int64Range(1<<10, 2<<30).Draw(t, "size")
		case uint64:
			out[f.key] = rapid.Uint64().Draw(t, "seed")
		case float64:
			out[f.key] = rapid.Float64Range(0, 0.001).Draw(t, "number")
		case time.Duration:
			out[f.key] = time.Duration(rapid.Int64Range(1e6, 1e16).Draw(t, "duration")).String()
		}
	}
	return out
}

func someExperiments(t *rapid.T, into object) {
	names := rapid.Permutation(policy.Names()).Draw(t, "policies")
	if percent := rapid.IntRange(-50, 100).Draw(t, "percent"); percent >= 0 {
		into["split"] = object{names[0]: percent, names[1]: 100 - percent}
	}
	into["shadow"] = names[:rapid.IntRange(0, 2).Draw(t, "shadows")]
}

// someConfig returns a valid config with no file behind it.
func someConfig(t *rapid.T) *Config {
	root := someSection(t, reflect.TypeFor[Config]())
	someExperiments(t, root["routing"].(object))
	var models, replicas []object
	for i := range rapid.IntRange(0, 2).Draw(t, "models") {
		m := someSection(t, reflect.TypeFor[Model]())
		m["name"], m["aliases"] = fmt.Sprint("org/m", i), []string{fmt.Sprint(i)}
		m["chat_template"], m["cost_model"] = "{{"+someText().Draw(t, "template"), someSection(t, reflect.TypeFor[CostModel]())
		if m["chat_template_kwargs"] = someObject(t, 2); rapid.Bool().Draw(t, "in quotes") {
			m["chat_template_kwargs"] = string(marshal(m["chat_template_kwargs"]))
		}
		someExperiments(t, m)
		models = append(models, m)
	}
	for i := range rapid.IntRange(1, 2).Draw(t, "replicas") {
		r := someSection(t, reflect.TypeFor[Replica]())
		r["url"] = fmt.Sprintf(rapid.SampledFrom([]string{"a:800%d", "https://A/%d/v1/", "http://[::1]:800%d"}).Draw(t, "url"), i)
		replicas = append(replicas, r)
	}
	root["models"], root["replicas"] = models, replicas
	base, _, _ := Parse("", []byte("replicas: [{url: a}]"), Overrides{})
	cfg, _, err := base.Patch(marshal(root), "")
	if err != nil {
		t.Skip(err)
	}
	return cfg
}

func marshal(value any) []byte {
	text, _ := json.Marshal(value)
	return text
}

func TestTheDumpLoadsBackTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cfg := someConfig(t)
		dump := cfg.AppendJSON(nil)
		if !json.Valid(dump) {
			t.Fatalf("not JSON: %s", dump)
		}
		for way, read := range map[string]func() (*Config, []string, error){
			"as a file":            func() (*Config, []string, error) { return Parse("", dump, Overrides{}) },
			"as a patch":           func() (*Config, []string, error) { return cfg.Patch(dump, "") },
			"under an empty patch": func() (*Config, []string, error) { return cfg.Patch([]byte("{}"), "") },
		} {
			back, _, err := read()
			if err != nil {
				t.Fatalf("%s: %v", way, err)
			} else if !reflect.DeepEqual(back.Models, cfg.Models) {
				t.Fatalf("%s:\ngot  %+v\nwant %+v", way, back.Models, cfg.Models)
			} else if _, changed := cfg.Changes(back); changed || !reflect.DeepEqual(back, cfg) {
				t.Fatalf("%s:\ngot  %+v\nwant %+v", way, back, cfg)
			}
		}
	})
}

func parsed(t testing.TB, text string) *Config {
	t.Helper()
	cfg, _, err := Parse("", []byte(text), Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestAPatchMeansWhatTheSameEditOfTheFileDoes(t *testing.T) {
	const fleet = "replicas: [{url: a}]\n"
	for name, c := range map[string]struct{ before, patch, after string }{
		"sections merge":      {"routing: {seed: 1, queue: {max_length: 2}}", `{"routing": {"queue": {"max_wait": "3s"}}}`, "routing: {seed: 1, queue: {max_length: 2, max_wait: 3s}}"},
		"null is the default": {"routing: {seed: 1, kappa: 0.5}\nretry: {max_attempts: 9}", `{"routing": {"kappa": null}, "retry": null}`, "routing: {seed: 1}"},
		"lists are replaced":  {"routing: {shadow: [p2c, random]}", `{"routing": {"shadow": ["kv_aware"]}}`, "routing: {shadow: [kv_aware]}"},
		"null drops an arm":   {"routing: {split: {p2c: 50, random: 50}}", `{"routing": {"split": {"random": null, "kv_aware": 50}}}`, "routing: {split: {p2c: 50, kv_aware: 50}}"},
		"a model follows what it inherits": {
			"models: [{name: m, cost_model: {prefill_token_secs: 0.5}}]", `{"routing": {"cost_model": {"prefill_fixed_secs": 2}}}`,
			"models: [{name: m, cost_model: {prefill_token_secs: 0.5}}]\nrouting: {cost_model: {prefill_fixed_secs: 2}}",
		},
		"a model keeps what it sets, though it was the same": {
			"models: [{name: m, cost_model: {prefill_fixed_secs: 1}}]\nrouting: {cost_model: {prefill_fixed_secs: 1}}",
			`{"routing": {"cost_model": {"prefill_fixed_secs": 2}}}`,
			"models: [{name: m, cost_model: {prefill_fixed_secs: 1}}]\nrouting: {cost_model: {prefill_fixed_secs: 2}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			before := parsed(t, fleet+c.before)
			got, _, err := before.Patch([]byte(c.patch), "")
			if want := parsed(t, fleet+c.after); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v (%v)\nwant %+v", got, err, want)
			} else if !reflect.DeepEqual(before, parsed(t, fleet+c.before)) {
				t.Error("the config that was patched has changed")
			}
		})
	}
}

func TestEveryKeyIsEitherLiveOrNamedAsNeedingARestart(t *testing.T) {
	old := defaults()
	for i, k := range activeKeys(reflect.ValueOf(old).Elem(), "") {
		next := defaults()
		switch v := activeKeys(reflect.ValueOf(next).Elem(), "")[i].value; {
		case v.CanInt():
			v.SetInt(v.Int() + 1)
		case v.CanUint():
			v.SetUint(v.Uint() + 1)
		case v.CanFloat():
			v.SetFloat(v.Float() + 1)
		case v.Kind() == reflect.Bool:
			v.SetBool(!v.Bool())
		case v.Kind() == reflect.String:
			v.SetString(v.String() + "x")
		case v.Kind() == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
		default:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		parts := strings.FieldsFunc(k.path, func(c rune) bool { return c == '.' || c == '[' })
		var want []string
		switch {
		case slices.Contains([]string{"models", "replicas", "tenants", "routing", "health", "retry"}, parts[0]), k.path == "logging.log_prompts":
		case parts[0] == "server" && strings.HasSuffix(parts[1], "tls"):
			if parts[2] == "cert_file" {
				want = []string{"whether there is a server." + parts[1]}
			}
		case parts[0] != "upstream" || !strings.HasSuffix(parts[1], "_file"):
			want = []string{parts[0] + "." + parts[1]}
		}
		if got, changed := old.Changes(next); !changed || !slices.Equal(got, want) {
			t.Errorf("%s: changed is %t and %q need a restart, want %q", k.path, changed, got, want)
		}
	}
}

func FuzzPatch(f *testing.F) {
	base := parsed(f, "replicas: [{url: a}, {url: b}]\nrouting: {split: {p2c: 50, random: 50}}\n"+
		"models: [{name: m, cost_model: {prefill_fixed_secs: 1}, chat_template_kwargs: {a: [1.0, ~]}}]")
	base.Server.AdminToken = "the-token"
	before := base.AppendJSON(nil)
	for _, seed := range []string{
		string(before), `{}`, `[]`, `{"replicas": null}`, `{"routing": {"split": {"p2c": null, "random": 100}, "seed": "7"}}`,
		`{"replicas": [{"url": "c", "api_key_file": "k", "models": "m"}], "<<": {"a": 1}}`, `{"\u001b\n": "\ud800", "x-a": 1e999}`,
		`{"models": [{"name": "n", "chat_template_kwargs": {"<<": {"b": null}}, "cost_model": {}}], "health": {"interval": "1ms"}}`,
	} {
		f.Add([]byte(seed))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, patch []byte) {
		next, warnings, err := base.Patch(patch, dir)
		if !bytes.Equal(base.AppendJSON(nil), before) {
			t.Fatal("the config that was patched has changed")
		}
		if refusal, ok := errors.AsType[*FileError](err); ok {
			for _, p := range refusal.Problems {
				warnings = append(warnings, p.String())
			}
		} else if err != nil {
			t.Fatalf("not a *FileError: %v", err)
		}
		if text := strings.Join(warnings, " "); strings.ContainsAny(text, "\r\n\x1b") {
			t.Fatalf("a message is not one plain line: %q", text)
		} else if err != nil {
			return
		}
		if !json.Valid(patch) || next.Server.AdminToken != base.Server.AdminToken || len(next.Replicas)+len(next.Discovery.DNS) == 0 {
			t.Fatalf("accepted %+v", next)
		}
		again, _, err := next.Patch([]byte("{}"), dir)
		if err != nil {
			t.Fatalf("it can never be patched again: %v", err)
		} else if _, changed := next.Changes(again); changed {
			t.Fatalf("an empty patch changes it:\n%s\n%s", next.AppendJSON(nil), again.AppendJSON(nil))
		}
	})
}

func TestAPatchLeavesTheTokenizerFlagsRelativePathAlone(t *testing.T) {
	running, _, err := Load("", Overrides{URLs: []string{"a"}, Tokenizer: "./models/qwen"})
	if err != nil {
		t.Fatal(err)
	}
	next, _, err := running.Patch([]byte(`{"routing": {"default_policy": "p2c"}}`), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if needRestart, changed := running.Changes(next); !changed || needRestart != nil {
		t.Errorf("changed is %t, and %q need a restart", changed, needRestart)
	}
}
