package config

import (
	"crypto/tls"
	"crypto/x509"
	"time"
)

const (
	maxCertBytes = 1 << 20
	maxCABytes   = 4 << 20
)

// TLS is a port's certificate. With the zero value the port speaks plain HTTP.
type TLS struct {
	// Load reads CertFile and KeyFile into KeyPair.
	CertFile string   `yaml:"cert_file"`
	KeyFile  string   `yaml:"key_file"`
	KeyPair  *KeyPair `yaml:"-"`
	// ClientCAFile, if set, holds the authorities of the certificates that clients must show. Load reads it into ClientCAs.
	ClientCAFile string       `yaml:"client_ca_file"`
	ClientCAs    *Authorities `yaml:"-"`
}

// Upstream is how engines are reached.
type Upstream struct {
	HTTP2          bool          `yaml:"http2"`
	ConnectTimeout time.Duration `yaml:"connect_timeout" min:"1ms"`
	// IdleTimeout is under the 5 s at which engines close idle connections, so that we close first.
	IdleTimeout time.Duration `yaml:"idle_timeout" min:"1ms"`
	// MaxIdleConnections is per replica.
	MaxIdleConnections int `yaml:"max_idle_connections"`
	// CAFile holds authorities to trust besides the system's. Load reads it into CAs, which is otherwise nil.
	CAFile string       `yaml:"ca_file"`
	CAs    *Authorities `yaml:"-"`
	// CertFile and KeyFile are shown to engines that ask for a client certificate. Load reads them into KeyPair.
	CertFile string   `yaml:"cert_file"`
	KeyFile  string   `yaml:"key_file"`
	KeyPair  *KeyPair `yaml:"-"`
}

// TLS returns new settings for one connection to an engine.
func (u *Upstream) TLS() *tls.Config {
	settings := new(tls.Config)
	if u.CAs != nil {
		settings.RootCAs = u.CAs.Pool
	}
	if u.KeyPair != nil {
		settings.Certificates = []tls.Certificate{*u.KeyPair.Certificate}
	}
	return settings
}

// A Certificate describes the file that Key names.
type Certificate struct {
	Key string
	// Name is quoted.
	Name   string
	Expiry time.Time
}

// Certificates lists those in use. A file of authorities lasts as long as any of them does.
func (c *Config) Certificates() (list []Certificate) {
	add := func(section string, pair *KeyPair, caKey string, cas *Authorities) {
		if pair != nil {
			list = append(list, Certificate{child(section, "cert_file"), nameOf(pair.Leaf), pair.Expiry})
		}
		if cas != nil {
			list = append(list, Certificate{child(section, caKey), nameOf(cas.Last), cas.Last.NotAfter})
		}
	}
	add("server.tls", c.Server.TLS.KeyPair, "client_ca_file", c.Server.TLS.ClientCAs)
	add("server.admin_tls", c.Server.AdminTLS.KeyPair, "client_ca_file", c.Server.AdminTLS.ClientCAs)
	add("upstream", c.Upstream.KeyPair, "ca_file", c.Upstream.CAs)
	return list
}

func readPortFiles(r *report, section string, t *TLS, dir string) {
	t.KeyPair = readKeyPair(r, section, side{"server", x509.ExtKeyUsageServerAuth}, &t.CertFile, &t.KeyFile, dir)
	t.ClientCAs = readAuthorities(r, child(section, "client_ca_file"), &t.ClientCAFile, dir, false)
	if t.CertFile == "" && t.KeyFile == "" && t.ClientCAFile != "" {
		r.failf(child(section, "cert_file"), "missing: client certificates need TLS, so set cert_file and key_file too")
	}
}

func readUpstreamFiles(r *report, u *Upstream, dir string) {
	u.KeyPair = readKeyPair(r, "upstream", side{"client", x509.ExtKeyUsageClientAuth}, &u.CertFile, &u.KeyFile, dir)
	u.CAs = readAuthorities(r, "upstream.ca_file", &u.CAFile, dir, true)
}

func readKeyPair(r *report, section string, of side, certFile, keyFile *string, dir string) *KeyPair {
	*certFile, *keyFile = resolve(*certFile, dir), resolve(*keyFile, dir)
	cert := input{child(section, "cert_file"), *certFile, maxCertBytes, "a certificate"}
	key := input{child(section, "key_file"), *keyFile, maxCertBytes, "a private key"}
	switch {
	case cert.path != "" && key.path != "":
		return take(r, of.name, func(texts []string) (*KeyPair, bool) { return parseKeyPair(r, section, of, texts[0], texts[1]) }, cert, key)
	case cert.path != "":
		r.failf(key.key, "missing: name the certificate's private key, which may be in the same file")
	case key.path != "":
		r.failf(cert.key, "missing: name the certificate of key_file")
	}
	return nil
}

func readAuthorities(r *report, key string, file *string, dir string, withSystem bool) *Authorities {
	if *file = resolve(*file, dir); *file == "" {
		return nil
	}
	return take(r, key, func(texts []string) (*Authorities, bool) {
		if withSystem {
			if pool, err := x509.SystemCertPool(); err == nil {
				return parseAuthorities(r, key, texts[0], pool)
			}
		}
		return parseAuthorities(r, key, texts[0], x509.NewCertPool())
	}, input{key, *file, maxCABytes, "certificates"})
}
