package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	// secretKind is the kind of use that a token's or key's file has.
	secretKind = "secret"

	maxSecretBytes    = 16 << 10
	minOpenTokenBytes = 16
)

// readFile reads no further than limit, so a huge file or an endless device is refused at once. Its errors leave
// the file's name to the caller.
func readFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	var data []byte
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, limit+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, failure.Err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("over the limit of %d KiB", limit>>10)
	}
	return data, err
}

// readFiles completes a config with all that depends on other files.
func readFiles(r *report, c *Config, dir string) {
	readSecrets(r, c, dir)
	for i := range c.Discovery.Kubernetes {
		g := &c.Discovery.Kubernetes[i]
		g.Kubeconfig = resolve(g.Kubeconfig, dir)
	}
	if r.flags["tokenizer.default"] == "" { // a flag's path starts at the working directory
		c.Tokenizer.Default = resolveIfPath(c.Tokenizer.Default, dir)
	}
	resolvePaths(r, c, dir)
	noteGrants(r, c)
	c.files = r.files.next
	if admin, err := parseListen(c.Server.AdminListen); err == nil && !admin.isLoopback() && c.Server.AdminToken != "" && len(c.Server.AdminToken) < minOpenTokenBytes {
		r.warnf("server.admin_token_file", "a token this short can be guessed from the network: make one with 'openssl rand -hex 24'")
	}
}

// readSecrets reads the files that hold keys and certificates. dir is the config file's folder.
func readSecrets(r *report, c *Config, dir string) {
	c.Server.AdminToken = readSecret(r, "server.admin_token_file", &c.Server.AdminTokenFile, dir)
	for path, s := range c.AllReplicaSettings() {
		s.APIKey = readSecret(r, path+".api_key_file", &s.APIKeyFile, dir)
	}
	c.Cluster.RedisPassword = readSecret(r, "cluster.redis_password_file", &c.Cluster.RedisPasswordFile, dir)
	readPortFiles(r, "server.tls", &c.Server.TLS, dir)
	readPortFiles(r, "server.admin_tls", &c.Server.AdminTLS, dir)
	readUpstreamFiles(r, &c.Upstream, dir)
}

// resolvePaths makes the paths of models and logs independent of the working directory.
func resolvePaths(r *report, c *Config, dir string) {
	for i := range c.Models {
		m := &c.Models[i]
		m.Tokenizer, m.ChatTemplate = resolveIfPath(m.Tokenizer, dir), resolveIfPath(m.ChatTemplate, dir)
	}
	o := &c.Observability
	written := map[string]string{}
	for _, log := range [...]struct {
		key  string
		path *string
	}{{"decision_log.path", &o.DecisionLog.Path}, {"shadow_log", &o.ShadowLog}, {"access_log", &o.AccessLog}, {"recording.path", &o.Recording.Path}} {
		if *log.path == "" || *log.path == Stdout {
			continue
		}
		*log.path = resolve(*log.path, dir)
		if first, twice := written[*log.path]; twice {
			r.failf(child("observability", log.key), "is the same file as %s: give each its own", first)
		}
		written[*log.path] = log.key
	}
}

func resolve(path, dir string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// resolveIfPath leaves alone a value that may be something other than a path: org/name, or a template's own text.
func resolveIfPath(value, dir string) string {
	path := resolve(value, dir)
	first, _, _ := strings.Cut(value, "/")
	if _, err := os.Stat(path); err == nil || first == "." || first == ".." || first == "~" {
		return path
	}
	return value
}

func readSecret(r *report, key string, file *string, dir string) Secret {
	if *file = resolve(*file, dir); *file == "" {
		return ""
	}
	return take(r, secretKind, func(texts []string) (Secret, bool) {
		switch secret := strings.TrimSpace(texts[0]); {
		case secret == "":
			r.failf(key, "the file is empty: put the secret in it")
		case !isVisibleASCII(secret):
			r.failf(key, "the file has several words or lines, or text that is not ASCII: put the secret alone in it")
		default:
			return Secret(secret), true
		}
		return "", false
	}, input{key, *file, maxSecretBytes, "the secret"})
}
