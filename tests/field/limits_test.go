package field_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// dial opens a client's connection, which lasts no longer than the test.
func (g *gateway) dial() net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
	must(err)
	must(conn.SetDeadline(time.Now().Add(3 * patience)))
	g.background(func() {
		<-g.clients.Done()
		conn.Close()
	})
	return conn
}

// upload sends a request's head, which announces size bytes, and the start of its body.
func upload(conn net.Conn, name string, size int, start string) {
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: gateway\r\nX-Test-Name: %s\r\nContent-Length: %d\r\n\r\n%s", chatPath, name, size, start)
}

func readResponse(conn net.Conn) response {
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return response{err: err}
	}
	body, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, string(body), err}
}

// expired checks that a limit was not applied early, and that the one request which it ended was cancelled upstream.
func expired(f fleet, began time.Time, limit time.Duration) error {
	if waited := time.Since(began); waited < limit-limit/8 {
		return fmt.Errorf("it ended after %v, before its limit of %v", waited, limit)
	}
	visits := f.seen("")
	if len(visits) != 1 {
		return fmt.Errorf("attempts went to %v", f.counts(""))
	}
	eventually(f[0].t, "the engine sees a hang-up", visits[0].hungUp.Load)
	return nil
}

func TestAnUploadThatStopsGetsA408(t *testing.T) {
	t.Parallel()
	scaled(t, 1, func(g *gateway, f fleet, _ func(time.Duration) time.Duration) error {
		began, conn := time.Now(), g.dial()
		upload(conn, "stopped", 1000, `{"model":`)
		got := readResponse(conn)
		if waited := time.Since(began); waited < g.config.Server.RequestTimeout || len(f.seen("")) > 0 {
			return fmt.Errorf("it ended after %v, and the engine got %d requests", waited, len(f.seen("")))
		}
		return isRefusal(got, http.StatusRequestTimeout, "server.request_timeout")
	})
}

func TestAStreamWithNoFirstTokenGetsA504AndIsCancelled(t *testing.T) {
	t.Parallel()
	scaled(t, 1, func(g *gateway, f fleet, _ func(time.Duration) time.Duration) error {
		f.set(doing(onlyCommenting))
		began := time.Now()
		got := g.do(chat("waiting", streamed))
		// After 30 s the head has to go out, and then only an event can carry the status.
		if got.status == http.StatusOK && got.err != nil && strings.Contains(got.body, `"code":504`) && time.Since(began) > 30*time.Second {
			return expired(f, began, g.config.Server.RequestTimeout)
		}
		return errors.Join(isRefusal(got, http.StatusGatewayTimeout, "server.request_timeout"), expired(f, began, g.config.Server.RequestTimeout))
	})
}

func TestAStreamThatStopsIsToldWhyAndCut(t *testing.T) {
	t.Parallel()
	scaled(t, 2, func(g *gateway, f fleet, _ func(time.Duration) time.Duration) error {
		f.set(doing(func(c *call) {
			c.token()
			onlyCommenting(c)
		}))
		began := time.Now()
		got := g.do(chat("stopping", streamed))
		if got.err == nil || !strings.HasPrefix(got.body, tokenEvent) || !strings.Contains(got.body, "server.stream_idle_timeout") ||
			!strings.Contains(got.body, `"code":504`) {
			return fmt.Errorf("got %d %q (%w)", got.status, strings.ReplaceAll(got.body, comment, ""), got.err)
		}
		return expired(f, began, g.config.Server.StreamIdleTimeout)
	})
}
