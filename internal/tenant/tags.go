package tenant

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

const (
	responsePrefix = "resp_"
	tagBytes       = 16
)

// tag is a digest of the parts, in hex. It needs no secret: clients cannot send an engine one of their own making.
func tag(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(h.Sum(nil)[:tagBytes])
}

// Salt returns the cache_salt that an engine gets in place of the client's own, which may be "". Tenants that are not
// isolated agree on it. It is the same in every gateway, and outlasts a change of keys.
func (t *Tenant) Salt(own string) string {
	if t.IsolateCache {
		return tag("salt", t.Name, own)
	}
	return tag("salt", "", own)
}

// NewResponseID returns an id for a stored response from which any gateway can tell that it is this tenant's.
func (t *Tenant) NewResponseID() string {
	var random [tagBytes]byte
	_, _ = rand.Read(random[:]) // it never fails
	nonce := hex.EncodeToString(random[:])
	return responsePrefix + nonce + tag("response", t.Name, nonce)[:tagBytes]
}

// Made reports whether id came from the tenant's NewResponseID.
func (t *Tenant) Made(id string) bool {
	rest, ok := strings.CutPrefix(id, responsePrefix)
	return ok && len(rest) == 3*tagBytes && rest[2*tagBytes:] == tag("response", t.Name, rest[:2*tagBytes])[:tagBytes]
}
