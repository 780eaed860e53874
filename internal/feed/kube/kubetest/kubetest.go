// Package kubetest is a stand-in API server for tests, with faults that a real one cannot be made to show. It serves the
// EndpointSlices of one Service, and shares no code with kube. tests/kubernetes uses the real thing.
package kubetest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// The Service that the server knows. The kubeconfig's context is in its namespace.
const (
	Namespace = "inference"
	Service   = "vllm"
)

// Pod is an endpoint, in a slice of its own so that it can have its own port.
type Pod struct {
	Name, UID             string
	Address               string // ip:port
	NotReady, Terminating bool
}

// Server is safe for concurrent use.
type Server struct {
	// Kubeconfig is a file that names the server.
	Kubeconfig string

	http *httptest.Server

	mu       sync.Mutex // guards the rest
	pods     map[string]Pod
	events   []string // the one at i made the resource version i+2, and is "" if it was lost
	news     chan struct{}
	losing   bool
	refusals map[string]int // statuses, by verb
	lists    int
}

// New starts a server whose Service is scaled to zero. It stops with the test.
func New(t testing.TB) *Server {
	s := &Server{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), pods: map[string]Pod{}, news: make(chan struct{}), refusals: map[string]int{}}
	s.http = httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(s.Stop)
	if err := os.WriteFile(s.Kubeconfig, Kubeconfig(s.http.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	return s
}

// Kubeconfig returns the text of one that names a server.
func Kubeconfig(url string) []byte {
	return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c, clusters: [{name: c, cluster: {server: %q}}],
contexts: [{name: c, context: {cluster: c, namespace: %s}}]}`, url, Namespace)
}

// Stop closes the port and every connection.
func (s *Server) Stop() {
	s.http.Config.Close()
	s.http.Close()
}

// Set replaces the pods. Watches hear of those that are new or changed, and then of those that are gone.
func (s *Server) Set(pods ...Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.pods
	s.pods = map[string]Pod{}
	for _, pod := range pods {
		s.pods[pod.Name] = pod
		if before, known := old[pod.Name]; !known {
			s.record("ADDED", pod)
		} else if before != pod {
			s.record("MODIFIED", pod)
		}
		delete(old, pod.Name)
	}
	for _, pod := range old {
		s.record("DELETED", pod)
	}
	s.wake()
}

// LoseEvents makes changes go unheard by watches, which stay open.
func (s *Server) LoseEvents(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.losing = on
}

// Refuse answers the verbs list and watch with these statuses, and 0 is none. A refused watch that is open ends.
func (s *Server) Refuse(list, watch int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals["list"], s.refusals["watch"] = list, watch
	s.wake()
}

// Lists counts the requests to list, refused ones too.
func (s *Server) Lists() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lists
}

func (s *Server) wake() {
	close(s.news)
	s.news = make(chan struct{})
}

func (s *Server) version() string { return strconv.Itoa(len(s.events) + 1) }

func (s *Server) record(kind string, pod Pod) {
	if s.events = append(s.events, ""); !s.losing {
		s.events[len(s.events)-1] = fmt.Sprintf(`{"type":%q,"object":%s}`+"\n", kind, s.sliceOf(pod))
	}
}

func (s *Server) sliceOf(pod Pod) json.RawMessage {
	at := netip.MustParseAddrPort(pod.Address)
	return fmt.Appendf(nil, `{"apiVersion":"discovery.k8s.io/v1","kind":"EndpointSlice","metadata":{"name":%q,"resourceVersion":%q},
"addressType":"IPv4","ports":[{"name":"http","protocol":"TCP","port":%d}],"endpoints":[{"addresses":["%s"],
"conditions":{"ready":%t,"terminating":%t},"targetRef":{"kind":"Pod","name":%[1]q,"uid":%[7]q}}]}`,
		pod.Name, s.version(), at.Port(), at.Addr(), !pod.NotReady && !pod.Terminating, pod.Terminating, pod.UID)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	ours := r.URL.Path == "/apis/discovery.k8s.io/v1/namespaces/"+Namespace+"/endpointslices" &&
		r.FormValue("labelSelector") == "kubernetes.io/service-name="+Service
	s.mu.Lock()
	defer s.mu.Unlock()
	verb := "watch"
	if r.FormValue("watch") != "true" {
		verb = "list"
		s.lists++
	}
	if status := s.refusals[verb]; status != 0 {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"message":"cannot %s"}`, status, verb)
	} else if verb == "watch" {
		s.watch(w, r, ours)
	} else {
		items := []json.RawMessage{}
		if ours {
			items = append(items, json.RawMessage(`{"metadata":{"name":"placeholder"},"addressType":"IPv4","endpoints":null,"ports":null}`))
			for _, name := range slices.Sorted(maps.Keys(s.pods)) {
				items = append(items, s.sliceOf(s.pods[name]))
			}
		}
		text, _ := json.Marshal(items) // they are JSON
		fmt.Fprintf(w, `{"apiVersion":"discovery.k8s.io/v1","kind":"EndpointSliceList","metadata":{"resourceVersion":%q},"items":%s}`, s.version(), text)
	}
}

// watch is called with the lock held, and lets go of it while it waits.
func (s *Server) watch(w http.ResponseWriter, r *http.Request, ours bool) {
	heard, _ := strconv.Atoi(r.FormValue("resourceVersion"))
	for r.Context().Err() == nil && s.refusals["watch"] == 0 {
		for ; ours && heard <= len(s.events); heard++ {
			fmt.Fprint(w, s.events[heard-1])
		}
		w.(http.Flusher).Flush()
		news := s.news
		s.mu.Unlock()
		select {
		case <-news:
		case <-r.Context().Done():
		}
		s.mu.Lock()
	}
}
