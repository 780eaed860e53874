package kube

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/kube/kubetest"
)

var podA, podB = kubetest.Pod{Name: "a", Address: "127.0.0.1:1"}, kubetest.Pod{Name: "b", Address: "127.0.0.1:2"}

func open(kubeconfig string) (*Service, error) {
	g := config.KubernetesGroup{Name: "g", Service: kubetest.Service, Scheme: "http", Kubeconfig: kubeconfig, Resync: time.Hour}
	return Open(g, slog.New(slog.DiscardHandler))
}

// listener records what Follow says.
type listener struct {
	t *testing.T

	mu       sync.Mutex // guards the rest
	log      bytes.Buffer
	pods     string
	failures int
}

func (l *listener) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.log.Write(p)
}

func follow(t *testing.T, api *kubetest.Server) *listener {
	service, err := open(api.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	l := &listener{t: t}
	locked := func(do func()) {
		l.mu.Lock()
		defer l.mu.Unlock()
		do()
	}
	var running sync.WaitGroup
	running.Go(func() {
		service.Follow(t.Context(), slog.New(slog.NewTextHandler(l, nil)),
			func(set Set) { locked(func() { l.pods = describe(set) }) }, func() { locked(func() { l.failures++ }) })
	})
	t.Cleanup(running.Wait)
	return l
}

// await calls holds with the lock held.
func (l *listener) await(what string, holds func() bool) {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	for deadline := time.Now().Add(time.Minute); !holds(); l.mu.Lock() {
		if time.Now().After(deadline) {
			l.t.Fatalf("waited for %s, but the pods are %q after %d failures, and the log is\n%s", what, l.pods, l.failures, &l.log)
		}
		l.mu.Unlock()
		time.Sleep(5 * time.Millisecond)
	}
}

func (l *listener) awaitPods(want string) {
	l.t.Helper()
	l.await(want, func() bool { return l.pods == want })
}

// awaitLog waits for a log whose lines hold these words, one each.
func (l *listener) awaitLog(words ...string) {
	l.t.Helper()
	l.await(fmt.Sprintf("the lines %q", words), func() bool {
		lines := strings.Split(strings.TrimSpace(l.log.String()), "\n")
		for i, line := range lines {
			if len(lines) != len(words) || !strings.Contains(line, words[i]) {
				return false
			}
		}
		return true
	})
}

func TestOneListAndItsWatchFollowEveryChange(t *testing.T) {
	t.Parallel()
	api := kubetest.New(t)
	api.Set(podA)
	l := follow(t, api)
	l.awaitPods("g/a 127.0.0.1:1")
	api.Set(podA, podB)
	l.awaitPods("g/a 127.0.0.1:1, g/b 127.0.0.1:2")
	api.Set(kubetest.Pod{Name: "a", Address: podA.Address, Terminating: true}, podB)
	l.awaitPods("g/b 127.0.0.1:2")
	api.Set()
	l.awaitPods("")
	if l.awaitLog(""); api.Lists() != 1 {
		t.Errorf("it listed %d times", api.Lists())
	}
}

func TestAFailureKeepsTheSetAndIsLoggedOnce(t *testing.T) {
	t.Parallel()
	for status, words := range map[int]string{
		http.StatusForbidden:           "RBAC is missing: bind the gateway's account to a Role in the namespace inference that may list and watch endpointslices in discovery.k8s.io (cannot list)",
		http.StatusUnauthorized:        "does not accept the gateway's credentials",
		http.StatusNotFound:            "Kubernetes 1.21 or later",
		http.StatusTooManyRequests:     "fails: cannot list",
		http.StatusInternalServerError: "fails: cannot list",
	} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			api := kubetest.New(t)
			api.Set(podA)
			l := follow(t, api)
			l.awaitPods("g/a 127.0.0.1:1")
			api.Set(podB) // so that the watch is known to be open
			l.awaitPods("g/b 127.0.0.1:2")
			api.Refuse(status, status)
			api.Set(podA)
			l.await("the set to outlast the failures", func() bool { return l.failures >= 3 && l.pods == "g/b 127.0.0.1:2" })
			api.Refuse(0, 0)
			l.awaitPods("g/a 127.0.0.1:1")
			l.await("one warning, and its end", func() bool {
				return strings.Count(l.log.String(), words) == 1 && strings.Count(l.log.String(), "watched again") == 1
			})
		})
	}
}

func TestWithoutTheRightToWatchListsKeepUpAndTheVerbIsNamedOnce(t *testing.T) {
	t.Parallel()
	api := kubetest.New(t)
	api.Refuse(0, http.StatusForbidden)
	l := follow(t, api)
	l.await("two failures", func() bool { return l.failures >= 2 })
	api.Set(podA)
	l.awaitPods("g/a 127.0.0.1:1")
	l.awaitLog("(cannot watch)")
}

func TestAServerThatIsGoneIsNamed(t *testing.T) {
	t.Parallel()
	api := kubetest.New(t)
	api.Set(podA)
	l := follow(t, api)
	l.awaitPods("g/a 127.0.0.1:1")
	api.Stop()
	l.await("the set to outlast the server", func() bool {
		return l.failures >= 2 && l.pods != "" && strings.Contains(l.log.String(), "keeping the group's replicas: cannot reach the API server at http://127.0.0.1:")
	})
}

func TestAnAnswerOfAnotherKindIsNoEmptyService(t *testing.T) {
	t.Parallel()
	for _, answer := range []string{`{}`, `{"status":"ok"}`, `<html>`, ``, `{"apiVersion":"v1","kind":"PodList"}`} {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, answer)
		}))
		service, err := open(written(t, kubetest.Kubeconfig(other.URL)))
		if err == nil {
			_, err = service.Pods(context.Background())
		}
		if other.Close(); !strings.Contains(fmt.Sprint(err), "the API server at "+other.URL+" fails") {
			t.Errorf("%s: got %v", answer, err)
		}
	}
}

func written(t *testing.T, text []byte) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCredentialsComeOnlyFromWhereTheConfigSays(t *testing.T) {
	t.Setenv("KUBECONFIG", kubetest.New(t).Kubeconfig)
	for kubeconfig, words := range map[string]string{
		"":                                   "this is not a pod of a cluster: set the group's kubeconfig",
		filepath.Join(t.TempDir(), "absent"): "absent: no such file",
		written(t, []byte("[")):              "cannot read the kubeconfig",
		written(t, nil):                      "has no current context",
		written(t, kubetest.Kubeconfig("")):  "no server found",
	} {
		if _, err := open(kubeconfig); !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestClientGosRemarksAreDebugLinesAndItsErrorsErrors(t *testing.T) {
	t.Parallel()
	l := &listener{t: t}
	log := klogInto(slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug})))
	log.Info("remark")
	log.V(1).Info("detail")
	log.Error(os.ErrClosed, "fault")
	l.awaitLog("level=DEBUG msg=remark", "level=ERROR msg=fault")
}
