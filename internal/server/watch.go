package server

import (
	"bytes"
	"context"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

const (
	// settleTime is how long a changed file has to stay the same before it is read, in case it is still being written.
	settleTime = 250 * time.Millisecond
	// patientLooks is how many reload intervals a problem with a secret may last before it is reported. A certificate and
	// its key are often written one after the other.
	patientLooks = 5
)

// keepReloading looks at the config file, and at the keys and certificates that it names, until ctx is done. Reading by
// name follows a ConfigMap's swap of its links.
func (s *Server) keepReloading(ctx context.Context) {
	interval := s.config.Server.ReloadInterval
	if interval == 0 || s.reloads.file == nil {
		return
	}
	var file fileWatch
	var secrets secretsWatch
	for timer := time.NewTimer(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		s.reloads.mu.Lock()
		fileUnsettled, secretsUnsettled := s.followFile(&file), s.followSecrets(&secrets)
		s.reloads.mu.Unlock()
		if fileUnsettled || secretsUnsettled {
			timer.Reset(settleTime)
		} else {
			timer.Reset(interval)
		}
	}
}

// fileWatch is what followFile remembers from one look to the next.
type fileWatch struct {
	pending  []byte // a change that has been seen once
	failures int    // to read it, in a row
}

// followFile acts on the file when its contents have changed. They are compared with what they were, not with the config in
// effect, or a patch would be undone at once. It reports whether there is a change that has yet to settle. The caller holds
// s.reloads.mu.
func (s *Server) followFile(w *fileWatch) (unsettled bool) {
	file := s.reloads.file
	if file.piped {
		return false
	}
	switch text, err := config.Read(file.path); {
	case err != nil:
		// A file that is being replaced may be missing for a moment.
		if w.failures++; w.failures == 2 {
			_, _, _ = s.change("file", nil, nil, err) // it has been logged
		}
	case bytes.Equal(text, file.seen):
		*w = fileWatch{}
		if file.awaitsFiles {
			s.retry(file)
		}
	case w.pending == nil || !bytes.Equal(text, w.pending):
		*w = fileWatch{pending: append([]byte{}, text...)} // not nil, even for an empty file
		return true
	default:
		*w = fileWatch{}
		_, _, _ = s.load(text) // it has been logged
	}
	return false
}

// retry takes up a refused file once it has become valid, as when a certificate arrives after the edit that names it.
func (s *Server) retry(file *File) {
	if next, warnings, err := s.current.Load().Reparse(file.path, file.seen, file.flags); err == nil {
		file.awaitsFiles = false
		_, _, _ = s.change("file", next, warnings, nil) // it has been logged
	}
}

// secretsWatch is what followSecrets remembers from one look to the next.
type secretsWatch struct {
	pending  *config.Config // a change that has been seen once
	problem  string
	since    time.Time // of the problem
	reported bool
}

// followSecrets takes up the keys and certificates that have changed in their files, and keeps any patch. It reports whether
// there is a change that has yet to settle. The caller holds s.reloads.mu.
func (s *Server) followSecrets(w *secretsWatch) (unsettled bool) {
	current := s.current.Load()
	next, warnings, err := current.Refresh(s.reloads.file.path)
	switch {
	case err == nil:
		w.problem = ""
	case err.Error() != w.problem:
		w.problem, w.since, w.reported = err.Error(), time.Now(), false
	case !w.reported && time.Since(w.since) >= patientLooks*s.config.Server.ReloadInterval:
		w.reported = true
		s.reloads.rejected.Add(1)
		s.log.Error("a changed key or certificate is refused, and the running one stays: " + w.problem)
	}
	switch {
	case current.SameSecrets(next):
		w.pending = nil
	case w.pending == nil || !w.pending.SameSecrets(next):
		w.pending = next
	default:
		w.pending = nil
		_, _, _ = s.change("secrets", next, warnings, nil) // it has been logged
	}
	return w.pending != nil
}
