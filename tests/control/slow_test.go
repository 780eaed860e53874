package control_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/inferrail/inferrail/tests/rig"
)

// http2Head is a connection's preface and the headers of a chat whose body is yet to come.
func http2Head(length string, endHeaders bool) string {
	var fields, frames bytes.Buffer
	encoder := hpack.NewEncoder(&fields)
	for _, f := range [][2]string{{":method", "POST"}, {":scheme", "https"}, {":authority", "localhost"}, {":path", rig.ChatPath}, {"content-length", length}} {
		_ = encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]}) // a buffer takes all
	}
	framer := http2.NewFramer(&frames, nil)
	_ = framer.WriteSettings()
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: fields.Bytes(), EndHeaders: endHeaders})
	return http2.ClientPreface + frames.String()
}

func TestAClientThatStallsAtAnyStageIsDropped(t *testing.T) {
	g, _ := prepareTLS(t, serverTLS+", header_read_timeout: 1s, request_timeout: 1s")
	g.run()
	const head, timedOut = "POST " + rig.ChatPath + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n", "did not arrive within"
	var clients sync.WaitGroup
	defer clients.Wait()
	for name, c := range map[string]struct{ protocol, sent, told string }{
		"no handshake":          {"", "", ""},
		"half a handshake":      {"", "\x16\x03\x01\x02\x00\x01", ""},
		"HTTP/1.1 headers":      {"http/1.1", head, ""},
		"HTTP/1.1 body":         {"http/1.1", head + "\r\n{", timedOut},
		"HTTP/2 headers":        {"h2", http2Head("100", false), ""},
		"HTTP/2 body":           {"h2", http2Head("100", true), timedOut},
		"HTTP/2 body of length": {"h2", http2Head("0", true), timedOut},
	} {
		clients.Go(func() {
			var told []byte
			var err error
			// A busy machine can make this client miss a deadline before the stage that it means to stall at.
			for range 10 {
				if told, err = g.stall(c.protocol, c.sent); errors.Is(err, os.ErrDeadlineExceeded) {
					break
				} else if err == nil && strings.Contains(string(told), c.told) {
					return
				}
			}
			t.Errorf("%s: the client was told %q (%v)", name, told, err)
		})
	}
}

// stall sends a text, over TLS unless protocol is empty, and reads until the gateway closes the connection.
func (g *gateway) stall(protocol, text string) ([]byte, error) {
	conn, err := net.Dial("tcp", hostOf(g.URL))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if protocol != "" {
		conn = tls.Client(conn, &tls.Config{RootCAs: g.trust.RootCAs, ServerName: "localhost", NextProtos: []string{protocol}})
	}
	if _, err := io.WriteString(conn, text); err != nil {
		return nil, err
	}
	return io.ReadAll(conn)
}
