package field_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inferrail/inferrail/tests/rig"
)

// habits are how an engine acts. A test may change them while it runs.
type habits struct {
	models  []string // "base/adapter" lists an adapter of that base
	health  http.HandlerFunc
	infer   func(*call)
	key     string
	tls     *tls.Config
	forgets bool // it records no visit

	metrics      bool
	kvUsage      float64
	kvBlocks     int
	outside      int // requests that others have sent it
	pagePadding  []byte
	pageDuration time.Duration
}

type habit func(*habits)

func serving(models ...string) habit  { return func(h *habits) { h.models = models } }
func doing(infer func(*call)) habit   { return func(h *habits) { h.infer = infer } }
func probed(f http.HandlerFunc) habit { return func(h *habits) { h.health = f } }
func withMetrics(h *habits)           { h.metrics = true }

func passing(http.ResponseWriter, *http.Request)     {}
func failing(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }

// engine stands for vLLM, and shares no code with the gateway or the simulator. It has no metrics unless asked.
type engine struct {
	t        rig.TB
	id, addr string

	probes, listings, scrapes, unauthorized atomic.Int64
	running, mostRunning, tokens            atomic.Int64

	mu     sync.Mutex // guards the rest
	habits habits
	server *http.Server
	visits []*visit
}

// visit is an engine's record of one request.
type visit struct {
	engine             *engine
	name, method, path string
	model, conn, host  string
	header             http.Header
	body               string // unless it is long
	size               int
	sum                uint32
	misdirected        bool // the engine did not serve its model
	reused             bool // its connection had carried another
	hungUp             atomic.Bool
	ended              chan struct{}
}

// ownAddress is one whose port nothing else can take while its server is down.
func ownAddress() string { return rig.OwnHost() + ":0" }

func newEngine(t rig.TB, id, address string, changes ...habit) *engine {
	l := rig.Listen(t, address)
	e := &engine{t: t, id: id, addr: l.Addr().String()}
	e.habits = habits{models: []string{"m"}, health: passing, infer: (*call).answer, kvBlocks: 1 << 18}
	e.set(changes...)
	e.serve(l)
	t.Cleanup(e.kill)
	return e
}

func (e *engine) set(changes ...habit) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, change := range changes {
		change(&e.habits)
	}
}

type connKey struct{}

type connection struct {
	net.Conn
	requests atomic.Int64
}

func (e *engine) serve(l net.Listener) {
	server := &http.Server{
		Handler: e, IdleTimeout: 5 * time.Second, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, &connection{Conn: c})
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.server = server; e.habits.tls != nil {
		l = tls.NewListener(l, e.habits.tls)
	}
	accepting := make(chan struct{})
	server.BaseContext = func(net.Listener) context.Context { close(accepting); return context.Background() }
	go func() { _ = server.Serve(l) }() // it ends by being killed
	<-accepting
}

// kill closes the port and every connection, as the end of a process does.
func (e *engine) kill() {
	e.mu.Lock()
	server := e.server
	e.mu.Unlock()
	server.Close()
}

// restart starts a new process at the same address.
func (e *engine) restart(changes ...habit) {
	e.kill()
	e.set(changes...)
	e.tokens.Store(0)
	l, err := net.Listen("tcp", e.addr)
	must(err)
	e.serve(l)
}

func (e *engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	h := e.habits
	e.mu.Unlock()
	switch {
	case h.key != "" && strings.HasPrefix(r.URL.Path, "/v1") && r.Header.Get("Authorization") != "Bearer "+h.key:
		e.unauthorized.Add(1)
		http.Error(w, `{"error":"Unauthorized"}`, http.StatusUnauthorized)
	case r.URL.Path == "/health":
		e.probes.Add(1)
		h.health(w, r)
	case r.URL.Path == "/v1/models":
		e.listings.Add(1)
		listModels(w, h.models)
	case r.URL.Path == "/metrics" && h.metrics:
		e.writeMetrics(w, &h)
	case r.Method == http.MethodGet && !strings.HasPrefix(r.URL.Path, "/v1/responses/") && !strings.HasSuffix(r.URL.Path, ".png"):
		http.NotFound(w, r)
	default:
		e.infer(w, r, &h)
	}
}

func listModels(w io.Writer, models []string) {
	cards := make([]string, len(models))
	for i, name := range models {
		cards[i] = fmt.Sprintf(`{"id":%q,"object":"model","owned_by":"vllm","max_model_len":262144,"parent":null}`, name)
		if base, adapter, ok := strings.Cut(name, "/"); ok {
			cards[i] = fmt.Sprintf(`{"id":%q,"object":"model","owned_by":"vllm","parent":%q}`, adapter, base)
		}
	}
	fmt.Fprintf(w, `{"object":"list","data":[%s]}`, strings.Join(cards, ","))
}

func (e *engine) writeMetrics(w io.Writer, h *habits) {
	e.scrapes.Add(1)
	time.Sleep(h.pageDuration)
	_, _ = w.Write(h.pagePadding)
	fmt.Fprintf(w, `vllm:num_requests_running{engine="0",model_name="m"} %d
vllm:num_requests_waiting{engine="0",model_name="m"} %d
vllm:kv_cache_usage_perc{engine="0",model_name="m"} %g
vllm:generation_tokens_total{engine="0",model_name="m"} %d
vllm:cache_config_info{block_size="16",enable_prefix_caching="True",engine="0",num_gpu_blocks="%d"} 1
`, e.running.Load()+int64(h.outside/2), h.outside-h.outside/2, h.kvUsage, e.tokens.Load(), h.kvBlocks)
}

var (
	opening   = regexp.MustCompile(`^\{"model":"([\w-]*)","stream":(true|false)`)
	keptBytes = 64 << 10
)

func (e *engine) infer(w http.ResponseWriter, r *http.Request, h *habits) {
	var kept bytes.Buffer
	sum := crc32.NewIEEE()
	first, _ := io.CopyN(io.MultiWriter(&kept, sum), r.Body, int64(keptBytes))
	rest, _ := io.Copy(sum, r.Body)
	conn := r.Context().Value(connKey{}).(*connection)
	c := &call{w: w, r: r, socket: conn.Conn, visit: &visit{
		engine: e, name: r.Header.Get("X-Test-Name"), method: r.Method, path: r.URL.RequestURI(), header: r.Header,
		conn: r.RemoteAddr, host: r.Host, size: int(first + rest), sum: sum.Sum32(), reused: conn.requests.Add(1) > 1,
		ended: make(chan struct{}),
	}}
	defer close(c.ended)
	if rest == 0 {
		c.body = kept.String()
	}
	if found := opening.FindSubmatch(kept.Bytes()[:min(first, 64)]); found != nil {
		c.model, c.stream = string(found[1]), string(found[2]) == "true"
		c.misdirected = !slices.ContainsFunc(h.models, func(m string) bool { return m[strings.Index(m, "/")+1:] == c.model })
	}
	running := e.running.Add(1)
	defer e.running.Add(-1)
	e.mu.Lock()
	if e.mostRunning.Store(max(running, e.mostRunning.Load())); !h.forgets {
		e.visits = append(e.visits, c.visit)
	}
	e.mu.Unlock()
	if c.misdirected {
		c.refuse(http.StatusNotFound)
		return
	}
	h.infer(c)
}

// seen returns the visits whose names start with prefix.
func (e *engine) seen(prefix string) []*visit {
	return e.matching(func(name string) bool { return strings.HasPrefix(name, prefix) })
}

func (e *engine) matching(wanted func(name string) bool) (found []*visit) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, v := range e.visits {
		if wanted(v.name) {
			found = append(found, v)
		}
	}
	return found
}

// fleet is engines named e0, e1 and so on.
type fleet []*engine

func newFleet(t rig.TB, n int, changes ...habit) (f fleet) {
	for i := range n {
		f = append(f, newEngine(t, fmt.Sprint("e", i), ownAddress(), changes...))
	}
	return f
}

func (f fleet) set(changes ...habit) {
	for _, e := range f {
		e.set(changes...)
	}
}

func (f fleet) seen(prefix string) (found []*visit) {
	for _, e := range f {
		found = append(found, e.seen(prefix)...)
	}
	return found
}

func (f fleet) counts(prefix string) (counts []int) {
	for _, e := range f {
		counts = append(counts, len(e.seen(prefix)))
	}
	return counts
}

func (f fleet) attempts(name string) (found []*visit) {
	for _, e := range f {
		found = append(found, e.matching(func(other string) bool { return other == name })...)
	}
	return found
}

// only returns the one visit that a request made.
func (f fleet) only(name string) *visit {
	t := f[0].t
	t.Helper()
	found := f.attempts(name)
	if len(found) != 1 {
		t.Fatalf("the engines got %s %d times, want once", name, len(found))
	}
	return found[0]
}

// await returns once the engines have had n visits whose names start with prefix.
func (f fleet) await(prefix string, n int) []*visit {
	f[0].t.Helper()
	rig.Eventually(f[0].t, fmt.Sprintf("the engines get %d of %q", n, prefix), func() bool { return len(f.seen(prefix)) >= n })
	return f.seen(prefix)
}

func (f fleet) ranNothingTwice() {
	f[0].t.Helper()
	names := map[string]bool{}
	for _, v := range f.seen("") {
		if names[v.name] {
			f[0].t.Errorf("%s was run twice", v.name)
		}
		names[v.name] = true
	}
}

func (f fleet) gotNoOtherModel() {
	f[0].t.Helper()
	for _, v := range f.seen("") {
		if v.misdirected {
			f[0].t.Errorf("%s got %s for the model %s, which it does not serve", v.engine.id, v.name, v.model)
		}
	}
}
