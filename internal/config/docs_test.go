package config

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/inferrail/inferrail/internal/router/policy"
)

type key struct {
	path  string
	value reflect.Value
}

// activeKeys lists the keys, looking into the first item of each list of sections.
func activeKeys(section reflect.Value, path string) []key {
	var keys []key
	for _, f := range fieldsOf(section.Type()) {
		switch v, at := section.FieldByIndex(f.Index), child(path, f.key); {
		case v.Kind() == reflect.Struct:
			keys = append(keys, activeKeys(v, at)...)
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct && f.key != "split":
			if v.Len() > 0 {
				keys = append(keys, activeKeys(v.Index(0), item(at, 0))...)
			}
		default:
			keys = append(keys, key{at, v})
		}
	}
	return keys
}

// defaults is what a file gives that has only the keys it must.
func defaults() *Config {
	cfg := Default()
	cfg.Models = []Model{{Name: "Qwen/Qwen3-8B", ChatTemplateContentFormat: "auto"}}
	cfg.Replicas = []Replica{{ID: "127.0.0.1:8000", URL: "http://127.0.0.1:8000"}}
	cfg.Discovery.DNS = []DNSGroup{{Name: "pool", URL: "http://engines.internal:8000", Refresh: defaultRefresh}}
	cfg.Discovery.Kubernetes = []KubernetesGroup{{Name: "pods", Service: "vllm", Scheme: "http", Resync: defaultResync}}
	cfg.Tenants = []Tenant{{Name: "search", KeysSHA256: []string{strings.Repeat("0", 64)}, Priority: "normal", Weight: 1}}
	return cfg
}

func readRepoFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheExampleHasEveryKeyAtItsDefault(t *testing.T) {
	text := readRepoFile(t, "deploy/inferrail.example.yaml")
	got, warnings, err := loadText(t, text, Overrides{})
	if err != nil || len(warnings) > 0 || !reflect.DeepEqual(got, defaults()) {
		t.Fatalf("got  %+v, %q, %v\nwant %+v", got, warnings, err, defaults())
	}
	var tree any
	if err := yaml.Load([]byte(text), &tree); err != nil {
		t.Fatal(err)
	}
	named := map[string]bool{}
	var walk func(v any, path string)
	walk = func(v any, path string) {
		named[path] = true
		switch v := v.(type) {
		case map[string]any:
			for k, inner := range v {
				walk(inner, child(path, k))
			}
		case []any:
			for i, inner := range v {
				walk(inner, item(path, i))
			}
		}
	}
	walk(tree, "")
	for _, k := range activeKeys(reflect.ValueOf(got).Elem(), "") {
		if !named[k.path] {
			t.Errorf("the example lacks %s", k.path)
		}
	}
}

func TestTheDocsHaveEveryKeyAtItsDefault(t *testing.T) {
	doc := readRepoFile(t, "docs/configuration.md")
	rows := regexp.MustCompile("(?m)^\\| `([a-z0-9_.]+)` \\| (?:`([^`]+)`|required) \\|")
	documented := map[string]string{}
	for _, section := range strings.Split(doc, "\n## ") {
		title, _, _ := strings.Cut(section, "\n")
		if title == "models" || title == "replicas" || title == "tenants" || strings.HasPrefix(title, "discovery.") {
			title = item(title, 0)
		}
		for _, row := range rows.FindAllStringSubmatch(section, -1) {
			documented[child(title, row[1])] = row[2]
		}
	}
	for _, k := range activeKeys(reflect.ValueOf(defaults()).Elem(), "") {
		text, ok := documented[k.path]
		delete(documented, k.path)
		if !ok {
			t.Errorf("the docs lack %s", k.path)
			continue
		}
		want := k.value
		if _, name, _ := strings.Cut(k.path, "[0]."); slices.Contains([]string{"name", "url", "id", "service", "keys_sha256"}, name) {
			want = reflect.Zero(want.Type())
		}
		r, got := newReport("docs"), reflect.New(want.Type()).Elem()
		if n, _ := parseYAML(r, []byte(text)); n != nil {
			decode(r, n, got, k.path, "")
		}
		if _, err := r.result(); err != nil || !reflect.DeepEqual(got.Interface(), want.Interface()) {
			t.Errorf("%s: the docs say %s, the default is %v (%v)", k.path, text, want, err)
		}
	}
	for path := range documented {
		t.Errorf("the docs have %s, which is no key", path)
	}
	for _, name := range policy.Names() {
		if !strings.Contains(doc, "`"+name+"`") {
			t.Errorf("the docs lack the policy %s", name)
		}
	}
}

func TestTheDocsExamplesHold(t *testing.T) {
	doc := readRepoFile(t, "docs/configuration.md")
	_, example, _ := strings.Cut(doc, "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	if cfg := mustLoad(t, example); len(cfg.Replicas) != 2 {
		t.Errorf("got %+v", cfg.Replicas)
	}
	writeFile(t, "fleet.yaml", "health:\n  timeout: 5\nreplicas:\n  - url: a\n    max_concurency: 8\n")
	if _, _, err := Load("fleet.yaml", Overrides{}); err == nil || !strings.Contains(doc, err.Error()) {
		t.Errorf("the docs do not show this message: %v", err)
	}
}
