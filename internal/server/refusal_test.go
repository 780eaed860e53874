package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestBadRequestsAreRefusedInOpenAIsShape(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, start starter) {
		engine := newMock(t, echo)
		engine.models.Store(`{"id":"m"},{"id":"n"}`)
		g := start(func(c *config.Config) { c.Server.MaxBodyBytes = 100 }, engine.URL)
		for _, c := range []struct {
			method, path, body string
			status             int
			words, allow       string
		}{
			{"POST", rig.ChatPath, `{"model":"m",`, 400, "not valid JSON: it ends after 13 bytes", ""},
			{"POST", rig.ChatPath, ``, 400, "not valid JSON", ""},
			{"POST", rig.ChatPath, `{}`, 400, "must name a `model`. Served here: m, n.", ""},
			{"POST", "/v1/completions", `{"model":"<b>\n"}`, 404, "The model `<b>\n` does not exist", ""},
			{"POST", rig.ChatPath, `{"model":"m"}` + strings.Repeat(" ", 88), 413, "server.max_body_bytes, 100 bytes", ""},
			{"GET", rig.ChatPath, ``, 405, "takes POST, not GET", "POST"},
			{"POST", "/v1/models", ``, 405, "takes GET or HEAD", "GET, HEAD"},
			{"POST", "/reset_prefix_cache", ``, 404, "no route /reset_prefix_cache", ""},
			{"POST", rig.ChatPath + "/../../../invocations", `{"model":"m"}`, 404, "no route", ""},
			{"POST", "/admin/explain" + rig.ChatPath, `{"model":"m"}`, 404, "no route", ""},
		} {
			r := g.Do(c.method, g.URL+c.path, c.body)
			if refused(t, r, c.status, c.words); r.Header.Get("Allow") != c.allow || r.Header.Get("X-Request-Id") == "" {
				t.Errorf("%s %s: %v", c.method, c.path, r.Header)
			}
		}
		refused(t, g.Chat(hello, "Content-Encoding", "gzip"), 415, "uncompressed")
		if engine.requests.Load() != 0 {
			t.Error("a refused request reached the engine")
		}
		if r := g.Chat(`{"model":"m"}` + strings.Repeat(" ", 87)); r.Status != http.StatusOK {
			t.Errorf("a body of exactly the limit: %+v", r)
		}
	})
}

// raw sends bytes as they are, and reads the first response, interim or not.
func (g *gateway) raw(request string) rig.Response {
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	if err != nil {
		return rig.Response{Err: err}
	}
	defer conn.Close()
	if _, err := fmt.Fprint(conn, "POST "+rig.ChatPath+" HTTP/1.1\r\nHost: x\r\n"+request); err != nil {
		return rig.Response{Err: err}
	}
	return rig.Read(http.ReadResponse(bufio.NewReader(conn), nil))
}

func TestUploadsAreBounded(t *testing.T) {
	g := start(t, func(c *config.Config) {
		c.Server.MaxBodyBytes, c.Server.RequestTimeout = 100, 200*time.Millisecond
	}, newMock(t, echo).URL)
	refused(t, g.raw("Content-Length: 101\r\nExpect: 100-continue\r\n\r\n"), 413, "max_body_bytes")
	refused(t, g.raw("Transfer-Encoding: chunked\r\n\r\n65\r\n"+strings.Repeat(" ", 101)+"\r\n0\r\n\r\n"), 413, "max_body_bytes")
	refused(t, g.raw("Content-Length: 50\r\n\r\n{"), 408, "server.request_timeout")
	if r := g.raw("Content-Length: 50\r\nExpect: 100-continue\r\n\r\n"); r.Status != http.StatusContinue {
		t.Errorf("%+v", r)
	}
}

func TestNoUsableReplicaIsA503(t *testing.T) {
	closed := rig.Listen(t, rig.AnyPort)
	closed.Close()
	url := "http://" + closed.Addr().String()

	g := start(t, nil, url)
	refused(t, g.Chat(hello), 503, "No engine has listed a model yet")
	refused(t, g.get("/ready"), 503, "No replica is healthy")
	if r := g.get("/health"); r.Status != http.StatusOK {
		t.Errorf("%+v", r)
	}
	if log := g.Log(); strings.Count(log, "replica=r0") != 1 || !strings.Contains(log, "start the engine") {
		t.Error("an unreachable engine should get one line that says what to do")
	}

	g = start(t, func(c *config.Config) { c.Replicas[0].Models = []string{"m"} }, url)
	refused(t, g.Chat(hello), 503, "no replica that serves it is healthy")
}

func TestAFullFleetIsA503(t *testing.T) {
	engine := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		send(w, "data: 1\n\n")
		hang(w, r)
	})
	g := start(t, func(c *config.Config) { c.Replicas[0].MaxConcurrency = 1 }, engine.URL)
	g.openStream("")
	refused(t, g.Chat(hello), 503, "max_concurrency")
}

func TestARefusalReachesAClientThatSendsEverythingFirst(t *testing.T) {
	g := start(t, func(c *config.Config) { c.Server.MaxBodyBytes = 100 }, newMock(t, echo).URL)
	const size = 32 << 20
	refused(t, g.raw(fmt.Sprintf("Content-Length: %d\r\n\r\n%s", size, strings.Repeat(" ", size))), 413, "max_body_bytes")
	refused(t, g.raw(fmt.Sprintf("Content-Length: %d\r\n\r\n", size)), 413, "max_body_bytes")
}

func TestAStalledBodyHoldsNoConnectionOnAnyRoute(t *testing.T) {
	g := start(t, func(c *config.Config) { c.Server.RequestTimeout = 50 * time.Millisecond }, newMock(t, echo).URL)
	for _, url := range []string{g.URL, g.Admin} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		rig.Must(t, err)
		fmt.Fprint(conn, "POST /nowhere HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{")
		if all, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(all), "HTTP/1.1 404") {
			t.Errorf("%q, %v", all, err)
		}
		conn.Close()
	}
}
