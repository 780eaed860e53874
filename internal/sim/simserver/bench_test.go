package simserver_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// BenchmarkRequest compares the simulator at zero latency with a server that only reads the same body, client included.
func BenchmarkRequest(b *testing.B) {
	bare := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer bare.Close()
	simulator := start(b, instant())
	baseline := &sim{url: bare.URL, transport: simulator.transport}
	long := strings.Repeat("the cat sat ", 2700)
	for _, request := range []struct{ name, body string }{
		{"short", chat("hi", `,"max_tokens":16`)},
		{"32KB", chat(long, `,"max_tokens":16`)},
		{"32KB_streamed", chat(long, `,"max_tokens":16`+withUsage)},
	} {
		for i, name := range []string{"baseline", "simulator"} {
			s := []*sim{baseline, simulator}[i]
			b.Run(request.name+"/"+name, func(b *testing.B) {
				s.t = b
				b.ReportAllocs()
				for b.Loop() {
					if resp, body := s.fetch(http.MethodPost, chatPath, request.body); resp.StatusCode != http.StatusOK {
						b.Fatal(body)
					}
				}
			})
		}
	}
}
