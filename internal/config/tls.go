package config

import (
	"crypto/x509"
	"time"
)

// TLS is a port's certificate. With the zero value the port speaks plain HTTP.
type TLS struct {
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
	// ClientCAFile, if set, holds the authorities of the certificates that clients must show.
	ClientCAFile string `yaml:"client_ca_file"`
}

// Upstream is how engines are reached.
type Upstream struct {
	HTTP2          bool          `yaml:"http2"`
	ConnectTimeout time.Duration `yaml:"connect_timeout" min:"1ms"`
	// IdleTimeout is under the 5 s at which engines close idle connections, so that we close first.
	IdleTimeout time.Duration `yaml:"idle_timeout" min:"1ms"`
	// MaxIdleConnections is per replica.
	MaxIdleConnections int `yaml:"max_idle_connections"`
	// CAFile holds authorities to trust besides the system's. Load reads it into RootCAs, which is otherwise nil.
	CAFile  string         `yaml:"ca_file"`
	RootCAs *x509.CertPool `yaml:"-"`
	// CertFile and KeyFile are shown to engines that ask for a client certificate.
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
}
