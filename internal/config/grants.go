package config

import (
	"bytes"
	"path/filepath"
	"reflect"
	"strings"
)

// noteGrants records what the config file does with files, so that a patch may undo it and later do it again.
func noteGrants(r *report, c *Config) {
	for _, replica := range c.Replicas {
		if replica.APIKeyFile != "" {
			r.files.made().granted[grant{replica.APIKeyFile, replica.URL}] = true
		}
	}
	for _, g := range c.Discovery.DNS {
		if g.APIKeyFile != "" {
			r.files.made().granted[grant{g.APIKeyFile, g.URL}] = true
		}
	}
	for _, m := range c.Models {
		if mayNameAFile(m.ChatTemplate) {
			r.files.made().granted[grant{path: m.ChatTemplate}] = true
		}
	}
}

// mayNameAFile reports whether a chat template is anything but the template's own text. It is opened by its cleaned path,
// in which "{/../file" has lost its brace.
func mayNameAFile(template string) bool {
	return template != "" && !strings.ContainsAny(filepath.Clean(template), "{}\n")
}

// lendFiles gives a patched config what c has read. A patch reads no file of its own choice, and sends no key to an
// address of its own choice: whoever has the admin token need not be trusted with this machine's files.
func (c *Config) lendFiles(r *report, next *Config, dir string) {
	next.files, next.Server.AdminToken = c.files, c.Server.AdminToken
	keep := func(key string, own, patched any) {
		if !c.sameKeys(own, patched) {
			r.failf(key, "a patch cannot change certificates: do that in the config file")
		}
	}
	keep("server.tls", c.Server.TLS, next.Server.TLS)
	keep("server.admin_tls", c.Server.AdminTLS, next.Server.AdminTLS)
	keep("upstream.ca_file", c.Upstream.CAFile, next.Upstream.CAFile)
	keep("upstream.cert_file", c.Upstream.CertFile, next.Upstream.CertFile)
	keep("upstream.key_file", c.Upstream.KeyFile, next.Upstream.KeyFile)
	// Any other difference in these sections needs a restart.
	lendSection(c, c.Server, &next.Server)
	lendSection(c, c.Upstream, &next.Upstream)
	lendSection(c, c.Discovery, &next.Discovery)
	lendSection(c, c.Cluster, &next.Cluster)

	for i := range next.Replicas {
		replica := &next.Replicas[i]
		if replica.APIKeyFile = resolve(replica.APIKeyFile, dir); c.files.grants(grant{replica.APIKeyFile, replica.URL}) {
			replica.APIKey = Secret(c.EngineKey(replica))
		} else if replica.APIKeyFile != "" {
			r.failf(item("replicas", i)+".api_key_file",
				"a patch can send a key only to the URL that the config file sends it to: add this replica in the config file")
		}
	}
	for i, m := range next.Models {
		if mayNameAFile(m.ChatTemplate) && !c.files.grants(grant{path: m.ChatTemplate}) {
			r.failf(item("models", i)+".chat_template",
				"a patch can name only a file that the config file does: give the template's own text, or add the file there")
		}
	}
}

func lendSection[T any](c *Config, own T, patched *T) {
	if c.sameKeys(own, *patched) {
		*patched = own
	}
}

func (c *Config) sameKeys(a, b any) bool {
	return bytes.Equal(c.appendValue(nil, reflect.ValueOf(a)), c.appendValue(nil, reflect.ValueOf(b)))
}
