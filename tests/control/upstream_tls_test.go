package control_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inferrail/inferrail/internal/cli"
	"github.com/inferrail/inferrail/tests/certs"
	"github.com/inferrail/inferrail/tests/rig"
)

// secure moves the engine to TLS, and returns how to have it show, and demand, certificates of one authority alone.
func (e *engine) secure(t *testing.T, http2 bool) (trust func(ca *certs.Cert)) {
	var settings atomic.Pointer[tls.Config]
	e.Close()
	e.Server = httptest.NewUnstartedServer(e)
	e.EnableHTTP2, e.Config.ErrorLog = http2, log.New(io.Discard, "", 0)
	e.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return settings.Load(), nil }}
	e.StartTLS()
	return func(ca *certs.Cert) {
		settings.Store(&tls.Config{
			Certificates: []tls.Certificate{ca.Issue(t.Name()).Certificate}, NextProtos: []string{"h2", "http/1.1"},
			ClientCAs: certs.Pool(ca), ClientAuth: tls.RequireAndVerifyClientCert,
		})
		e.CloseClientConnections()
	}
}

func TestEnginesAreShownTheCertificateThatIsInTheFilesNow(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		t.Run(fmt.Sprint("http2=", http2), func(t *testing.T) {
			g, first, second := prepare(t, 1), certs.NewCA("first"), certs.NewCA("second")
			engine := g.engines[0]
			trust := engine.secure(t, http2)
			trust(first)
			g.put("ca.crt", first.PEM)
			g.putPair("own", first.Issue("gateway"))
			check := func() string {
				var out strings.Builder
				g.replace(g.text(""))
				cli.Run(t.Context(), []string{"check", "--config", g.file, "--live", "--no-generate"}, nil, &out, &out)
				return out.String()
			}
			g.interval, g.upstream = "10ms", fmt.Sprintf(", http2: %t, ca_file: ca.crt", http2)
			if out := check(); !strings.Contains(out, "UNUSABLE") || engine.probes.Load() > 0 {
				t.Errorf("check without a certificate:\n%s", out)
			}
			g.upstream += ", cert_file: own.crt, key_file: own.key"
			if out := check(); !strings.Contains(out, `upstream.cert_file: "gateway" is valid until`) || engine.probes.Load() == 0 {
				t.Errorf("check with one:\n%s", out)
			}
			g.run().chat("m", "hello")

			g.put("ca.crt", second.PEM)
			next := second.Issue("gateway", certs.Lasting(-1e9, 1e12))
			g.putPair("own", next)
			rig.Eventually(t, "the files are in effect", func() bool {
				expiry, _ := g.Sum(`inferrail_certificate_expiry_timestamp_seconds\{key="upstream.cert_file"`)
				return int64(expiry) == next.Leaf.NotAfter.Unix()
			})
			trust(second)
			probes := engine.probes.Load()
			rig.Eventually(t, "probes and traffic get through", func() bool {
				return engine.probes.Load() > probes && g.Chat(chatBody("m", "hello", false)).Body == answer
			})
		})
	}
}
