// Package admin is the admin port. It imports the gateway's intake, the services, the router core and wire.
package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const explainPrefix = "/admin/explain"

// Admin is the handler of the admin port.
type Admin struct {
	Intake     *gateway.Intake
	Dispatcher *dispatch.Dispatcher
	Token      string // if set, every request must bear it
}

func (a *Admin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !a.authorized(r) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		gateway.Refuse(w, openai.Errorf(http.StatusUnauthorized,
			"Send the token in server.admin_token_file as 'Authorization: Bearer TOKEN'."))
		return
	}
	switch r.URL.Path {
	case explainPrefix + openai.Chat.Path():
		a.explain(w, r, openai.Chat)
	case explainPrefix + openai.Completion.Path():
		a.explain(w, r, openai.Completion)
	default:
		gateway.Refuse(w, openai.Errorf(http.StatusNotFound, "There is no route %.200s. The admin port serves POST %s and POST %s.",
			r.URL.Path, explainPrefix+openai.Chat.Path(), explainPrefix+openai.Completion.Path()))
	}
}

func (a *Admin) authorized(r *http.Request) bool {
	if a.Token == "" {
		return true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Comparing digests hides the token's length too.
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(a.Token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
