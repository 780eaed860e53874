package config

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A KeyPair is a certificate, its chain and its private key.
type KeyPair struct {
	*tls.Certificate
	// Expiry is the earliest in the chain.
	Expiry time.Time
}

// Authorities are the certificates of one file, trusted to sign others.
type Authorities struct {
	Pool *x509.CertPool
	// Last is the one that expires last.
	Last *x509.Certificate
	own  map[string]bool // by their bytes
}

// Vouch reports whether one of the chains that a handshake has verified still ends at these authorities, and is in date.
func (a *Authorities) Vouch(chains [][]*x509.Certificate, now time.Time) bool {
	return slices.ContainsFunc(chains, func(chain []*x509.Certificate) bool {
		return a.own[string(chain[len(chain)-1].Raw)] && !slices.ContainsFunc(chain, func(c *x509.Certificate) bool { return now.After(c.NotAfter) })
	})
}

// pemBlocks is stricter than pem.Decode, which passes over a block that is damaged or still being written. It forgives
// the indentation that a block brings along from YAML.
func pemBlocks(text string) (blocks []*pem.Block, err error) {
	var rest []byte
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			rest = append(append(rest, line...), '\n')
		}
	}
	// Files that lack a last newline are often joined all the same.
	rest = []byte(strings.ReplaceAll(string(rest), "----------BEGIN ", "-----\n-----BEGIN "))
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	if len(blocks) < max(strings.Count(text, "-----BEGIN "), strings.Count(text, "-----END ")) {
		return nil, errors.New("a PEM block in the file is cut short or damaged: copy the file again")
	}
	return blocks, nil
}

// parseCertificates returns those that it could read, and why it could not read the first of the others.
func parseCertificates(text string) (certs []*x509.Certificate, err error) {
	blocks, err := pemBlocks(text)
	for _, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if cert, bad := x509.ParseCertificate(block.Bytes); bad == nil {
			certs = append(certs, cert)
		} else if err == nil {
			err = fmt.Errorf("certificate %d of the file cannot be read (%.200q): have it issued again", len(certs)+1, bad.Error())
		}
	}
	if len(certs) == 0 && err == nil {
		err = errors.New("the file holds no certificate: give one in PEM form, which starts with -----BEGIN CERTIFICATE-----")
	}
	return certs, err
}

func parseKey(text string) (*pem.Block, error) {
	blocks, err := pemBlocks(text)
	i := slices.IndexFunc(blocks, func(b *pem.Block) bool { return strings.HasSuffix(b.Type, "PRIVATE KEY") })
	switch {
	case err != nil:
		return nil, err
	case i < 0:
		return nil, errors.New("the file holds no private key: give one in PEM form, which starts with -----BEGIN PRIVATE KEY-----")
	case strings.HasPrefix(blocks[i].Type, "ENCRYPTED") || blocks[i].Headers["DEK-Info"] != "":
		return nil, errors.New("the key is locked by a passphrase: save it without one, with 'openssl pkey -in FILE -out NEW'")
	}
	return blocks[i], nil
}

// nameOf is how messages speak of a certificate.
func nameOf(c *x509.Certificate) string {
	switch {
	case c.Subject.CommonName != "":
		return quote(c.Subject.CommonName)
	case len(c.DNSNames) > 0:
		return quote(c.DNSNames[0])
	case len(c.IPAddresses) > 0:
		return quote(c.IPAddresses[0].String())
	case len(c.URIs) > 0:
		return quote(c.URIs[0].String())
	}
	return quote(c.Subject.String())
}

func checkDates(c *x509.Certificate, now time.Time) error {
	if now.After(c.NotAfter) {
		return fmt.Errorf("the certificate %s expired at %s: renew it", nameOf(c), c.NotAfter.UTC().Format(time.RFC3339))
	} else if now.Before(c.NotBefore) {
		return fmt.Errorf("the certificate %s is not valid until %s: wait, or check this machine's clock", nameOf(c), c.NotBefore.UTC().Format(time.RFC3339))
	}
	return nil
}

// A side is the end of a connection that a certificate is for.
type side struct {
	name  string
	usage x509.ExtKeyUsage
}

func parseKeyPair(r *report, section string, of side, certText, keyText string) (*KeyPair, bool) {
	certKey, keyKey := child(section, "cert_file"), child(section, "key_file")
	chain, certErr := parseCertificates(certText)
	key, keyErr := parseKey(keyText)
	if certErr != nil {
		r.failf(certKey, "%v", certErr)
	}
	if keyErr != nil {
		r.failf(keyKey, "%v", keyErr)
	}
	if certErr != nil || keyErr != nil {
		return nil, false
	}
	leaf, pair := chain[0], &KeyPair{Expiry: chain[0].NotAfter}
	var clean []byte
	for _, c := range chain {
		if err := checkDates(c, time.Now()); err != nil {
			r.failf(certKey, "%v", err)
			return nil, false
		} else if c.NotAfter.Before(pair.Expiry) {
			pair.Expiry = c.NotAfter
		}
		clean = append(clean, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	matched, err := tls.X509KeyPair(clean, pem.EncodeToMemory(key))
	if err != nil {
		r.failf(keyKey, "not the key of the certificate %s (%v): name its own key, and put it first in cert_file", nameOf(leaf), err)
		return nil, false
	}
	if len(leaf.ExtKeyUsage) > 0 && !slices.Contains(leaf.ExtKeyUsage, of.usage) && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny) {
		r.failf(certKey, "the certificate %s is not for a %s: have it issued with the extended key usage %[2]sAuth", nameOf(leaf), of.name)
		return nil, false
	}
	if of.usage == x509.ExtKeyUsageServerAuth && len(leaf.DNSNames)+len(leaf.IPAddresses)+len(leaf.URIs) == 0 {
		r.warnf(certKey, "the certificate %s has no subjectAltName, so many clients will refuse it", nameOf(leaf))
	}
	matched.Leaf, pair.Certificate = leaf, &matched
	return pair, true
}

// parseAuthorities adds a file's certificates to pool. Bundles gather old ones, so one good certificate is enough.
func parseAuthorities(r *report, key, text string, pool *x509.CertPool) (*Authorities, bool) {
	certs, problem := parseCertificates(text)
	a, usable := &Authorities{Pool: pool, own: map[string]bool{}}, false
	for _, c := range certs {
		if err := checkDates(c, time.Now()); err == nil {
			usable = true
		} else if problem == nil {
			problem = err
		}
		if a.Last == nil || c.NotAfter.After(a.Last.NotAfter) {
			a.Last = c
		}
		a.own[string(c.Raw)] = true
		pool.AddCert(c)
	}
	if !usable {
		r.failf(key, "%v", problem)
	} else if problem != nil {
		r.warnf(key, "%v", problem)
	}
	return a, usable
}
