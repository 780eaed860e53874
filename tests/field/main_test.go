// Package field_test puts a gateway with default settings between loopback clients and engines that misbehave as real
// ones do. What the engines recorded is the truth; the gateway's own account is read only to know when to go on, or where
// it is itself the subject.
//
// Tests that flood the process or measure its heap run first, one by one. Those that mostly wait then run all at once,
// and beside them the short ones take turns.
package field_test

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

// proxied counts the requests that reach the proxy which the environment names.
var proxied atomic.Int64

func TestMain(m *testing.M) {
	// The command line is parsed later, and wins.
	for name, value := range map[string]string{
		"test.parallel": "128", "rapid.seed": "1", "rapid.nofailfile": "true", "rapid.checks": fmt.Sprint(100 / lighter),
	} {
		must(flag.Set(name, value))
	}
	// net/http reads these once in a process.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		proxied.Add(1)
		w.WriteHeader(http.StatusBadGateway)
	}))
	for name, value := range map[string]string{"HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		must(os.Setenv(name, value))
	}
	code := m.Run()
	proxy.Close()
	if err := goleak.Find(); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

var turn sync.Mutex

// takeTurn makes a parallel test that computes wait for the others that do. All at once they would starve the probes of
// the tests whose time runs fast.
func takeTurn(t *testing.T) {
	turn.Lock()
	t.Cleanup(turn.Unlock)
}

// gate holds engines' work back until the test opens it.
type gate struct {
	opened chan struct{}
	open   func()
}

func newGate() gate {
	c := make(chan struct{})
	return gate{c, sync.OnceFunc(func() { close(c) })}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// spread calls do for 0 to n-1 on so many goroutines.
func spread(n, workers int, do func(i int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	all.Wait()
}

func readString(r io.Reader, n int) (string, error) {
	buffer := make([]byte, n)
	n, err := io.ReadFull(r, buffer)
	return string(buffer[:n]), err
}
