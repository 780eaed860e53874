// Package admin is the admin port. It imports the gateway's intake, the roster, the services, the router core and wire.
package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	explainPrefix = "/admin/explain"
	replicasPath  = "/admin/replicas"
)

// Parts is what the admin port shows and steers.
type Parts struct {
	Config     *atomic.Pointer[config.Config] // the one in effect
	Intake     *gateway.Intake
	Dispatcher *dispatch.Dispatcher
	Roster     *roster.Roster
	Patch      func(patch []byte) (changed bool, warnings []string, err error)
	Reload     func() (changed bool, warnings []string, err error)
}

// Admin is the handler of the admin port.
type Admin struct {
	Parts
	routes map[string]http.HandlerFunc
	open   map[string]bool // the routes that need no token
}

// New returns the admin port with its own routes.
func New(parts Parts) *Admin {
	a := &Admin{Parts: parts, open: map[string]bool{}}
	a.routes = map[string]http.HandlerFunc{
		"/admin/config":     a.serveConfig,
		"/admin/reload":     a.reload,
		replicasPath + "/":  a.cordon,
		explainPrefix + "/": a.explain,
	}
	Show(a, "/admin/index", a.indexStatus)
	Show(a, "/admin/models", a.listModels)
	Show(a, replicasPath, a.listReplicas)
	return a
}

// Handle adds a route, before any request is served. One under /admin that ends in a slash takes every path below it.
func (a *Admin) Handle(path string, handler http.HandlerFunc) { a.routes[path] = handler }

// Show adds a route that answers a GET with what read returns, as JSON.
func Show[T any](a *Admin, path string, read func() T) {
	a.Handle(path, func(w http.ResponseWriter, r *http.Request) {
		if gateway.Allow(w, r, http.MethodGet, http.MethodHead) {
			writeJSON(w, read())
		}
	})
}

// HandleOpen adds a route that needs no token, and so must tell nothing of this gateway.
func (a *Admin) HandleOpen(path string, handler http.HandlerFunc) {
	a.routes[path], a.open[path] = handler, true
}

func (a *Admin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	token := string(a.Config.Load().Server.AdminToken)
	// A page from elsewhere, open in the operator's browser, must not be able to change anything.
	if new(http.CrossOriginProtection).Check(r) != nil || token == "" && isRebound(r) {
		gateway.Refuse(w, openai.Errorf(http.StatusForbidden,
			"The admin port takes no requests from other sites' pages. Without server.admin_token_file, open it as localhost."))
		return
	}
	if !a.open[r.URL.Path] && !bears(r, token) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		gateway.Refuse(w, openai.Errorf(http.StatusUnauthorized,
			"Send the token in server.admin_token_file as 'Authorization: Bearer TOKEN'."))
		return
	}
	handler := a.routes[r.URL.Path]
	if rest, ok := strings.CutPrefix(r.URL.Path, "/admin/"); ok && handler == nil {
		first, _, _ := strings.Cut(rest, "/")
		handler = a.routes["/admin/"+first+"/"]
	}
	if handler == nil {
		handler = a.noRoute
	}
	handler(w, r)
}

// isRebound reports whether a browser's page sends a request under a name that is not this machine's own. Whoever owns
// that name can point it at loopback, which makes their page one of the same origin.
func isRebound(r *http.Request) bool {
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	_, err = netip.ParseAddr(host)
	fromBrowser := r.Header.Get("Origin") != "" || strings.HasPrefix(r.UserAgent(), "Mozilla/")
	return fromBrowser && err != nil && host != "localhost" && !strings.HasSuffix(host, ".localhost")
}

func bears(r *http.Request, token string) bool {
	if token == "" {
		return true
	}
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Comparing digests hides the token's length too.
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func (a *Admin) noRoute(w http.ResponseWriter, r *http.Request) {
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(a.routes)), func(path string) bool { return a.open[path] && path != "/" })
	gateway.Refuse(w, openai.Errorf(http.StatusNotFound, "There is no route %.200s. The admin port serves %s.", r.URL.Path, strings.Join(paths, ", ")))
}

// writeJSON answers with a value, laid out for a person.
func writeJSON(w http.ResponseWriter, value any) {
	body, err := json.Marshal(value, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true), json.Deterministic(true))
	if err != nil {
		gateway.Refuse(w, openai.Errorf(http.StatusInternalServerError, "The answer could not be written: %v.", err))
		return
	}
	openai.WriteJSON(w, http.StatusOK, append(body, '\n'))
}
