// Package admin is the admin port. It imports the gateway's intake, the roster, the services, the router core and wire.
package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	explainPrefix = "/admin/explain"
	replicasPath  = "/admin/replicas"
	indexPath     = "/admin/index"
	modelsPath    = "/admin/models"
)

// Admin is the handler of the admin port.
type Admin struct {
	Intake     *gateway.Intake
	Dispatcher *dispatch.Dispatcher
	Roster     *roster.Roster
	Token      string // if set, every request must bear it
}

func (a *Admin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !a.authorized(r) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		gateway.Refuse(w, openai.Errorf(http.StatusUnauthorized,
			"Send the token in server.admin_token_file as 'Authorization: Bearer TOKEN'."))
		return
	}
	// A page from elsewhere, open in the operator's browser, must not be able to change anything.
	if err := new(http.CrossOriginProtection).Check(r); err != nil {
		gateway.Refuse(w, openai.Errorf(http.StatusForbidden, "The admin port takes no requests from other sites' pages."))
		return
	}
	route, explains := strings.CutPrefix(r.URL.Path, explainPrefix)
	if kind, ok := openai.Routes()[route]; ok && explains {
		a.explain(w, r, kind)
	} else if rest, ok := strings.CutPrefix(r.URL.Path, replicasPath+"/"); ok {
		a.cordon(w, r, rest)
	} else if r.URL.Path == replicasPath {
		a.listReplicas(w, r)
	} else if r.URL.Path == indexPath {
		a.showIndex(w, r)
	} else if r.URL.Path == modelsPath {
		a.listModels(w, r)
	} else {
		noRoute(w, r)
	}
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	gateway.Refuse(w, openai.Errorf(http.StatusNotFound, "There is no route %.200s. The admin port serves GET %s, %s and %s, "+
		"POST %[4]s/ID/cordon and /uncordon, and POST %s followed by an inference route.", r.URL.Path, indexPath, modelsPath, replicasPath, explainPrefix))
}

func writeJSON(w http.ResponseWriter, value any) {
	body, err := json.Marshal(value, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		gateway.Refuse(w, openai.Errorf(http.StatusInternalServerError, "The answer could not be written: %v.", err))
		return
	}
	openai.WriteJSON(w, http.StatusOK, append(body, '\n'))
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
