package config

import (
	"bytes"
	"reflect"
	"slices"
)

// isLive reports whether a section or key can change while the gateway runs.
func isLive(path string) bool {
	return slices.Contains([]string{
		"models", "replicas", "tenants", "routing", "health", "retry", "logging.log_prompts",
		"server.tls", "server.admin_tls", "upstream.ca_file", "upstream.cert_file", "upstream.key_file",
	}, path)
}

// Changes compares a config with the next. It returns the keys among the differences that only a restart can change, and
// whether there is any difference at all, in the keys or in the secrets and certificates that they name.
func (c *Config) Changes(next *Config) (needRestart []string, changed bool) {
	same := func(old, now reflect.Value) bool {
		return bytes.Equal(c.appendValue(nil, old), next.appendValue(nil, now))
	}
	for _, section := range fieldsOf(reflect.TypeFor[Config]()) {
		old, now := reflect.ValueOf(c).Elem().FieldByIndex(section.Index), reflect.ValueOf(next).Elem().FieldByIndex(section.Index)
		if same(old, now) {
			continue
		}
		if changed = true; isLive(section.key) {
			continue
		}
		for _, f := range fieldsOf(section.Type) {
			if path := child(section.key, f.key); !isLive(path) && !same(old.FieldByIndex(f.Index), now.FieldByIndex(f.Index)) {
				needRestart = append(needRestart, path)
			}
		}
	}
	if (c.Server.TLS.CertFile == "") != (next.Server.TLS.CertFile == "") {
		needRestart = append(needRestart, "whether there is a server.tls")
	}
	if (c.Server.AdminTLS.CertFile == "") != (next.Server.AdminTLS.CertFile == "") {
		needRestart = append(needRestart, "whether there is a server.admin_tls")
	}
	return needRestart, changed || !c.SameSecrets(next)
}

// SameSecrets reports whether two configs found the same keys and certificates in the same files.
func (c *Config) SameSecrets(other *Config) bool { return c.files.sameContents(other.files) }
