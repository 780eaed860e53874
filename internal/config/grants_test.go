package config

import (
	"strings"
	"testing"

	"github.com/inferrail/inferrail/tests/certs"
)

func TestAPatchDoesWithFilesOnlyWhatTheConfigFileDoes(t *testing.T) {
	dir, ca := t.TempDir(), certs.NewCA("ca")
	leaf := ca.Issue("leaf")
	const text = "replicas: [{url: 'a:1', api_key_file: a.key}, {url: 'b:1', api_key_file: b.key}]\nmodels: [{name: m, chat_template: chat.jinja}]\n" +
		"server: {tls: {cert_file: crt, key_file: key, client_ca_file: ca}}\ndiscovery: {dns: [{name: p, url: 'http://pool:1', api_key_file: b.key}]}"
	first, _, err := parseWith(t, dir, text, "a.key", "key-a", "b.key", "key-b", "chat.jinja", "", "crt", leaf.PEM, "key", leaf.KeyPEM, "ca", ca.PEM)
	if err != nil {
		t.Fatal(err)
	}
	bare, _, err := first.Patch([]byte(`{"replicas": [{"url": "c:1"}], "models": null}`), dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, running := range []*Config{first, bare} {
		for patch, want := range map[string]string{
			`{"replicas": [{"url": "c:1", "api_key_file": "a.key"}]}`:          "only to the URL",
			`{"replicas": [{"url": "a:2", "api_key_file": "a.key"}]}`:          "only to the URL",
			`{"replicas": [{"url": "http://a:1/x", "api_key_file": "a.key"}]}`: "only to the URL",
			`{"replicas": [{"url": "a:1", "api_key_file": "b.key"}]}`:          "only to the URL",
			`{"replicas": [{"url": "a:1", "api_key_file": "key"}]}`:            "only to the URL",
			`{"replicas": [{"url": "a:1", "api_key_file": "chat.jinja"}]}`:     "only to the URL",
			`{"models": [{"name": "m", "chat_template": "a.key"}]}`:            "only a file that",
			`{"models": [{"name": "m", "chat_template": "{{/../a.key"}]}`:      "only a file that",
			`{"models": [{"name": "m", "chat_template": "{{/../absent"}]}`:     "only a file that",
			`{"server": {"tls": {"client_ca_file": null}}}`:                    "server.tls: a patch cannot",
			`{"server": {"admin_tls": {"key_file": "key"}}}`:                   "server.admin_tls: a patch cannot",
			`{"upstream": {"cert_file": "crt", "key_file": "key"}}`:            "upstream.key_file: a patch cannot",
			`{"upstream": {"ca_file": "ca"}}`:                                  "upstream.ca_file: a patch cannot",
		} {
			if _, _, err := running.Patch([]byte(patch), dir); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", patch, err, want)
			}
		}
		next, _, err := running.Patch([]byte(`{"replicas": [{"url": "a:1", "api_key_file": "a.key"}, {"url": "pool:1", "api_key_file": "b.key"}],
			"models": [{"name": "m", "chat_template": "chat.jinja"}, {"name": "n", "chat_template": "{{ messages }}</s>"}]}`), dir)
		if err != nil || next.Replicas[0].APIKey != "key-a" || next.Replicas[1].APIKey != "key-b" || next.Discovery.DNS[0].APIKey != "key-b" ||
			next.Server.TLS != first.Server.TLS {
			t.Errorf("got %+v, %v", next, err)
		}
	}
}
