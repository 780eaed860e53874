// Package page is the status page: static files that tell nothing of a gateway until their script asks the admin API.
// It imports the gateway, for its refusals.
package page

import (
	"embed"
	"io/fs"
	"net/http"
	"path"

	"github.com/inferrail/inferrail/internal/gateway"
)

// securityPolicy lets the page load and fetch from its own origin alone, and lets nobody frame it. Requiring trusted types,
// and allowing none, makes the browser refuse to parse any string as markup.
const securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed static
var files embed.FS

// Routes returns a handler for each of the page's paths.
func Routes() (map[string]http.HandlerFunc, error) {
	// The system's own table may call a script plain text, and browsers then refuse to run it.
	types := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".json": "application/json", ".svg": "image/svg+xml"}
	names, err := fs.Glob(files, "static/*")
	if err != nil {
		return nil, err
	}
	routes := map[string]http.HandlerFunc{}
	for _, name := range names {
		content, err := files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		route := "/" + name
		if name == "static/index.html" {
			route = "/"
		}
		routes[route] = serve(content, types[path.Ext(name)]+"; charset=utf-8")
	}
	return routes, nil
}

func serve(content []byte, contentType string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !gateway.Allow(w, r, http.MethodGet, http.MethodHead) {
			return
		}
		h := w.Header()
		h.Set("Content-Type", contentType)
		h.Set("Content-Security-Policy", securityPolicy)
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-cache") // an upgrade must not leave old scripts beside a new API
		_, _ = w.Write(content)
	}
}

// Sample returns the chat request that the page offers to explain. It names no model.
func Sample() ([]byte, error) { return files.ReadFile("static/sample.json") }
