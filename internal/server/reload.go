package server

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/inferrail/inferrail/internal/config"
)

// File is the config file that a server follows, with the flags that win over it.
type File struct {
	path  string
	flags config.Overrides
	seen  []byte // its contents when it was last acted on
	err   error  // of the first reading
	piped bool   // a second reading would find nothing, or never end
	// awaitsFiles is set if those were refused only for the keys or certificates that they name.
	awaitsFiles bool
}

// OpenFile reads a config file. Whatever it holds later counts as a change.
func OpenFile(path string, flags config.Overrides) *File {
	f := &File{path: path, flags: flags}
	if info, err := os.Stat(path); err == nil {
		f.piped = !info.Mode().IsRegular()
	}
	f.seen, f.err = config.Read(path)
	return f
}

// Load is config.Load for what OpenFile has read.
func (f *File) Load() (cfg *config.Config, warnings []string, err error) {
	if f.err != nil {
		return nil, nil, f.err
	}
	return config.Parse(f.path, f.seen, f.flags)
}

// reloads makes one change to the config at a time.
type reloads struct {
	mu   sync.Mutex // guards file, and is held for the whole of a change
	file *File

	applied, unchanged, rejected atomic.Uint64
}

// Follow has the server take up changes to its config file, which is nil if there is none. Call it before Serve.
func (s *Server) Follow(file *File) { s.reloads.file = file }

// Reload reads the config file now, and puts it in effect if it differs from what is.
func (s *Server) Reload() (changed bool, warnings []string, err error) {
	s.reloads.mu.Lock()
	defer s.reloads.mu.Unlock()
	if s.reloads.file == nil {
		return s.change("file", nil, nil, errors.New("the gateway was started without --config, so there is no file to read"))
	}
	if s.reloads.file.piped {
		return s.change("file", nil, nil, errors.New("the config came through a pipe, which cannot be read again: patch it, or restart the gateway"))
	}
	text, err := config.Read(s.reloads.file.path)
	if err != nil {
		return s.change("file", nil, nil, err)
	}
	return s.load(text)
}

func (s *Server) load(text []byte) (changed bool, warnings []string, err error) {
	file := s.reloads.file
	file.seen, file.awaitsFiles = text, false
	if saysNothing(text) {
		return s.change("file", nil, nil, fmt.Errorf("%s is empty, as a file is while it is being written", file.path))
	}
	next, warnings, err := s.current.Load().Reparse(file.path, text, file.flags)
	if refusal, ok := errors.AsType[*config.FileError](err); ok {
		file.awaitsFiles = refusal.InNamedFiles
	}
	return s.change("file", next, warnings, err)
}

// saysNothing reports whether a file has only comments and blank lines. With engines named by flags, it would be valid.
func saysNothing(text []byte) bool {
	for line := range bytes.Lines(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("---"))); len(line) > 0 && line[0] != '#' {
			return false
		}
	}
	return true
}

// Patch applies a JSON merge patch to the config in effect, and leaves the file alone.
func (s *Server) Patch(patch []byte) (changed bool, warnings []string, err error) {
	s.reloads.mu.Lock()
	defer s.reloads.mu.Unlock()
	dir := "."
	if s.reloads.file != nil {
		dir = filepath.Dir(s.reloads.file.path)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return s.change("patch", nil, nil, err)
	}
	next, warnings, err := s.current.Load().Patch(patch, dir)
	return s.change("patch", next, warnings, err)
}

// change counts and logs an attempt, and puts its config in effect unless it has failed already or needs a restart.
func (s *Server) change(source string, next *config.Config, warnings []string, err error) (bool, []string, error) {
	old, changed := s.current.Load(), false
	if err == nil {
		var needRestart []string
		if needRestart, changed = old.Changes(next); len(needRestart) > 0 {
			err = fmt.Errorf("only a restart can change %s: undo that, or restart the gateway", strings.Join(needRestart, ", "))
		} else if next.Generation = old.Generation + 1; changed {
			err = s.apply(next)
		}
	}
	switch {
	case err != nil:
		s.reloads.rejected.Add(1)
		s.log.Error("the new config is refused, and the running one stays: "+err.Error(), "source", source)
		return false, warnings, err
	case changed:
		s.reloads.applied.Add(1)
		if len(old.Tenants) > 0 && len(next.Tenants) == 0 {
			warnings = append(warnings, "no tenant is left, so the client port now takes requests without a key")
		}
		for _, warning := range warnings {
			s.log.Warn(warning)
		}
		s.log.Info("a new config is in effect", "generation", next.Generation, "source", source)
	default:
		s.reloads.unchanged.Add(1)
	}
	return changed, warnings, nil
}

func (s *Server) apply(next *config.Config) error {
	s.catalog.Preload(next)
	// A new replica may need a new authority for its first look.
	early := *s.current.Load()
	early.Upstream = next.Upstream
	s.current.Store(&early)
	if !s.roster.Reconfigure(next.Replicas, func() {
		settings := next.RouterConfig()
		s.dispatcher.Reconfigure(settings, next.Routing.Seed == 0)
		s.current.Store(next)
		s.catalog.Reconfigure(next)
	}) {
		return errors.New("the gateway has stopped")
	}
	return nil
}
