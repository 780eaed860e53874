//go:build bench && linux

package stress

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

// echo answers with what a simulator once said, under any prefix of the path. Hundreds of simulators would use up the
// cores that they share with the gateway, which would then back off and look cheap. onScrape, unless nil, is called for
// the metrics page, and reports whether it has answered.
func echo(from engine, onScrape func(http.ResponseWriter) bool) http.Handler {
	pages, c := map[string][]byte{}, newClient(from.b, false)
	for _, r := range [][3]string{{"GET", "/health"}, {"GET", "/metrics"}, {"GET", "/v1/models"}, {"POST", chatPath, string(brief(0).body())}} {
		page, err := c.succeed(r[0], from.url+r[1], r[2])
		if pages[r[1]] = page; err != nil {
			from.b.Fatal(err)
		}
	}
	c.CloseIdleConnections()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for path, page := range pages {
			if !strings.HasSuffix(r.URL.Path, path) {
				continue
			}
			if path != "/metrics" || onScrape == nil || !onScrape(w) {
				w.Header().Set("Content-Length", strconv.Itoa(len(page)))
				_, _ = w.Write(page)
			}
			return
		}
		http.NotFound(w, r)
	})
}

// serve runs a handler in this process, as an engine.
func serve(b *testing.B, handler http.Handler) engine {
	server := httptest.NewServer(handler)
	b.Cleanup(server.Close)
	return engine{process{b: b, url: server.URL}}
}
