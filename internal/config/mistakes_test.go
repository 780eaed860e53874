package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// loadText loads a config from the file c.yaml in a working directory of its own.
func loadText(t *testing.T, text string, o Overrides) (*Config, []string, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	writeFile(t, "c.yaml", text)
	return Load("c.yaml", o)
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	cfg, _, err := loadText(t, text, Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func badConfigs(t testing.TB) []string {
	t.Helper()
	paths, err := filepath.Glob("testdata/bad/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no bad configs: %v", err)
	}
	return paths
}

// Each archive is the expected message, then c.yaml and any files that it names. UPDATE=1 rewrites the messages.
func TestBadConfigsGetTheirMessages(t *testing.T) {
	for _, path := range badConfigs(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			path, _ := filepath.Abs(path)
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			t.Chdir(t.TempDir())
			for _, f := range archive.Files {
				writeFile(t, f.Name, string(f.Data))
			}
			cfg, _, err := Load("c.yaml", Overrides{})
			if cfg != nil || !errors.As(err, new(*FileError)) || errors.As(err, new(*FlagError)) {
				t.Fatalf("got %v, %v; want only a FileError", cfg, err)
			}
			got := err.Error() + "\n"
			if strings.Contains(got, "do-not-print") {
				t.Errorf("a secret is in the message:\n%s", got)
			}
			if os.Getenv("UPDATE") != "" {
				archive.Comment = []byte(got)
				writeFile(t, path, string(txtar.Format(archive)))
			}
			if got != string(archive.Comment) {
				t.Errorf("got:\n%swant:\n%s", got, archive.Comment)
			}
		})
	}
}

func TestLimits(t *testing.T) {
	const replica = "replicas: [{url: a}]\n"
	for name, c := range map[string]struct{ text, want string }{
		"file":                                  {replica + strings.Repeat("#", maxFileBytes), "over the limit of 1024 KiB"},
		"nesting":                               {replica + "x-a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "c.yaml:2: values nest past"},
		"nesting beyond the parser's own limit": {replica + "x-a: " + strings.Repeat("[", 100_000), "c.yaml:2: values nest past"},
		"one long value, often aliased": {
			"x-a: &a " + strings.Repeat("z", 100_000) + "\nx-b: [" + strings.Repeat("*a,", 200) + "]", "c.yaml:2: aliases expand",
		},
		"one section, often aliased": {"x-a: &a {url: a}\nreplicas: [" + strings.Repeat("*a,", 100_000) + "]", "c.yaml:2: aliases expand"},
		"one mistake, often aliased": {
			"x-a: &a {url: a, ulr: b}\nreplicas: [" + strings.Repeat("*a,", 5000) + "]", "the config has at least 1000 problems:",
		},
		"problems": {"replicas:\n" + strings.Repeat("- url: 1\n", 250), "\nand 50 more"},
		"name":     {replica + "models: [{name: " + strings.Repeat("m", 1025) + "}]", "limit of 1024 bytes"},
		"id":       {"replicas: [{url: a, id: " + strings.Repeat("i", 257) + "}]", "up to 256"},
		"Latin-1":  {replica + "# caf\xe9\n", "c.yaml:2: this line has bytes that are not UTF-8"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, _, err := loadText(t, c.text, Overrides{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %.300v, want %q", err, c.want)
			}
		})
	}
}

func TestRepeatedMistakesStopTheReading(t *testing.T) {
	text := "x-a: &a {url: a"
	for i := range 500 {
		text += fmt.Sprintf(", key_%d: 1", i)
	}
	allocations := func(aliases int) float64 {
		data := []byte(text + "}\nreplicas: [" + strings.Repeat("*a,", aliases) + "]")
		return testing.AllocsPerRun(1, func() { build(newReport("c.yaml"), data, Overrides{}) })
	}
	if few, many := allocations(3), allocations(600); many > 2*few {
		t.Errorf("600 aliases took %v allocations, and 3 took %v", many, few)
	}
}

func TestJoinedFilesMayEachHaveAByteOrderMark(t *testing.T) {
	if cfg := mustLoad(t, "\ufeffreplicas: [{url: a}]\r\n\ufeffretry:\r\n  max_attempts: \"7\"\r\n"); cfg.Retry.MaxAttempts != 7 {
		t.Errorf("got %+v", cfg.Retry)
	}
}

func TestALargeFleetIsWithinTheLimits(t *testing.T) {
	var text strings.Builder
	text.WriteString("x-common: &common {max_concurrency: 128, max_pending: 16, models: [org/some-model-name]}\nreplicas:\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, "  - <<: *common\n    id: node-%d\n    url: http://node-%[1]d.inference.example:8000\n", i)
	}
	if cfg := mustLoad(t, text.String()); len(cfg.Replicas) != 10_000 || cfg.Replicas[9999].MaxPending != 16 {
		t.Errorf("got %d replicas, the last %+v", len(cfg.Replicas), cfg.Replicas[len(cfg.Replicas)-1])
	}
}

func TestBadFlagsAreReportedUnderTheirNames(t *testing.T) {
	engine := []string{"a:8000"}
	for want, o := range map[string]Overrides{
		"no engine: give each engine's URL":                               {},
		`--policy: "p3c" is unknown: did you mean p2c?`:                   {URLs: engine, Policy: "p3c"},
		`--listen: "8080" has no host: write 127.0.0.1:8080`:              {URLs: engine, Listen: "8080"},
		"--listen: port 9090 is also that of server.admin_listen":         {URLs: engine, Listen: "localhost:9090"},
		`--admin-listen: "0.0.0.0:1" opens the admin port`:                {URLs: engine, AdminListen: "0.0.0.0:1"},
		`engine URL 2: "ftp://b" has the scheme "ftp"`:                    {URLs: []string{"a", "ftp://b"}},
		"engine URL 2: http://a is the same engine as engine URL 1":       {URLs: []string{"a", "http://A:80/v1/"}},
		`engine URL 1: "my.yaml" looks like a config file: put --config `: {URLs: []string{"my.yaml"}},
	} {
		_, _, err := Load("", o)
		if !errors.As(err, new(*FlagError)) || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%+v: got %v, want one FlagError that starts %q", o, err, want)
		}
	}
}

func TestFlagAndFileMistakesComeTogether(t *testing.T) {
	_, _, err := loadText(t, "replicas: [{url: a}]\nretry: {backoff: 1}\n", Overrides{URLs: []string{"a"}})
	flag, _ := errors.AsType[*FlagError](err)
	file, _ := errors.AsType[*FileError](err)
	if flag == nil || !strings.Contains(flag.Text, "replicas[0].url (line 1)") || file == nil || file.Problems[0].Line != 2 {
		t.Errorf("got %v", err)
	}
}

func TestAMissingFileIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	if _, _, err := Load("gone.yaml", Overrides{}); err == nil || !strings.HasPrefix(err.Error(), "gone.yaml: cannot read the config (") {
		t.Errorf("got %v", err)
	}
}
