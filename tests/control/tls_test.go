package control_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/certs"
	"github.com/inferrail/inferrail/tests/rig"
)

const serverTLS = ", tls: {cert_file: tls.crt, key_file: tls.key}"

// prepareTLS returns a gateway that follows its files, among them a certificate named "first", and that one's authority.
func prepareTLS(t *testing.T, server string) (*gateway, *certs.Cert) {
	g, ca := prepare(t, 1), certs.NewCA("ca")
	g.interval, g.server, g.trust = "10ms", server, &tls.Config{RootCAs: certs.Pool(ca)}
	g.putPair("tls", ca.Issue("first"))
	g.put("ca.crt", ca.PEM)
	g.replace(g.text(""))
	return g, ca
}

func (g *gateway) putPair(name string, c *certs.Cert) {
	g.put(name+".crt", c.PEM)
	g.put(name+".key", c.KeyPEM)
}

// newClient has connections of its own, and shows the certificate unless that is nil.
func (g *gateway) newClient(http2 bool, cert *certs.Cert) *rig.Client {
	client, settings := rig.NewClient(g.t), &tls.Config{RootCAs: g.trust.RootCAs, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	if cert != nil {
		settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert.Certificate, nil }
	}
	// Tests count on an idle connection being kept.
	if client.Transport.TLSClientConfig, client.Transport.IdleConnTimeout = settings, 0; http2 {
		client.SpeakHTTP2()
	}
	return client
}

func hostOf(url string) string { return url[strings.Index(url, "//")+2:] }

// shown is the name in the certificate that the client port shows now.
func (g *gateway) shown() string {
	conn, err := tls.Dial("tcp", hostOf(g.URL), g.trust)
	rig.Must(g.t, err)
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
}

func (g *gateway) waitForCertificate(name string) {
	g.t.Helper()
	rig.Eventually(g.t, "the certificate "+name+" is shown", func() bool { return g.shown() == name })
}

func TestRotatingACertificateAndAKeyUnderLoadFailsNoRequest(t *testing.T) {
	g, ca := prepareTLS(t, serverTLS)
	accept := func(keys ...string) {
		for i := range keys {
			keys[i] = config.KeyDigest(keys[i])
		}
		g.replace(g.text("tenants: [{name: team, keys_sha256: [" + strings.Join(keys, ", ") + "]}]"))
	}
	status := func(key string) int {
		return g.Chat(chatBody("m", "hello", false), "Authorization", "Bearer "+key).Status
	}
	accept("old")
	g.run()

	// Half of the clients speak HTTP/2, and half make a new handshake for every request.
	var inUse sync.RWMutex // guards key, for the length of a request
	var traffic sync.WaitGroup
	var answered [4]atomic.Int64
	key, over := "old", make(chan struct{})
	defer traffic.Wait()
	defer close(over)
	for i := range answered {
		client := g.newClient(i%2 == 0, nil)
		client.Transport.DisableKeepAlives = i < 2
		traffic.Go(func() {
			for pace := time.Tick(10 * time.Millisecond); !t.Failed(); answered[i].Add(1) {
				select {
				case <-over:
					return
				case <-pace:
				}
				inUse.RLock()
				r := client.Post(g.URL+rig.ChatPath, chatBody("m", "hello", true), "Authorization", "Bearer "+key)
				if inUse.RUnlock(); r.Status != http.StatusOK || r.Body != events {
					t.Errorf("client %d: %+v", i, r)
				}
			}
		})
	}
	serveAll := func() {
		for i := range answered {
			before := answered[i].Load()
			rig.Eventually(t, "every client is served", func() bool { return answered[i].Load() > before+1 || t.Failed() })
		}
	}
	held := make(chan rig.Response, 1)
	go func() {
		held <- g.Chat(chatBody("m", "hold", true), "Authorization", "Bearer old")
	}()
	<-g.engines[0].held

	second := ca.Issue("second")
	g.put("tls.crt", second.PEM)
	g.AwaitLog("not the key of the certificate")
	serveAll()
	rig.Equal(t, "the certificate while its key is missing", g.shown(), "first")
	g.put("tls.key", second.KeyPEM)
	accept("old", "new")
	g.waitForCertificate("second")
	rig.Eventually(t, "the new key works", func() bool { return status("new") == http.StatusOK })
	inUse.Lock()
	key = "new"
	inUse.Unlock()
	accept("new")
	rig.Eventually(t, "the old key is refused", func() bool { return status("old") == http.StatusUnauthorized })
	serveAll()

	g.engines[0].release <- struct{}{}
	rig.Equal(t, "the answer that was under way throughout", (<-held).Body, events)
}

func TestASecretsSwapOfLinksIsFollowedAndKeepsAPatch(t *testing.T) {
	g, ca := prepareTLS(t, ", tls: {cert_file: ..data/tls.crt, key_file: ..data/tls.key}")
	publish := func(c *certs.Cert) {
		version := ".." + c.Leaf.Subject.CommonName
		rig.Must(t, os.Mkdir(filepath.Join(g.dir, version), 0o700))
		g.putPair(version+"/tls", c)
		rig.Must(t, os.Symlink(version, filepath.Join(g.dir, "..data_tmp")))
		rig.Must(t, os.Rename(filepath.Join(g.dir, "..data_tmp"), filepath.Join(g.dir, "..data")))
	}
	publish(ca.Issue("first"))
	g.run().Patch(`{"routing": {"default_policy": "p2c"}}`)
	second := ca.Issue("second", certs.Lasting(-time.Minute, time.Hour))
	publish(second)
	rig.Must(t, os.RemoveAll(filepath.Join(g.dir, "..first")))
	g.waitForCertificate("second")
	rig.Equal(t, "the policy", g.chat("m", "hello").Policy(), "p2c")
	g.wantMetric(`inferrail_certificate_expiry_timestamp_seconds\{key="server.tls.cert_file"`, float64(second.Leaf.NotAfter.Unix()))
}

func TestABadCertificateIsRefusedAndTheOldOneKept(t *testing.T) {
	g, ca := prepareTLS(t, serverTLS)
	g.run()
	for reason, spoil := range map[string]func(){
		"expired at":           func() { g.putPair("tls", ca.Issue("stale", certs.Lasting(-time.Hour, -time.Minute))) },
		"is not valid until":   func() { g.putPair("tls", ca.Issue("early", certs.Lasting(time.Hour, 2*time.Hour))) },
		"cannot read the file": func() { rig.Must(t, os.Remove(filepath.Join(g.dir, "tls.key"))) },
	} {
		spoil()
		g.AwaitLog(reason)
		if r := g.tryReload(); r.Status != http.StatusBadRequest || !strings.Contains(r.Body, reason) {
			t.Errorf("a reload: %+v, want %q", r, reason)
		}
		rig.Equal(t, "the certificate", g.shown(), "first")
	}

	// The edit that names new files may arrive before they do.
	g.server = ", tls: {cert_file: next.crt, key_file: next.key}"
	g.replace(g.text(""))
	g.AwaitLog("fleet.yaml:1: server.tls.cert_file: cannot read")
	g.putPair("next", ca.Issue("next"))
	g.waitForCertificate("next")

	g.server = ""
	g.replace(g.text(""))
	g.AwaitLog("only a restart can change whether there is a server.tls")
	g.chat("m", "hello")
}

func TestClientCertificatesGuardAllButTheProbes(t *testing.T) {
	const files = "{cert_file: tls.crt, key_file: tls.key, client_ca_file: ca.crt}"
	g, ca := prepareTLS(t, ", tls: "+files+", admin_tls: "+files)
	nextCA := certs.NewCA("next ca")
	known, unknown := ca.Issue("known"), nextCA.Issue("unknown")
	g.trust.Certificates = []tls.Certificate{known.Certificate}
	g.run()
	var holders []*rig.Client
	for _, http2 := range []bool{false, true} {
		stranger, holder := g.newClient(http2, nil), g.newClient(http2, known)
		holders = append(holders, holder)
		for _, url := range []string{g.URL + "/health", g.URL + "/ready"} {
			rig.Equal(t, url+" without a certificate", stranger.Get(url).Status, http.StatusOK)
		}
		for _, url := range []string{g.URL + "/v1/models", g.Admin + "/", g.Admin + "/metrics", g.Admin + "/admin/config"} {
			rig.Equal(t, url+" without a certificate", stranger.Get(url).Status, http.StatusForbidden)
			rig.Equal(t, url+" with one", holder.Get(url).Status, http.StatusOK)
		}
		rig.Equal(t, "a chat without one", stranger.Post(g.URL+rig.ChatPath, chatBody("m", "hello", false)).Status, http.StatusForbidden)
		if r := stranger.Post(g.URL+"/v1/messages", "{}"); !strings.HasPrefix(r.Body, `{"type":"error"`) {
			t.Errorf("not in Anthropic's shape: %+v", r)
		}
		rig.Equal(t, "another authority's", g.newClient(http2, unknown).Get(g.URL+"/v1/models").Status, 0)
		rig.Equal(t, "an expired one", g.newClient(http2, ca.Issue("stale", certs.Lasting(-time.Hour, -time.Minute))).Get(g.URL+"/v1/models").Status, 0)
	}
	rig.Equal(t, "requests at the engine", g.engines[0].requests.Load(), 0)
	g.wantMetric(`inferrail_tls_refusals_total\{port="client",reason="client_certificate"`, 6)

	g.put("ca.crt", nextCA.PEM)
	rig.Eventually(t, "the new authority is trusted", func() bool { return g.newClient(false, unknown).Get(g.URL+"/v1/models").Status == http.StatusOK })
	for _, holder := range holders {
		rig.Equal(t, "a connection from before", holder.Get(g.URL+"/v1/models").Status, http.StatusForbidden)
		holder.Transport.CloseIdleConnections()
		if status := holder.Get(g.URL + "/v1/models").Status; status == http.StatusOK {
			t.Error("a resumed session outlives the trust in its authority")
		}
	}
}

func TestFailedHandshakesAreCountedAndLoggedOnce(t *testing.T) {
	const attempts = 50
	g, _ := prepareTLS(t, serverTLS)
	g.run()
	for i := range attempts {
		conn, err := net.Dial("tcp", hostOf(g.URL))
		rig.Must(t, err)
		fmt.Fprintf(conn, "not TLS %d", i)
		defer conn.Close()
	}
	rig.Eventually(t, "all are counted", func() bool {
		n, _ := g.Sum(`inferrail_tls_refusals_total\{port="client",reason="handshake"`)
		return n == attempts
	})
	g.AwaitLog("handshake error")
	rig.Equal(t, "lines in the log", g.Logged("handshake error"), 1)
}
