package sweep

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Store is a folder with one file for each finished run. It is safe for concurrent use, by several processes too.
type Store struct{ dir string }

// OpenStore makes the folder if it must, and checks that it takes files before any time is spent on a run.
func OpenStore(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("cannot keep results: %w", err)
	}
	probe, err := os.CreateTemp(dir, partialPattern)
	if err != nil {
		return nil, fmt.Errorf("cannot keep results: %w", err)
	}
	return &Store{dir}, errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// partialPattern names a file that is still being written. No reader of results matches it.
const partialPattern = ".partial-*"

func (s *Store) path(spec Spec) string { return filepath.Join(s.dir, spec.Digest()+".json") }

// Find returns the saved result of a specification. A damaged file counts as none, so its run is done again.
func (s *Store) Find(spec Spec) (Result, bool) {
	text, err := os.ReadFile(s.path(spec))
	if err != nil {
		return Result{}, false
	}
	r, err := ParseResult(text)
	return r, err == nil && r.Spec.Digest() == spec.Digest()
}

// Save writes a result whole or not at all.
func (s *Store) Save(r Result) error {
	text, err := json.Marshal(r, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	f, err := os.CreateTemp(s.dir, partialPattern)
	if err != nil {
		return err
	}
	_, err = f.Write(append(text, '\n'))
	if err = errors.Join(err, f.Chmod(0o644), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), s.path(r.Spec))
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

// Strays lists the JSON files in the folder that belong to none of the runs, such as those of a point since changed.
// A run's result in the other mode is no stray: a report sets the two side by side.
func (s *Store) Strays(runs []Run) ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	known := make(map[string]bool, len(runs))
	for i := range runs {
		spec := runs[i].Spec
		for _, spec.Mode = range []Mode{Virtual, Live} {
			known[spec.Digest()] = true
		}
	}
	var strays []string
	for _, entry := range entries {
		if digest, isJSON := strings.CutSuffix(entry.Name(), ".json"); isJSON && !known[digest] {
			strays = append(strays, entry.Name())
		}
	}
	return strays, nil
}
