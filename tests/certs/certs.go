// Package certs makes authorities and certificates for tests. It imports nothing from this module.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// A Cert is a certificate with its key, also as the texts of their PEM files.
type Cert struct {
	tls.Certificate
	PEM, KeyPEM string
}

// NewCA returns an authority that lasts for a day, unless edits change that.
func NewCA(name string, edits ...func(*x509.Certificate)) *Cert {
	return sign(nil, &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, name, edits)
}

// Issue returns a certificate for a client or a server on loopback.
func (ca *Cert) Issue(name string, edits ...func(*x509.Certificate)) *Cert {
	return sign(ca, &x509.Certificate{DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, name, edits)
}

// Pool trusts the given authorities.
func Pool(cas ...*Cert) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, ca := range cas {
		pool.AddCert(ca.Leaf)
	}
	return pool
}

// Lasting is an edit that sets the dates, counted from now.
func Lasting(from, until time.Duration) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.NotBefore, c.NotAfter = time.Now().Add(from), time.Now().Add(until) }
}

func sign(ca *Cert, template *x509.Certificate, name string, edits []func(*x509.Certificate)) *Cert {
	template.Subject = pkix.Name{CommonName: name}
	Lasting(-time.Hour, 24*time.Hour)(template)
	for _, edit := range edits {
		edit(template)
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	parent, signer := template, any(key)
	if ca != nil {
		parent, signer = ca.Leaf, ca.PrivateKey
	}
	der := must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer))
	return &Cert{
		Certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))},
		PEM:         string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		KeyPEM:      string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})),
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
