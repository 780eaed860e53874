package prompt

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// repoSpec matches name or org/name, and an optional @revision. No part can climb out of the cache.
var repoSpec = regexp.MustCompile(`^((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(\w[\w.-]*(?:/\w[\w.-]*)*))?$`)

// Locate returns the directory that holds spec's tokenizer. spec is a model directory, or org/name[@revision] in the
// local Hugging Face cache. It never uses the network.
func Locate(spec string) (dir string, err error) {
	if spec == "" {
		return "", errors.New("no tokenizer is named; give a model directory or org/name")
	}
	if repo, ok := strings.CutPrefix(spec, "hf://"); ok {
		name, revision, _ := strings.Cut(repo, "@")
		return "", fmt.Errorf("hf:// is not in this release; run `%s`, then name the tokenizer %s",
			downloadCommand(name, revision), repo)
	}
	info, err := os.Stat(spec)
	switch {
	case err == nil && !info.IsDir():
		return "", fmt.Errorf("tokenizer %q is a file; name the model's directory, such as %q", spec, filepath.Dir(spec))
	case err == nil && tokenizerFile(spec) == "":
		return "", fmt.Errorf("directory %q has no tokenizer.json; copy it there from the model's repository", spec)
	case err == nil:
		return spec, nil
	case errors.Is(err, os.ErrPermission):
		return "", fmt.Errorf("tokenizer: %w; let this user read it", err)
	}
	match := repoSpec.FindStringSubmatch(spec)
	if match == nil {
		return "", fmt.Errorf("there is no directory %q; name a model directory, or org/name in the Hugging Face cache", spec)
	}
	cache := hubCache()
	dir = snapshotDir(filepath.Join(cache, "models--"+strings.ReplaceAll(match[1], "/", "--")), match[2])
	if dir == "" || tokenizerFile(dir) == "" {
		return "", fmt.Errorf("tokenizer %q is neither a directory nor in the Hugging Face cache at %s; fix the path, or run `%s`",
			spec, cache, downloadCommand(match[1], match[2]))
	}
	return dir, nil
}

// tokenizerFile returns the path of dir's tokenizer file, or "" if it has none.
func tokenizerFile(dir string) string {
	for _, name := range [...]string{"tokenizer.json", "tokenizer.json.gz"} {
		path := filepath.Join(dir, name)
		// A file that exists but cannot be examined is reported, with its cause, by whoever reads it.
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			return path
		}
	}
	return ""
}

// hubCache follows huggingface_hub's order of precedence.
func hubCache() string {
	home, _ := os.UserHomeDir() // without one, the paths below are relative and lead nowhere
	for _, place := range [...]struct{ variable, below string }{
		{"HF_HUB_CACHE", ""}, {"HUGGINGFACE_HUB_CACHE", ""}, {"HF_HOME", "hub"}, {"XDG_CACHE_HOME", "huggingface/hub"},
	} {
		dir := os.Getenv(place.variable)
		if rest, ok := strings.CutPrefix(dir, "~/"); ok {
			dir = filepath.Join(home, rest)
		}
		if dir != "" {
			return filepath.Join(dir, place.below)
		}
	}
	return filepath.Join(home, ".cache", "huggingface", "hub")
}

// snapshotDir resolves a branch, tag or commit in a cached repository. It returns "" if there is no such snapshot.
func snapshotDir(repo, revision string) string {
	if revision == "" {
		revision = "main"
		// A download by commit leaves no branch, and an engine still names the model without it.
		if only, _ := os.ReadDir(filepath.Join(repo, "snapshots")); len(only) == 1 {
			return filepath.Join(repo, "snapshots", only[0].Name())
		}
	}
	if commit, err := os.ReadFile(filepath.Join(repo, "refs", revision)); err == nil {
		revision = filepath.Base(strings.TrimSpace(string(commit)))
	}
	dir := filepath.Join(repo, "snapshots", revision)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return ""
	}
	return dir
}

func downloadCommand(repo, revision string) string {
	if revision != "" {
		repo += " --revision " + revision
	}
	return "hf download " + repo + " --include '*.json' --include '*.jinja'"
}
