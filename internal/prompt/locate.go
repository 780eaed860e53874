package prompt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/hub"
)

// Download starts the name of a tokenizer that Locate fetches. The same name without it is read from the cache alone.
const Download = "hf://"

// Locate returns the directory that holds spec's tokenizer. spec is a model directory, org/name[@revision] in the
// local Hugging Face cache, or hf://org/name[@revision]. Only the last uses the network, and may take minutes.
func Locate(spec string) (dir string, err error) {
	if spec == "" {
		return "", errors.New("no tokenizer is named; give a model directory or org/name")
	}
	if name, ok := strings.CutPrefix(spec, Download); ok {
		return download(name)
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
	repo, ok := hub.Parse(spec)
	if !ok {
		return "", fmt.Errorf("there is no directory %q; name a model directory, or org/name in the Hugging Face cache", spec)
	}
	if dir = cachedTokenizer(repo); dir == "" {
		return "", fmt.Errorf("tokenizer %q is neither a directory nor in the Hugging Face cache at %s; "+
			"fix the path, or name it %s to download it", spec, hub.CacheDir(), Download+spec)
	}
	return dir, nil
}

// download settles for the cached copy whenever the hub gives no other, so that a restart does not depend on the hub.
func download(name string) (dir string, err error) {
	repo, ok := hub.Parse(name)
	if !ok {
		return "", fmt.Errorf("tokenizer %q must have the form hf://org/name or hf://org/name@revision", Download+name)
	}
	if dir, err = repo.Download(context.Background()); err == nil {
		return dir, nil
	}
	if dir = cachedTokenizer(repo); dir != "" {
		return dir, nil
	}
	if errors.Is(err, hub.ErrNoTokenizer) {
		err = fmt.Errorf("%w; name the repository that the model was made from, or use %s", err, Engine)
	} else if _, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%w; set HF_HOME to a directory that this user can write to", err)
	}
	return "", fmt.Errorf("tokenizer %s is not in the cache and could not be downloaded: %w", Download+name, err)
}

func cachedTokenizer(repo hub.Repo) string {
	if dir := repo.Cached(); dir != "" && tokenizerFile(dir) != "" {
		return dir
	}
	return ""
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
