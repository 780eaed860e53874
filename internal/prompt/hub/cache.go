// Package hub reads the Hugging Face cache, and fills it with a repository's tokenizer files in huggingface_hub's own
// layout, so that either can use what the other fetched. It imports nothing from this module.
package hub

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// repoSpec matches name or org/name, and an optional @revision. No part can climb out of the cache.
var repoSpec = regexp.MustCompile(`^((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(\w[\w.-]*(?:/\w[\w.-]*)*))?$`)

// Repo is a model repository at some revision.
type Repo struct {
	name     string
	revision string // a branch, tag or commit, or "" for the main branch
}

// Parse reads org/name[@revision].
func Parse(spec string) (r Repo, ok bool) {
	match := repoSpec.FindStringSubmatch(spec)
	if match == nil {
		return Repo{}, false
	}
	return Repo{match[1], match[2]}, true
}

// CacheDir returns the cache's directory, by huggingface_hub's order of precedence.
func CacheDir() string {
	return cmp.Or(envPath("HF_HUB_CACHE"), envPath("HUGGINGFACE_HUB_CACHE"), filepath.Join(homeDir(), "hub"))
}

func homeDir() string {
	cache := cmp.Or(envPath("XDG_CACHE_HOME"), filepath.Join(userHome(), ".cache"))
	return cmp.Or(envPath("HF_HOME"), filepath.Join(cache, "huggingface"))
}

func envPath(variable string) string {
	path := os.Getenv(variable)
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(userHome(), rest)
	}
	return path
}

func userHome() string {
	home, _ := os.UserHomeDir() // without one, the cache is below the working directory
	return home
}

func (r Repo) dir() string {
	return filepath.Join(CacheDir(), "models--"+strings.ReplaceAll(r.name, "/", "--"))
}

// Cached returns the revision's directory in the cache, or "" if there is none. It never uses the network.
func (r Repo) Cached() string {
	repo, revision := r.dir(), r.revision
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

// setRef points the revision at a commit. It writes nothing if it does so already, since the cache may be read-only.
func (r Repo) setRef(commit string) error {
	revision := cmp.Or(r.revision, "main")
	ref := filepath.Join(r.dir(), "refs", revision)
	if old, _ := os.ReadFile(ref); revision == commit || string(old) == commit {
		return nil
	}
	return writeWhole(filepath.Dir(ref), func(f *os.File) (string, error) {
		_, err := f.WriteString(commit)
		return filepath.Base(ref), err
	})
}

// writeWhole makes a file appear in dir complete or not at all. fill writes it and returns its name.
func writeWhole(dir string, fill func(*os.File) (name string, err error)) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, "*.incomplete")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }() // after the rename there is nothing to remove
	defer f.Close()
	name, err := fill(f)
	if err != nil {
		return err
	}
	_ = f.Chmod(0o644) // for engines that run as another user; some volumes have no modes
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), filepath.Join(dir, name))
}

// link puts a blob into a snapshot: as a relative link, or as a copy where the file system has no links.
func link(blob, path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if target, err := filepath.Rel(dir, blob); err == nil {
		if err := os.Symlink(target, path); err == nil || exists(path) {
			return nil
		}
	}
	return writeWhole(dir, func(f *os.File) (string, error) {
		source, err := os.Open(blob)
		if err != nil {
			return "", err
		}
		defer source.Close()
		_, err = io.Copy(f, source)
		return filepath.Base(path), err
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
