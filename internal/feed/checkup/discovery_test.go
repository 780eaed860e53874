package checkup_test

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"testing"
)

// nameServer gives every name that starts with "example" the address 127.0.0.1, and knows no other.
func nameServer(t *testing.T) string {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go func() {
		const headerBytes, typeA, noSuchName = 12, 1, 3
		for query := make([]byte, 1500); ; {
			_, from, err := conn.ReadFrom(query)
			if err != nil {
				return
			}
			name, rest, _ := bytes.Cut(query[headerBytes:], []byte{0})
			answer := append([]byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[headerBytes:][:len(name)+5]...)
			switch {
			case !bytes.HasPrefix(name, []byte("\x07example")):
				answer[3] |= noSuchName
			case rest[1] == typeA:
				answer[7] = 1
				answer = append(answer, 0xc0, headerBytes, 0, typeA, 0, 1, 0, 0, 0, 5, 0, 4, 127, 0, 0, 1)
			}
			_, _ = conn.WriteTo(answer, from)
		}
	}()
	return conn.LocalAddr().String()
}

func TestAGroupsMembersAreExaminedOverTLSUnderItsName(t *testing.T) {
	engine := newEngine(t, vllm())
	engine.Config.ErrorLog = log.New(io.Discard, "", 0)
	engine.StartTLS() // Its certificate lists example.com.
	authority := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: engine.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	port := engine.Listener.Addr().(*net.TCPAddr).Port
	groups := fmt.Sprintf(`discovery:
  dns:
  - {name: pool, url: "https://example.com:%d", resolver: %[2]q}
  - {name: idle, url: "http://idle.invalid", resolver: %[2]q}
`, port, nameServer(t))

	out, err := examine(t, load(t, "%supstream: {ca_file: %q}", groups, authority))
	if err != nil {
		t.Error(err)
	}
	want(t, out, fmt.Sprintf("pool-127.0.0.1-%d (https://example.com:%[1]d): usable", port), "TLS certificate verified",
		"warning: the DNS group idle gives no engine", "1 of 1 engine can be used")

	out, _ = examine(t, load(t, "%s", groups))
	want(t, out, "UNUSABLE", "upstream.ca_file")
}

func TestAFleetOfNoEngineFails(t *testing.T) {
	out, err := examine(t, load(t, "discovery: {dns: [{name: idle, url: 'http://idle.invalid', resolver: %q}]}", nameServer(t)))
	if err == nil || err.Error() != "no engine was found" {
		t.Errorf("got %v", err)
	}
	want(t, out, "it has no address", "!can be used")
}
