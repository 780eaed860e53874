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
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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

// tb is what testing.T and rapid.T have in common.
type tb interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(string, ...any)
	Errorf(string, ...any)
	Fatalf(string, ...any)
}

const patience = time.Minute

// within polls for a state that nothing announces. It counts its pauses instead of reading the clock, so a busy machine
// stretches the limit as it does the gateway's work.
func within(t tb, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	for paused := time.Duration(0); paused < limit; {
		if holds() {
			return
		}
		pause := min(2*time.Millisecond+paused/2, 200*time.Millisecond) // dozens of tests poll at once
		time.Sleep(pause)
		paused += pause
	}
	if !holds() {
		t.Fatalf("not within %v: %s", limit, what)
	}
}

func eventually(t tb, what string, holds func() bool) {
	t.Helper()
	within(t, patience, what, holds)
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

const bytesPerToken = 4

var corpus = sync.OnceValue(func() string {
	random, words := rand.New(rand.NewPCG(1, 2)), make([]byte, 1<<20)
	for i := range words {
		if words[i] = 'a' + byte(random.IntN(26)); i%bytesPerToken == 0 {
			words[i] = ' '
		}
	}
	return string(words)
})

// text returns about so many tokens, which no other topic's text starts with.
func text(topic any, tokens int) string {
	return fmt.Sprint(topic, ":", corpus()[:tokens*bytesPerToken])
}

func message(role, content string) string {
	return `{"role":"` + role + `","content":"` + content + `"}`
}

func chatBody(model string, stream bool, messages ...string) string {
	return fmt.Sprintf(`{"model":%q,"stream":%t,"messages":[%s]}`, model, stream, strings.Join(messages, ","))
}

// chat is a request to the model that engines serve unless told otherwise.
func chat(name string, stream bool, messages ...string) request {
	if len(messages) == 0 {
		messages = []string{message("user", name)}
	}
	return request{name: name, body: chatBody("m", stream, messages...)}
}

func chatWith(model, name string) request {
	return request{name: name, body: chatBody(model, false, message("user", name))}
}

func named(parts ...any) string {
	return strings.ReplaceAll(strings.TrimSpace(fmt.Sprintln(parts...)), " ", "-")
}

func readString(r io.Reader, n int) (string, error) {
	buffer := make([]byte, n)
	n, err := io.ReadFull(r, buffer)
	return string(buffer[:n]), err
}

const (
	streamed = true
	whole    = false
)
