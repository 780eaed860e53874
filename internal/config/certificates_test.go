package config

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/tests/certs"
)

const secureConfig = "replicas: [{url: a}]\nserver: {tls: {cert_file: crt, key_file: key, client_ca_file: ca}}\n"

// parseWith writes the files, given as names and texts in turn, and parses a config beside them.
func parseWith(t *testing.T, dir, text string, files ...string) (*Config, []string, error) {
	for i := 0; i < len(files); i += 2 {
		writeFile(t, filepath.Join(dir, files[i]), files[i+1])
	}
	return Parse(filepath.Join(dir, "c.yaml"), []byte(text), Overrides{})
}

func TestAnUnusableCertificateIsNamedWithItsCause(t *testing.T) {
	ca, old := certs.NewCA("ca"), certs.NewCA("old ca", certs.Lasting(-2*time.Hour, -time.Hour))
	good, other := ca.Issue("good"), ca.Issue("other")
	expired, early := ca.Issue("stale", certs.Lasting(-2*time.Hour, -time.Hour)), ca.Issue("early", certs.Lasting(time.Hour, 2*time.Hour))
	client := ca.Issue("client", func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} })
	for _, c := range []struct{ crt, key, ca, want string }{
		{expired.PEM, expired.KeyPEM, ca.PEM, `tls.cert_file: the certificate "stale" expired at ` + expired.Leaf.NotAfter.Format(time.RFC3339)},
		{early.PEM, early.KeyPEM, ca.PEM, `tls.cert_file: the certificate "early" is not valid until`},
		{good.PEM + old.PEM, good.KeyPEM, ca.PEM, `tls.cert_file: the certificate "old ca" expired`},
		{good.PEM, other.KeyPEM, ca.PEM, `tls.key_file: not the key of the certificate "good"`},
		{ca.PEM + good.PEM, good.KeyPEM, ca.PEM, `put it first`},
		{good.KeyPEM, good.PEM, ca.PEM, `tls.key_file: the file holds no private key`},
		{string(good.Leaf.Raw), good.KeyPEM, ca.PEM, `tls.cert_file: the file holds no certificate`},
		{good.PEM + ca.PEM[:200], good.KeyPEM, ca.PEM, `tls.cert_file: a PEM block in the file is cut short`},
		{good.PEM, good.KeyPEM[:100], ca.PEM, `tls.key_file: a PEM block in the file is cut short`},
		{good.PEM, strings.ReplaceAll(good.KeyPEM, "PRIVATE", "ENCRYPTED PRIVATE"), ca.PEM, `locked by a passphrase`},
		{strings.ReplaceAll(good.KeyPEM, "PRIVATE KEY", "CERTIFICATE"), good.KeyPEM, ca.PEM, `certificate 1 of the file cannot be read`},
		{client.PEM, client.KeyPEM, ca.PEM, `"client" is not for a server`},
		{good.PEM, good.KeyPEM, old.PEM, `tls.client_ca_file: the certificate "old ca" expired`},
		{good.PEM, good.KeyPEM, "", `tls.client_ca_file: the file holds no certificate`},
		{strings.Repeat("x", maxCertBytes+1), good.KeyPEM, ca.PEM, `tls.cert_file: cannot read the file (over the limit of 1024 KiB)`},
	} {
		_, _, err := parseWith(t, t.TempDir(), secureConfig, "crt", c.crt, "key", c.key, "ca", c.ca)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), good.KeyPEM[30:60]) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	for text, want := range map[string]string{
		"server: {tls: {cert_file: crt}}":                    "server.tls.key_file: missing",
		"server: {admin_tls: {client_ca_file: crt}}":         "server.admin_tls.cert_file: missing",
		"upstream: {key_file: crt}":                          "upstream.cert_file: missing",
		"upstream: {cert_file: crt, key_file: do-not-print}": "upstream.key_file: cannot read the file (no such file",
	} {
		if _, _, err := parseWith(t, t.TempDir(), "replicas: [{url: a}]\n"+text, "crt", good.PEM); err == nil ||
			!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "do-not-print") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhatStillWorksOnlyWarns(t *testing.T) {
	ca, old := certs.NewCA("ca"), certs.NewCA("old ca", certs.Lasting(-2*time.Hour, -time.Hour))
	bare := ca.Issue("bare", func(c *x509.Certificate) { c.DNSNames, c.IPAddresses = nil, nil })
	text := strings.Replace(secureConfig, "{tls", "{admin_listen: '0.0.0.0:1', admin_token_file: token, tls", 1)
	cfg, warnings, err := parseWith(t, t.TempDir(), text, "crt", bare.PEM, "key", bare.KeyPEM, "ca", old.PEM+ca.PEM, "token", "admin")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"old ca" expired`, "no subjectAltName", "can be guessed"} {
		if !strings.Contains(strings.Join(warnings, "\n"), want) {
			t.Errorf("got %q, want %q", warnings, want)
		}
	}
	if got := cfg.Certificates(); len(got) != 2 || got[1] != (Certificate{"server.tls.client_ca_file", `"ca"`, ca.Leaf.NotAfter}) {
		t.Errorf("got %v", got)
	}
}

func TestAPEMFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	ca := certs.NewCA("ca", certs.Lasting(-time.Hour, time.Hour))
	leaf := ca.Issue("leaf")
	rapid.Check(t, func(t *rapid.T) {
		draw := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "form") }
		text := ""
		for _, block := range []string{leaf.PEM, leaf.KeyPEM, ca.PEM} {
			text += draw("", "\ufeff") + strings.ReplaceAll(strings.TrimSpace(block), "\n", draw("\n", "\r\n", " \n", "\n    ", "\n\n")) + draw("\n", "\nsubject=x\n")
		}
		if rapid.Bool().Draw(t, "joined") {
			text = strings.ReplaceAll(text, "-\n-", "--")
		}
		r := newReport("c.yaml")
		pair, ok := parseKeyPair(r, "upstream", side{}, toUTF8([]byte(text)), toUTF8([]byte(text)))
		if !ok || len(pair.Certificate.Certificate) != 2 || !bytes.Equal(pair.Leaf.Raw, leaf.Leaf.Raw) || !pair.Expiry.Equal(ca.Leaf.NotAfter) {
			t.Fatalf("got %+v, %v", pair, r.problems)
		}
	})
}

func TestACertificateThatExpiresInUseBlocksNoOtherChange(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		ca := certs.NewCA("ca")
		leaf := ca.Issue("leaf", certs.Lasting(0, time.Hour))
		running, _, err := parseWith(t, dir, secureConfig, "crt", leaf.PEM, "key", leaf.KeyPEM, "ca", ca.PEM)
		if err != nil {
			t.Fatal(err)
		}
		chains := [][]*x509.Certificate{{leaf.Leaf, ca.Leaf}}
		if cas := running.Server.TLS.ClientCAs; !cas.Vouch(chains, time.Now()) || cas.Vouch(chains, time.Now().Add(2*time.Hour)) {
			t.Error("a client's chain must be vouched for until it expires, and no longer")
		}
		time.Sleep(2 * time.Hour)
		if _, _, err := parseWith(t, dir, secureConfig); err == nil {
			t.Error("a new gateway would start with it")
		}
		if _, _, err := running.Reparse(filepath.Join(dir, "c.yaml"), []byte(secureConfig+"routing: {seed: 1}"), Overrides{}); err != nil {
			t.Error(err)
		}

		// One that comes early is taken up when its time does.
		next := ca.Issue("next", certs.Lasting(time.Minute, time.Hour))
		writeFile(t, filepath.Join(dir, "crt"), next.PEM)
		writeFile(t, filepath.Join(dir, "key"), next.KeyPEM)
		for _, want := range []string{`"leaf"`, `"next"`} {
			if got, _, err := running.Refresh("c.yaml"); got.Certificates()[0].Name != want || (err == nil) != (want == `"next"`) {
				t.Errorf("got %v (%v), want %s", got.Certificates(), err, want)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestRefreshTakesTheGoodFilesAndLeavesTheRunningConfigAlone(t *testing.T) {
	dir := t.TempDir()
	running, _, err := parseWith(t, dir, "server: {admin_token_file: token}\nreplicas: [{url: a, api_key_file: key}]\n"+
		"discovery: {dns: [{name: p, url: 'http://b:1', api_key_file: key}]}", "token", "first-token", "key", "first-key")
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Join(dir, "token"), "")
	writeFile(t, filepath.Join(dir, "key"), "second-key")
	next, _, err := running.Refresh("c.yaml")
	if needRestart, changed := running.Changes(next); !changed || needRestart != nil || err == nil || !strings.Contains(err.Error(), "admin_token_file") {
		t.Errorf("changed is %t, %q need a restart, and the error is %v", changed, needRestart, err)
	}
	got := fmt.Sprint([]string{string(next.Server.AdminToken), next.EngineKey(&running.Replicas[0]), string(next.Discovery.DNS[0].APIKey),
		running.EngineKey(&running.Replicas[0]), string(running.Replicas[0].APIKey), string(running.Discovery.DNS[0].APIKey)})
	if got != "[first-token second-key second-key first-key first-key first-key]" {
		t.Error(got)
	}
	if shown := fmt.Sprintf("%+v %#v", next, *next); strings.Contains(shown, "second-key") {
		t.Errorf("a key is printed: %s", shown)
	}
}

func TestASecretFromAPipeIsReadOnce(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "token"), 0o600); err != nil {
		t.Fatal(err)
	}
	go func() { _ = os.WriteFile(filepath.Join(dir, "token"), []byte("piped"), 0) }()
	running, _, err := parseWith(t, dir, "server: {admin_token_file: token}\nreplicas: [{url: a}]")
	if err != nil {
		t.Fatal(err)
	}
	if next, _, err := running.Refresh("c.yaml"); err != nil || next.Server.AdminToken != "piped" {
		t.Error(err)
	}
}

func FuzzKeyPair(f *testing.F) {
	ca := certs.NewCA("ca")
	leaf := ca.Issue("line\nbreak", certs.Lasting(-time.Hour, time.Hour))
	f.Add(leaf.PEM+ca.PEM, leaf.KeyPEM)
	f.Add(leaf.PEM, ca.KeyPEM)
	f.Add(ca.PEM[:90], "-----BEGIN PRIVATE KEY-----\nDEK-Info: x\n\n-----END PRIVATE KEY-----")
	f.Fuzz(func(t *testing.T, cert, key string) {
		r := newReport("c.yaml")
		if pair, ok := parseKeyPair(r, "upstream", side{}, cert, key); ok != (len(r.problems) == 0) || ok && pair.PrivateKey == nil {
			t.Fatalf("ok is %t, with %v", ok, r.problems)
		}
		parseAuthorities(r, "upstream.ca_file", cert, x509.NewCertPool())
		for _, p := range append(r.problems, r.warnings...) {
			if strings.ContainsAny(p.Text, "\r\n\x1b") {
				t.Fatalf("a message is not one plain line: %q", p.Text)
			}
		}
	})
}

func TestANewAuthorityForEnginesIsAChangeByItself(t *testing.T) {
	dir, second := t.TempDir(), certs.NewCA("second")
	running, _, err := parseWith(t, dir, "upstream: {ca_file: ca}\nreplicas: [{url: a}]", "ca", certs.NewCA("first").PEM)
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Join(dir, "ca"), second.PEM)
	next, _, err := running.Refresh("c.yaml")
	if needRestart, changed := running.Changes(next); err != nil || !changed || needRestart != nil {
		t.Fatalf("changed is %t, %q need a restart, and the error is %v", changed, needRestart, err)
	}
	trusts := func(c *Config) bool {
		_, err := second.Issue("engine").Leaf.Verify(x509.VerifyOptions{Roots: c.Upstream.TLS().RootCAs})
		return err == nil
	}
	if trusts(running) || !trusts(next) {
		t.Errorf("the new authority is trusted before: %t, and after: %t", trusts(running), trusts(next))
	}
}

func TestARefusalSaysWhetherANamedFileCouldPutItRight(t *testing.T) {
	for text, want := range map[string]bool{
		"replicas: [{url: a, api_key_file: absent}]":                true,
		"replicas: [{url: a, api_key_file: absent, role: neither}]": false,
		"replicas: [": false,
	} {
		_, _, err := parseWith(t, t.TempDir(), text)
		if refusal, ok := errors.AsType[*FileError](err); !ok || refusal.InNamedFiles != want {
			t.Errorf("%s: got %#v, want InNamedFiles to be %t", text, refusal, want)
		}
	}
}
