package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
)

const clean = `server:
  max_body_bytes: 2097152
models:
  - name: café/8b
    aliases: [chat]
    chat_template: |
      one
      two
replicas:
  - url: http://a:8000
    max_concurrency: 1000
  - url: http://b:8000
    max_concurrency: 1000
routing:
  kappa: 0.5
  session_affinity: true
health:
  interval: 90s
`

func TestValuesArrive(t *testing.T) {
	want := Default()
	want.Server.MaxBodyBytes = 2 << 20
	want.Models = []Model{{Name: "café/8b", Aliases: []string{"chat"}, ChatTemplate: "one\ntwo\n", ChatTemplateContentFormat: "auto"}}
	want.Replicas = []Replica{
		{ID: "a:8000", URL: "http://a:8000", ReplicaSettings: ReplicaSettings{MaxConcurrency: 1000}},
		{ID: "b:8000", URL: "http://b:8000", ReplicaSettings: ReplicaSettings{MaxConcurrency: 1000}},
	}
	want.Routing.Kappa, want.Routing.SessionAffinity = 0.5, true
	want.Health.Interval = 90 * time.Second
	if got := mustLoad(t, clean); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestOtherSpellingsReadLikeTheCleanFile(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(replace("\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := mustLoad(t, clean)
	for name, text := range map[string]string{
		"BOM":               "\ufeff" + clean,
		"CRLF":              replace("\n", "\r\n"),
		"CR":                replace("\n", "\r"),
		"UTF-16LE":          utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":          utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 and no BOM": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"quotes":            replace("1000", `"1000"`, "0.5", "'0.5'", "true", `"true"`, "90s", `"90s"`, "2097152", `"2097152"`),
		"units":             replace("2097152", "2 MiB", "90s", "1m 30s"),
		"Kubernetes units":  replace("2097152", "2Mi"),
		"as Helm prints":    replace("2097152", "2.097152e+06", "1000", "1e3"),
		"digit groups":      replace("1000", "1_000"),
		"leading zeros":     replace("1000", "01000"),
		"yes":               replace("true", "Yes"),
		"list of one":       replace("[chat]", "chat"),
		"URL forms":         replace("http://a:8000", "a:8000/v1/", "http://b:8000", "HTTP://B:8000/"),
		"document markers":  "---\n" + clean + "---\n",
		"empty sections":    clean + "retry:\nload: {}\nindex: ~\nlogging:\n  level:\ntenants: []\nobservability:\n  shadow_log:\n",
		"merges": "x-a: &a {max_concurrency: 1000, url: z}\nx-b: &b {max_concurrency: 7}\n" +
			replace("max_concurrency: 1000", "<<: [*a, *b]"),
		"aliases": "x-n: &n 1000\n" + replace("1000", "*n"),
	} {
		got, warnings, err := loadText(t, text, Overrides{})
		if err != nil || len(warnings) > 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %q, %v", name, got, warnings, err)
		}
	}
}

func TestURLsAloneAreEnough(t *testing.T) {
	got, warnings, err := Load("", Overrides{URLs: []string{"a:8000/v1", "https://proxy/one", "https://proxy/two"}})
	want := Default()
	want.Replicas = []Replica{
		{ID: "a:8000", URL: "http://a:8000"},
		{ID: "proxy:443/one", URL: "https://proxy/one"},
		{ID: "proxy:443/two", URL: "https://proxy/two"},
	}
	if err != nil || len(warnings) > 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %q, %v", got, warnings, err)
	}
}

func TestFlagsWinOverTheFile(t *testing.T) {
	cfg, warnings, err := loadText(t, `server: {listen: "127.0.0.1:1", admin_listen: "0.0.0.0:2"}
routing: {default_policy: random}
tokenizer: {default: builtin:sim}
replicas: [{url: a}]
models: [{name: m, policy: kv_aware}]
`, Overrides{URLs: []string{"b"}, Listen: ":0", AdminListen: "[::1]:0", Policy: "p2c", Tokenizer: "./here"})
	if err != nil {
		t.Fatal(err)
	}
	got := []string{
		cfg.Server.Listen, cfg.Server.AdminListen, cfg.Routing.DefaultPolicy, cfg.Tokenizer.Default,
		cfg.Replicas[0].URL, cfg.Replicas[1].URL, cfg.Models[0].Policy,
	}
	if want := []string{":0", "[::1]:0", "p2c", "./here", "http://a", "http://b", "kv_aware"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if len(warnings) != 1 || !strings.HasPrefix(warnings[0], "c.yaml:5: models[0].policy: this model keeps its own policy") {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestAModelInheritsTheCostsThatItOmits(t *testing.T) {
	cfg := mustLoad(t, `replicas: [{url: a}]
models:
  - {name: own, cost_model: {prefill_fixed_secs: 0, prefill_pair_secs: 1e-9}}
  - {name: plain}
routing:
  cost_model: {prefill_token_secs: 0.25, prefill_fixed_secs: 2}
`)
	want := CostModel{PrefillTokenSecs: 0.25, PrefillPairSecs: 1e-9, DecodeInterferenceSecs: 0.0001, CPULoadTokenSecs: 5e-6, DiskLoadTokenSecs: 4e-5}
	if *cfg.Models[0].CostModel != want || cfg.Models[1].CostModel != nil {
		t.Errorf("got %+v and %+v", cfg.Models[0].CostModel, cfg.Models[1].CostModel)
	}
}

func TestTemplateKeywordsKeepTheirOrderAndTypes(t *testing.T) {
	for text, want := range map[string]string{
		`{z: False, a: [1, 1.0, .5, 2., 0x10, "7", ~], m: {y: "no", b: "<é>\n"}}`: `{"z":false,"a":[1,1.0,0.5,2.0,16,"7",null],"m":{"y":"no","b":"<é>\n"}}`,
		`{date: 2026-01-02, big: 12345678901234567890, none: {}}`:                 `{"date":"2026-01-02","big":12345678901234567890,"none":{}}`,
		`'{"z": 1.0, "a": true}'`: `{"z":1.0,"a":true}`,
		`{}`:                      ``,
	} {
		cfg := mustLoad(t, "replicas: [{url: a}]\nmodels:\n  - name: m\n    chat_template_kwargs: "+text)
		if got := string(cfg.Models[0].ChatTemplateKwargs); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestSlowScrapesWarnThatReportsGoStale(t *testing.T) {
	_, warnings, err := loadText(t, "replicas: [{url: a}]\nload: {scrape_interval: 1s}\n", Overrides{})
	if err != nil || len(warnings) != 1 || !strings.HasSuffix(warnings[0], "set it to about 2.5s") {
		t.Errorf("got %q, %v", warnings, err)
	}
}

func TestPathsStartAtTheConfigsFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	dir, _ := filepath.Abs("etc")
	writeFile(t, "etc/admin.token", "\ufeffadmin-secret\r\n")
	writeFile(t, "etc/keys/a", "engine-secret\n")
	writeFile(t, "etc/org/here/tokenizer.json", "{}")
	writeFile(t, "etc/chat.jinja", "")
	writeFile(t, "etc/c.yaml", `server: {admin_listen: "0.0.0.0:9090", admin_token_file: admin.token}
replicas: [{url: a, api_key_file: keys/a}]
tokenizer: {default: ./absent}
models:
  - {name: a, tokenizer: org/here, chat_template: chat.jinja}
  - {name: b, tokenizer: org/cached, chat_template: "{{ messages }}"}
`)
	cfg, _, err := Load("etc/c.yaml", Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	got := []string{
		string(cfg.Server.AdminToken), string(cfg.Replicas[0].APIKey), cfg.Tokenizer.Default,
		cfg.Models[0].Tokenizer, cfg.Models[0].ChatTemplate, cfg.Models[1].Tokenizer, cfg.Models[1].ChatTemplate,
	}
	want := []string{
		"admin-secret", "engine-secret", filepath.Join(dir, "absent"),
		filepath.Join(dir, "org/here"), filepath.Join(dir, "chat.jinja"), "org/cached", "{{ messages }}",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestSecretsNeverPrint(t *testing.T) {
	replica := Replica{ID: "shown", ReplicaSettings: ReplicaSettings{APIKey: "swordfish"}}
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&out, verb+verb, replica, replica.APIKey)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "key", replica.APIKey, "replica", replica)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "key", replica.APIKey, "replica", replica)
	asYAML, err := yaml.Dump(replica.APIKey)
	if err != nil || json.NewEncoder(&out).Encode(replica) != nil {
		t.Fatal("cannot encode a secret", err)
	}
	if text := out.String() + string(asYAML); strings.Contains(text, "swordfish") || !strings.Contains(text, "shown") {
		t.Error(text)
	}
}
