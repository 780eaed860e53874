package field_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

type option func(*config.Config)

// faster divides every duration of the config by one factor, so that their ratios stay the defaults'.
func faster(factor float64) option {
	var divide func(v reflect.Value)
	divide = func(v reflect.Value) {
		switch {
		case v.Type() == reflect.TypeFor[time.Duration]():
			v.SetInt(int64(divided(time.Duration(v.Int()), factor)))
		case v.Type() == reflect.TypeFor[config.CostModel]():
			for _, secs := range v.Fields() {
				secs.SetFloat(secs.Float() / factor)
			}
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				divide(field)
			}
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				divide(v.Index(i))
			}
		}
	}
	return func(c *config.Config) { divide(reflect.ValueOf(c).Elem()) }
}

func tokenizer(spec string) option { return func(c *config.Config) { c.Tokenizer.Default = spec } }

// fromFile replaces the config with one that is loaded from beside the given files.
func fromFile(t testing.TB, yaml string, files map[string]string) option {
	dir := t.TempDir()
	must(os.WriteFile(filepath.Join(dir, "inferrail.yaml"), []byte(yaml), 0o600))
	for name, content := range files {
		must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	loaded, _, err := config.Load(filepath.Join(dir, "inferrail.yaml"), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	return func(c *config.Config) { *c = *loaded }
}

// overBothProtocols runs a test with HTTP/1.1 on both sides of the gateway, and beside it with h2c.
func overBothProtocols(t *testing.T, test func(t *testing.T, protocol option)) {
	t.Parallel()
	for name, h2c := range map[string]bool{"http1": false, "h2c": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(c *config.Config) { c.Upstream.HTTP2 = h2c })
		})
	}
}

// each runs a test for every case, side by side.
func each[T any](t *testing.T, cases map[string]T, test func(t *testing.T, c T)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// gateway is a server running in this process, and its clients.
type gateway struct {
	*rig.Gateway
	clients context.Context // ends with the test
	running sync.WaitGroup  // of clients
}

// start returns a gateway that has found the whole fleet healthy. Only its seed is not the default.
func start(t rig.TB, f fleet, options ...option) *gateway {
	t.Helper()
	g := launch(t, f, options...)
	g.awaitHealthy(len(f))
	return g
}

func launch(t rig.TB, f fleet, options ...option) *gateway {
	admit()
	cfg := config.Default()
	for _, e := range f {
		cfg.Replicas = append(cfg.Replicas, config.Replica{ID: e.id, URL: "http://" + e.addr})
	}
	for _, adjust := range options {
		adjust(cfg)
	}
	cfg.Routing.Seed = 1
	g := &gateway{Gateway: rig.Start(t, rig.Setup{Config: cfg, Listen: ownAddress(), AdminListen: ownAddress()})}
	go func() {
		<-g.Stopped
		gateways.Add(-1)
	}()
	if cfg.Upstream.HTTP2 {
		g.SpeakHTTP2()
	}
	g.Transport.IdleConnTimeout = cfg.Server.HeaderReadTimeout / 4 // a client that closes first never races the server
	var leave context.CancelFunc
	g.clients, leave = context.WithTimeout(context.Background(), 5*rig.Patience)
	t.Cleanup(func() {
		leave()
		g.running.Wait()
	})
	return g
}

// served reports whether the answer is a whole one from a well engine.
func served(r rig.Response) bool { return r.OK() && strings.Contains(r.Body, `"usage"`) }

func (g *gateway) open(ctx context.Context, r request) (*http.Response, error) {
	url := g.URL + cmp.Or(r.path, rig.ChatPath)
	if strings.HasPrefix(r.path, "/admin/") || r.path == "/metrics" {
		url = g.Admin + r.path
	}
	return g.Open(ctx, cmp.Or(r.method, http.MethodPost), url, r.body, r.with("X-Test-Name", r.name).header...)
}

func (g *gateway) doUntil(ctx context.Context, r request) rig.Response {
	return rig.Read(g.open(ctx, r))
}

func (g *gateway) do(r request) rig.Response { return g.doUntil(g.clients, r) }

func (g *gateway) get(path string) rig.Response { return g.do(fetch(path)) }

// serve makes a request that must succeed. Any goroutine may call it.
func (g *gateway) serve(r request) rig.Response {
	g.T.Helper()
	got := g.do(r)
	if !served(got) && !errors.Is(g.clients.Err(), context.Canceled) {
		g.T.Errorf("%s: got %v", r.name, got)
	}
	return got
}

// serveMany makes n short requests that must succeed, one after the other.
func (g *gateway) serveMany(prefix string, n int) {
	g.T.Helper()
	for i := range n {
		g.serve(chat(named(prefix, i), whole))
	}
}

// background runs do on a goroutine that ends before the test does, and returns a wait for it.
func (g *gateway) background(do func()) (wait func()) {
	done := make(chan struct{})
	g.running.Go(func() {
		defer close(done)
		do()
	})
	return func() { <-done }
}

// together makes n requests at once that must succeed, and returns a wait for their answers.
func (g *gateway) together(n int, nth func(i int) request) (wait func()) {
	return g.background(func() { spread(n, n, func(i int) { g.serve(nth(i)) }) })
}

// steadily starts a request ten times a second, with up to eight under way. stop waits for them all.
func (g *gateway) steadily(do func(i int)) (stop func()) {
	stopping, slots := newGate(), make(chan struct{}, 8)
	wait := g.background(func() {
		var all sync.WaitGroup
		defer all.Wait()
		for i := 0; !closed(stopping.opened) && g.clients.Err() == nil; i++ {
			slots <- struct{}{}
			all.Go(func() { do(i); <-slots })
			time.Sleep(100 * time.Millisecond)
		}
	})
	return func() {
		stopping.open()
		wait()
	}
}
