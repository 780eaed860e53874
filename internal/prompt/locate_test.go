package prompt

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestLocateReadsTheHubCache(t *testing.T) {
	home := t.TempDir()
	repo := filepath.Join(home, "hub", "models--org--name")
	if err := os.CopyFS(repo, fstest.MapFS{
		"refs/main": {Data: []byte("aaa\n")}, "refs/v2": {Data: []byte("bbb")}, "refs/bare": {Data: []byte("ccc")},
		"snapshots/aaa/tokenizer.json": {}, "snapshots/bbb/tokenizer.json": {}, "snapshots/ccc/config.json": {},
	}); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HF_HUB_CACHE", "")
	t.Setenv("HUGGINGFACE_HUB_CACHE", "")
	t.Setenv("HF_HOME", home)
	for spec, commit := range map[string]string{"org/name": "aaa", "org/name@v2": "bbb", "org/name@bbb": "bbb"} {
		if dir, err := Locate(spec); err != nil || dir != filepath.Join(repo, "snapshots", commit) {
			t.Errorf("%s: %q, %v", spec, dir, err)
		}
	}
	for spec, want := range map[string]string{
		"org/other":         "name it hf://org/other to download it",
		"org/name@bare":     "hf://org/name@bare",
		"org/name@../aaa":   "there is no directory",
		"hf://org/../name":  "must have the form",
		"builtin:other":     "builtin:sim",
		home:                "has no tokenizer.json",
		repo + "/refs/main": "is a file",
	} {
		if _, err := Load(spec, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", spec, err, want)
		}
	}
	pinned := filepath.Join(home, "hub", "models--org--pinned", "snapshots", "ddd")
	if err := os.CopyFS(pinned, fstest.MapFS{"tokenizer.json": {}}); err != nil {
		t.Fatal(err)
	}
	if dir, err := Locate("org/pinned"); err != nil || dir != pinned {
		t.Errorf("a sole snapshot without a branch: %q, %v", dir, err)
	}
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	if dir, err := Locate("org/name"); err == nil {
		t.Errorf("HF_HUB_CACHE must win over HF_HOME, got %s", dir)
	}
}

func TestTemplateFilesWinOverTheConfig(t *testing.T) {
	dir := fstest.MapFS{}
	for _, step := range []struct {
		file, data string
		want       map[string]string
	}{
		{"tokenizer_config.json", `{"chat_template":null}`, map[string]string{}},
		{"tokenizer_config.json", `{"chat_template":[{"name":"tool_use","template":"a"}]}`, map[string]string{"tool_use": "a"}},
		{"chat_template.json", `{"chat_template":"b"}`, map[string]string{"default": "b"}},
		{"chat_template.jinja", "c\n", map[string]string{"default": "c\n"}},
		{"additional_chat_templates/tool_use.jinja", "d", map[string]string{"default": "c\n", "tool_use": "d"}},
	} {
		dir[step.file] = &fstest.MapFile{Data: []byte(step.data)}
		if got, err := ownTemplates(dir); err != nil || !maps.Equal(got, step.want) {
			t.Errorf("with %s: %q, %v", step.file, got, err)
		}
	}
}
