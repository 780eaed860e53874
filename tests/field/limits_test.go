package field_test

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/tests/rig"
)

// dial opens a client's connection, which lasts no longer than the test.
func (g *gateway) dial() net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	must(err)
	must(conn.SetDeadline(time.Now().Add(3 * rig.Patience)))
	g.background(func() {
		<-g.clients.Done()
		conn.Close()
	})
	return conn
}

// upload sends a request's head, which announces size bytes, and the start of its body.
func upload(conn net.Conn, name string, size int, start string) {
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: gateway\r\nX-Test-Name: %s\r\nContent-Length: %d\r\n\r\n%s", rig.ChatPath, name, size, start)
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
	rig.Eventually(f[0].t, "the engine sees a hang-up", visits[0].hungUp.Load)
	return nil
}

func TestAnUploadThatStopsGetsA408(t *testing.T) {
	t.Parallel()
	scaled(t, 1, func(g *gateway, f fleet, _ func(time.Duration) time.Duration) error {
		began, conn := time.Now(), g.dial()
		upload(conn, "stopped", 1000, `{"model":`)
		got := rig.Read(http.ReadResponse(bufio.NewReader(conn), nil))
		if waited := time.Since(began); waited < g.Config.Server.RequestTimeout || len(f.seen("")) > 0 {
			return fmt.Errorf("it ended after %v, and the engine got %d requests", waited, len(f.seen("")))
		}
		return got.CheckRefusal(http.StatusRequestTimeout, "server.request_timeout")
	})
}

func TestAStreamWithNoFirstTokenGetsA504AndIsCancelled(t *testing.T) {
	t.Parallel()
	scaled(t, 1, func(g *gateway, f fleet, _ func(time.Duration) time.Duration) error {
		f.set(doing(onlyCommenting))
		began := time.Now()
		got := g.do(chat("waiting", streamed))
		// After 30 s the head has to go out, and then only an event can carry the status.
		if got.Status == http.StatusOK && got.Err != nil && strings.Contains(got.Body, `"code":504`) && time.Since(began) > 30*time.Second {
			return expired(f, began, g.Config.Server.RequestTimeout)
		}
		return errors.Join(got.CheckRefusal(http.StatusGatewayTimeout, "server.request_timeout"), expired(f, began, g.Config.Server.RequestTimeout))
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
		if got.Err == nil || !strings.HasPrefix(got.Body, tokenEvent) || !strings.Contains(got.Body, "server.stream_idle_timeout") ||
			!strings.Contains(got.Body, `"code":504`) {
			return fmt.Errorf("got %d %q (%w)", got.Status, strings.ReplaceAll(got.Body, comment, ""), got.Err)
		}
		return expired(f, began, g.Config.Server.StreamIdleTimeout)
	})
}
