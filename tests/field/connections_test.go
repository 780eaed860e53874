package field_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/tests/certs"
)

func TestRequestsAroundTheEnginesIdleTimeoutSucceed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 9)
	for _, e := range f {
		e.set(serving(e.id))
	}
	g := start(t, f)
	spread(len(f), len(f), func(i int) {
		for n := range 3 {
			time.Sleep(time.Duration(min(n, 1)) * (4900*time.Millisecond + time.Duration(i)*25*time.Millisecond))
			g.serve(chatWith(f[i].id, named(i, n)))
		}
	})
	f.ranNothingTwice()
	g.ejectedNobody()
}

func TestAStaleConnectionIsRetriedOnTheSameReplica(t *testing.T) {
	each(t, map[string]func(*call){"reset": (*call).reset, "closed": (*call).drop}, func(t *testing.T, end func(*call)) {
		takeTurn(t)
		f := newFleet(t, 3, doing(func(c *call) {
			if c.reused {
				end(c)
			}
			c.answer()
		}))
		g := start(t, f)
		const n = 60
		retried := 0
		for i := range n {
			g.serve(chat(named(i), i%2 == 0))
			switch attempts := f.attempts(named(i)); {
			case len(attempts) == 2 && attempts[0].engine == attempts[1].engine:
				retried++
			case len(attempts) != 1:
				t.Errorf("request %d made %d attempts, and did not stay with one engine", i, len(attempts))
			}
		}
		if g.ejectedNobody(); retried < n/2 {
			t.Errorf("only %d of %d requests met a reused connection", retried, n)
		}
	})
}

func TestConnectionsTrackConcurrency(t *testing.T) {
	const waves, atOnce = 3, 500
	f := newFleet(t, 2)
	g := start(t, f)
	for wave := range waves {
		g.burst(f, named("wave", wave), atOnce, func(int) []string { return nil })
	}
	conns := map[string]bool{}
	for _, v := range f.seen("") {
		conns[v.engine.id+v.conn] = true
	}
	if t.Logf("%d connections", len(conns)); len(conns) >= 2*atOnce {
		t.Errorf("%d waves of %d opened %d connections", waves, atOnce, len(conns))
	}
	f.ranNothingTwice()
	g.ejectedNobody()
}

// certificate returns a server's identity for the group's host, from an authority of its own, and that one's PEM.
func certificate() (habit, string) {
	ca := certs.NewCA("ca")
	own := ca.Issue("engine", func(c *x509.Certificate) { c.DNSNames, c.IPAddresses = []string{groupHost}, nil })
	identity := &tls.Config{Certificates: []tls.Certificate{own.Certificate}, NextProtos: []string{"h2", "http/1.1"}}
	return func(h *habits) { h.tls = identity }, ca.PEM
}

func TestHTTPSEnginesAreTrustedByTheCAFileAlone(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		secure, authority := certificate()
		impostor, _ := certificate()
		d := newGroup(t)
		f := append(d.engines(1, secure, withMetrics), d.engines(1, impostor)...)
		d.list(f...)
		g := launch(t, nil, fromFile(t, d.yaml("https")+"upstream: {ca_file: ca.pem}\n", map[string]string{"ca.pem": authority}), protocol)
		g.awaitHealthy(1)
		g.serveStreams("secure", 20)
		if v := f.only("secure-0"); len(f[1].seen("")) > 0 || v.host != groupHost+":"+d.port || f[0].scrapes.Load() == 0 {
			t.Errorf("requests went to %v as %s, with %d scrapes", f.counts(""), v.host, f[0].scrapes.Load())
		}
		g.AwaitLog("certificate")
		if proxied.Load() > 0 {
			t.Error("HTTPS_PROXY diverted a request")
		}
	})
}

// net/http exempts loopback addresses from proxies, so the engine has to be reached by name.
func TestTheEnvironmentsProxyDivertsNothing(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		d := newGroup(t)
		f := d.engines(1, withMetrics)
		g := d.start(f, protocol)
		if g.serveStreams("direct", 3); proxied.Load() > 0 || f[0].scrapes.Load() == 0 {
			t.Errorf("the proxy got %d requests, and the engine %d scrapes", proxied.Load(), f[0].scrapes.Load())
		}
	})
}

func TestEachEngineGetsItsOwnKeyAndNobodyElseDoes(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, protocol option) {
		takeTurn(t)
		f := newFleet(t, 3)
		yaml, files := "replicas:\n", map[string]string{}
		for _, e := range f {
			files[e.id] = "secret-" + e.id + "\n"
			yaml += fmt.Sprintf("  - {id: %s, url: '%s', api_key_file: %[1]s}\n", e.id, e.addr)
			e.set(func(h *habits) { h.key = "secret-" + e.id })
		}
		f[2].set(func(h *habits) { h.key = "another" })
		g := launch(t, f, fromFile(t, yaml, files), protocol)
		g.awaitHealthy(2)
		for i := range 30 {
			g.serve(chat(named(i), whole).with("Authorization", "Bearer secret-of-client", "X-Api-Key", "secret-of-client"))
		}
		for _, e := range f[:2] {
			if visits := e.seen(""); len(visits) == 0 || e.unauthorized.Load() > 0 || strings.Contains(fmt.Sprint(visits[0].header), "of-client") {
				t.Errorf("%s refused %d requests, and got %d", e.id, e.unauthorized.Load(), len(visits))
			}
		}
		if g.Logged("api_key_file") == 0 {
			t.Error("the log does not say how to fix the wrong key")
		}
		if listing := g.get("/admin/replicas"); listing.Status != http.StatusOK || strings.Contains(listing.Body+g.Log(), "secret-") {
			t.Errorf("a key is in the log or in %v", listing)
		}
	})
}
