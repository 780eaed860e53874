package server

import (
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

// patientLooks is how many reload intervals a problem with a file may last before it is reported. A certificate and its
// key are often written one after the other.
const patientLooks = 5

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
