package zmtp_test

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

func TestParseEndpoint(t *testing.T) {
	for text, c := range map[string]struct {
		want     zmtp.Endpoint
		wildcard bool
	}{
		"tcp://*:5557":        {zmtp.Endpoint{Network: "tcp", Host: "*", Port: 5557}, true},
		"tcp://0.0.0.0:*":     {zmtp.Endpoint{Network: "tcp", Host: "0.0.0.0"}, true},
		"tcp://[::]:1":        {zmtp.Endpoint{Network: "tcp", Host: "::", Port: 1}, true},
		"tcp://[::1]:65535":   {zmtp.Endpoint{Network: "tcp", Host: "::1", Port: 65535}, false},
		"tcp://vllm-0.svc:80": {zmtp.Endpoint{Network: "tcp", Host: "vllm-0.svc", Port: 80}, false},
		"ipc://*":             {zmtp.Endpoint{Network: "unix", Host: "*"}, false},
		"ipc:///run/kv:1":     {zmtp.Endpoint{Network: "unix", Host: "/run/kv:1"}, false},
	} {
		if got, err := zmtp.ParseEndpoint(text); err != nil || got != c.want || got.Wildcard() != c.wildcard {
			t.Errorf("%s: got %#v (wildcard %v), %v", text, got, got.Wildcard(), err)
		}
	}
	for text, want := range map[string]string{
		"host:5557": "no scheme", "http://host:1": `the scheme "http"`, "inproc://kv": "one process", "ipc://": "no path",
		"tcp://host": "is not tcp://host:port", "tcp://::1:5557": "in brackets", "tcp://:1": "needs a host",
		"tcp://a b:1": "needs a host", "tcp://host:65536": "port from 0", "tcp://host:-1": "port from 0", "tcp://host:1/": "port from 0",
	} {
		if _, err := zmtp.ParseEndpoint(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseEndpoint(f *testing.F) {
	for _, seed := range []string{"tcp://*:5557", "tcp://[fe80::1%eth0]:*", "ipc://@kv", "tcp://a.b:01"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if e, err := zmtp.ParseEndpoint(text); err == nil {
			if again, err := zmtp.ParseEndpoint(e.String()); err != nil || again != e {
				t.Fatalf("%#v became %#v, %v", e, again, err)
			}
		}
	})
}

func TestListenReplacesOnlyAnAbandonedSocketFile(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path has about a hundred bytes at most
	e := zmtp.Endpoint{Network: "unix", Host: "kv"}
	first := must(zmtp.Listen(e))
	if _, err := zmtp.Listen(e); err == nil {
		t.Error("took over a socket in use")
	}
	first.(*net.UnixListener).SetUnlinkOnClose(false)
	first.Close()
	must(zmtp.Listen(e)).Close()

	check(t, os.WriteFile(e.Host, nil, 0o600))
	if _, err := zmtp.Listen(e); err == nil {
		t.Error("replaced a plain file")
	}
}

func TestDialRefusesAnAddressToBind(t *testing.T) {
	for _, text := range []string{"tcp://*:5557", "tcp://127.0.0.1:0"} {
		_, err := zmtp.Dial(t.Context(), must(zmtp.ParseEndpoint(text)), zmtp.Sub, zmtp.Options{})
		if err == nil || !strings.Contains(err.Error(), "address to bind") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
