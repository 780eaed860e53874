package gateway

import (
	"net/http"
	"strings"

	"github.com/inferrail/inferrail/internal/tenant"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// identify returns the tenant whose key a request bears, which is nil while the config lists none. It takes the key out
// of the request, so that nothing can pass it on.
func (g *Gateway) identify(w http.ResponseWriter, r *http.Request) (*tenant.Tenant, *openai.Error) {
	roll := g.intake.Tenants.Roll()
	if len(roll.Tenants) == 0 {
		return nil, nil
	}
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	given := false
	for _, key := range [...]string{strings.TrimSpace(bearer), r.Header.Get("X-Api-Key")} {
		if key == "" {
			continue
		}
		if t := roll.WithKey(key); t != nil {
			delete(r.Header, "Authorization")
			delete(r.Header, "X-Api-Key")
			delete(r.Header, "Api-Key") // where Azure's clients repeat it
			return t, nil
		}
		given = true
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	if given {
		return nil, openai.Errorf(http.StatusUnauthorized, "The API key is not one that this gateway knows.")
	}
	return nil, openai.Errorf(http.StatusUnauthorized, "The request has no API key. Send one as 'Authorization: Bearer KEY' or 'x-api-key: KEY'.")
}
