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
func (g *gateway) newClient(http2 bool, cert *certs.Cert) *http.Client {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: g.trust.RootCAs, ClientSessionCache: tls.NewLRUClientSessionCache(1)}, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetHTTP2(http2)
	if cert != nil {
		transport.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert.Certificate, nil }
	}
	g.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: time.Minute}
}

func hostOf(url string) string { return url[strings.Index(url, "//")+2:] }

// shown is the name in the certificate that the client port shows now.
func (g *gateway) shown() string {
	conn, err := tls.Dial("tcp", hostOf(g.url), g.trust)
	g.must(err)
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
}

func (g *gateway) waitForCertificate(name string) {
	g.t.Helper()
	g.eventually("the certificate "+name+" is shown", func() bool { return g.shown() == name })
}

func (g *gateway) waitForLog(text string) {
	g.t.Helper()
	g.eventually("the log says "+text, func() bool { return strings.Contains(g.log.String(), text) })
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
		return g.do(http.MethodPost, g.url+chatPath, chatBody("m", "hello", false), "Authorization", "Bearer "+key).status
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
		client.Transport.(*http.Transport).DisableKeepAlives = i < 2
		traffic.Go(func() {
			for pace := time.Tick(10 * time.Millisecond); !t.Failed(); answered[i].Add(1) {
				select {
				case <-over:
					return
				case <-pace:
				}
				inUse.RLock()
				r := send(client, http.MethodPost, g.url+chatPath, chatBody("m", "hello", true), "Authorization", "Bearer "+key)
				if inUse.RUnlock(); r.status != http.StatusOK || r.body != events {
					t.Errorf("client %d: %+v", i, r)
				}
			}
		})
	}
	serveAll := func() {
		for i := range answered {
			before := answered[i].Load()
			g.eventually("every client is served", func() bool { return answered[i].Load() > before+1 || t.Failed() })
		}
	}
	held := make(chan response, 1)
	go func() {
		held <- g.do(http.MethodPost, g.url+chatPath, chatBody("m", "hold", true), "Authorization", "Bearer old")
	}()
	<-g.engines[0].held

	second := ca.Issue("second")
	g.put("tls.crt", second.PEM)
	g.waitForLog("not the key of the certificate")
	serveAll()
	want(t, "the certificate while its key is missing", g.shown(), "first")
	g.put("tls.key", second.KeyPEM)
	accept("old", "new")
	g.waitForCertificate("second")
	g.eventually("the new key works", func() bool { return status("new") == http.StatusOK })
	inUse.Lock()
	key = "new"
	inUse.Unlock()
	accept("new")
	g.eventually("the old key is refused", func() bool { return status("old") == http.StatusUnauthorized })
	serveAll()

	g.engines[0].release <- struct{}{}
	want(t, "the answer that was under way throughout", (<-held).body, events)
}

func TestASecretsSwapOfLinksIsFollowedAndKeepsAPatch(t *testing.T) {
	g, ca := prepareTLS(t, ", tls: {cert_file: ..data/tls.crt, key_file: ..data/tls.key}")
	publish := func(c *certs.Cert) {
		version := ".." + c.Leaf.Subject.CommonName
		g.must(os.Mkdir(filepath.Join(g.dir, version), 0o700))
		g.putPair(version+"/tls", c)
		g.must(os.Symlink(version, filepath.Join(g.dir, "..data_tmp")))
		g.must(os.Rename(filepath.Join(g.dir, "..data_tmp"), filepath.Join(g.dir, "..data")))
	}
	publish(ca.Issue("first"))
	g.run().patch(`{"routing": {"default_policy": "p2c"}}`)
	second := ca.Issue("second", certs.Lasting(-time.Minute, time.Hour))
	publish(second)
	g.must(os.RemoveAll(filepath.Join(g.dir, "..first")))
	g.waitForCertificate("second")
	want(t, "the policy", g.chat("m", "hello").policy, "p2c")
	g.wantMetric(`inferrail_certificate_expiry_timestamp_seconds\{key="server.tls.cert_file"`, float64(second.Leaf.NotAfter.Unix()))
}

func TestABadCertificateIsRefusedAndTheOldOneKept(t *testing.T) {
	g, ca := prepareTLS(t, serverTLS)
	g.run()
	for reason, spoil := range map[string]func(){
		"expired at":           func() { g.putPair("tls", ca.Issue("stale", certs.Lasting(-time.Hour, -time.Minute))) },
		"is not valid until":   func() { g.putPair("tls", ca.Issue("early", certs.Lasting(time.Hour, 2*time.Hour))) },
		"cannot read the file": func() { g.must(os.Remove(filepath.Join(g.dir, "tls.key"))) },
	} {
		spoil()
		g.waitForLog(reason)
		if r := g.tryReload(); r.status != http.StatusBadRequest || !strings.Contains(r.body, reason) {
			t.Errorf("a reload: %+v, want %q", r, reason)
		}
		want(t, "the certificate", g.shown(), "first")
	}

	// The edit that names new files may arrive before they do.
	g.server = ", tls: {cert_file: next.crt, key_file: next.key}"
	g.replace(g.text(""))
	g.waitForLog("fleet.yaml:1: server.tls.cert_file: cannot read")
	g.putPair("next", ca.Issue("next"))
	g.waitForCertificate("next")

	g.server = ""
	g.replace(g.text(""))
	g.waitForLog("only a restart can change whether there is a server.tls")
	g.chat("m", "hello")
}

func TestClientCertificatesGuardAllButTheProbes(t *testing.T) {
	const files = "{cert_file: tls.crt, key_file: tls.key, client_ca_file: ca.crt}"
	g, ca := prepareTLS(t, ", tls: "+files+", admin_tls: "+files)
	nextCA := certs.NewCA("next ca")
	known, unknown := ca.Issue("known"), nextCA.Issue("unknown")
	g.trust.Certificates = []tls.Certificate{known.Certificate}
	g.run()
	get := func(client *http.Client, url string) int { return send(client, http.MethodGet, url, "").status }
	var holders []*http.Client
	for _, http2 := range []bool{false, true} {
		stranger, holder := g.newClient(http2, nil), g.newClient(http2, known)
		holders = append(holders, holder)
		for _, url := range []string{g.url + "/health", g.url + "/ready"} {
			want(t, url+" without a certificate", get(stranger, url), http.StatusOK)
		}
		for _, url := range []string{g.url + "/v1/models", g.admin + "/", g.admin + "/metrics", g.admin + "/admin/config"} {
			want(t, url+" without a certificate", get(stranger, url), http.StatusForbidden)
			want(t, url+" with one", get(holder, url), http.StatusOK)
		}
		want(t, "a chat without one", send(stranger, http.MethodPost, g.url+chatPath, chatBody("m", "hello", false)).status, http.StatusForbidden)
		if r := send(stranger, http.MethodPost, g.url+"/v1/messages", "{}"); !strings.HasPrefix(r.body, `{"type":"error"`) {
			t.Errorf("not in Anthropic's shape: %+v", r)
		}
		want(t, "another authority's", get(g.newClient(http2, unknown), g.url+"/v1/models"), 0)
		want(t, "an expired one", get(g.newClient(http2, ca.Issue("stale", certs.Lasting(-time.Hour, -time.Minute))), g.url+"/v1/models"), 0)
	}
	want(t, "requests at the engine", g.engines[0].requests.Load(), 0)
	g.wantMetric(`inferrail_tls_refusals_total\{port="client",reason="client_certificate"`, 6)

	g.put("ca.crt", nextCA.PEM)
	g.eventually("the new authority is trusted", func() bool { return get(g.newClient(false, unknown), g.url+"/v1/models") == http.StatusOK })
	for _, holder := range holders {
		want(t, "a connection from before", get(holder, g.url+"/v1/models"), http.StatusForbidden)
		holder.CloseIdleConnections()
		if status := get(holder, g.url+"/v1/models"); status == http.StatusOK {
			t.Error("a resumed session outlives the trust in its authority")
		}
	}
}

func TestFailedHandshakesAreCountedAndLoggedOnce(t *testing.T) {
	const attempts = 50
	g, _ := prepareTLS(t, serverTLS)
	g.run()
	for i := range attempts {
		conn, err := net.Dial("tcp", hostOf(g.url))
		g.must(err)
		fmt.Fprintf(conn, "not TLS %d", i)
		defer conn.Close()
	}
	g.eventually("all are counted", func() bool {
		n, _ := g.metric(`inferrail_tls_refusals_total\{port="client",reason="handshake"`)
		return n == attempts
	})
	g.waitForLog("handshake error")
	want(t, "lines in the log", strings.Count(g.log.String(), "handshake error"), 1)
}

func TestTheAdminTokenAndAnEnginesKeyAreFollowed(t *testing.T) {
	g := prepare(t, 1)
	g.interval, g.server = "10ms", ", admin_token_file: token"
	g.put("token", "first-token")
	g.put("key", "first-key")
	g.replace(strings.Replace(g.text(""), `"url"`, `"api_key_file": "key", "url"`, 1))
	g.run()
	opens := func(token string) bool {
		return g.do(http.MethodGet, g.admin+"/admin/config", "", "Authorization", "Bearer "+token).status == http.StatusOK
	}

	// An empty token must not open the port, nor hold up the key.
	g.put("token", "")
	g.put("key", "second-key")
	g.waitForLog("the file is empty")
	g.eventually("the engine gets the new key", func() bool { g.chat("m", "hello"); return g.engines[0].key.Load() == "Bearer second-key" })
	want(t, "the old token, and none", fmt.Sprint(opens("first-token"), opens("")), "true false")
	want(t, "the replica was replaced", strings.Contains(g.log.String(), "has left"), false)

	g.put("token", "second-token")
	g.eventually("only the new token opens the port", func() bool { return opens("second-token") && !opens("first-token") })
}
