package config

import (
	"crypto/sha256"
	"maps"
	"os"
	"slices"
)

// A fileSet is what a config has taken from the files that it names. It is nil if there is nothing, and immutable once
// the config is made.
type fileSet struct {
	held map[fileUse]heldValue
	// granted has what the config file does with files, which a patch may do too.
	granted map[grant]bool
}

// A fileUse is one way to read some files, such as a certificate with its key.
type fileUse struct {
	kind  string
	paths [2]string
}

type heldValue struct {
	digest [sha256.Size]byte // of the files' contents
	value  any
}

// A grant is a key file with the URL that its key is sent to, or a chat template's file with no URL.
type grant struct{ path, url string }

func (s *fileSet) lookup(use fileUse) (held heldValue, ok bool) {
	if s != nil {
		held, ok = s.held[use]
	}
	return held, ok
}

func (s *fileSet) grants(g grant) bool { return s != nil && s.granted[g] }

func (s *fileSet) sameContents(other *fileSet) bool {
	if s == nil || other == nil {
		return (s == nil || len(s.held) == 0) && (other == nil || len(other.held) == 0)
	}
	return maps.EqualFunc(s.held, other.held, func(a, b heldValue) bool { return a.digest == b.digest })
}

// A reading makes the fileSet of one config.
type reading struct {
	running *fileSet // that of the config in effect
	next    *fileSet
}

func (f *reading) made() *fileSet {
	if f.next == nil {
		f.next = &fileSet{held: map[fileUse]heldValue{}, granted: map[grant]bool{}}
	}
	return f.next
}

// An input is a file that a key names.
type input struct {
	key, path string
	limit     int64
	holds     string // for messages
}

// take reads one or two files, and has parse make a value of their texts or report why not. Files that are as the running
// config found them are not judged again, so a certificate that has expired in use stands in the way of no other change.
// After a problem, the value is the running one.
func take[T any](r *report, kind string, parse func(texts []string) (T, bool), inputs ...input) T {
	use := fileUse{kind: kind}
	for i, in := range inputs {
		use.paths[i] = in.path
	}
	held, known := r.files.running.lookup(use)
	if !known || !slices.ContainsFunc(inputs, input.isStream) {
		if texts, digest, ok := readInputs(r, inputs); ok && digest != held.digest {
			if value, ok := parse(texts); ok {
				held, known = heldValue{digest, value}, true
			}
		}
	}
	if known {
		r.files.made().held[use] = held
	}
	value, _ := held.value.(T)
	return value
}

// isStream reports whether the input is a pipe or the like, where a second read would find nothing, or never end.
func (in input) isStream() bool {
	info, err := os.Stat(in.path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

func readInputs(r *report, inputs []input) (texts []string, digest [sha256.Size]byte, ok bool) {
	ok = true
	for _, in := range inputs {
		data, err := readFile(in.path, in.limit)
		if err != nil {
			// The file's name stays out of messages, since a common mistake is to put the secret itself in its place.
			r.failf(in.key, "cannot read the file (%v): name one that holds %s, by a path from the config file's folder", err, in.holds)
			ok = false
		}
		texts, digest = append(texts, toUTF8(data)), sha256.Sum256(append(digest[:], data...))
	}
	return texts, digest, ok
}

// Refresh returns the config with the keys and certificates that its files hold now. Those that the error names stay as
// they were, and the others do not wait for them. name is the config file's, for messages.
func (c *Config) Refresh(name string) (next *Config, warnings []string, err error) {
	if c.files == nil {
		return c, nil, nil
	}
	next, r := new(*c), newReport(name)
	next.Replicas = slices.Clone(c.Replicas)
	next.Discovery.DNS, next.Discovery.Kubernetes = slices.Clone(c.Discovery.DNS), slices.Clone(c.Discovery.Kubernetes)
	r.files = reading{c.files, &fileSet{maps.Clone(c.files.held), c.files.granted}}
	readSecrets(r, next, "")
	next.files = r.files.next
	warnings, err = r.result()
	return next, warnings, err
}

// EngineKey returns a replica's key as this config has it. The replica may be of an earlier config.
func (c *Config) EngineKey(replica *Replica) string {
	if held, ok := c.files.lookup(fileUse{secretKind, [2]string{replica.APIKeyFile}}); ok {
		return string(held.value.(Secret))
	}
	return string(replica.APIKey)
}
