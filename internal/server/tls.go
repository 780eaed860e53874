package server

import (
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// The reasons of inferrail_tls_refusals_total.
const (
	refusedHandshake   = "handshake"
	refusedCertificate = "client_certificate"
)

// newTLSPort returns a port that speaks TLS if its section of the config says so, with the files of the config in effect.
// A handshake verifies a client's certificate but does not demand one, so that the open paths can do without.
func (s *Server) newTLSPort(name string, handler http.Handler, section func(*config.Config) *config.TLS, open ...string) *port {
	if section(s.config).KeyPair == nil {
		return s.newPort(name, handler)
	}
	s.refusedTLS.WithLabelValues(name, refusedHandshake)
	refused := s.refusedTLS.WithLabelValues(name, refusedCertificate)
	p := s.newPort(name, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admits(section(s.current.Load()).ClientCAs, r) || slices.Contains(open, r.URL.Path) {
			handler.ServeHTTP(w, r)
			return
		}
		refused.Inc()
		refuseStranger(w, r)
	}))
	p.secure, p.TLSConfig = true, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		now := section(s.current.Load())
		settings := &tls.Config{Certificates: []tls.Certificate{*now.KeyPair.Certificate}, NextProtos: []string{"h2", "http/1.1"}}
		if now.ClientCAs != nil {
			settings.ClientCAs, settings.ClientAuth = now.ClientCAs.Pool, tls.VerifyClientCertIfGiven
		}
		return settings, nil
	}}
	return p
}

// admits is asked for each request, since a connection may outlive its certificate, or the trust in that one's authority.
func admits(cas *config.Authorities, r *http.Request) bool {
	// An HTTP/2 request that calls its scheme http has no r.TLS.
	return cas == nil || r.TLS != nil && cas.Vouch(r.TLS.VerifiedChains, time.Now())
}

func refuseStranger(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close") // only a new handshake can show one
	gateway.RefuseCaller(w, r, openai.Errorf(http.StatusForbidden,
		"This port needs a client certificate that is in date, from an authority that the gateway trusts."))
}

func (s *Server) wireTLSMetrics() error {
	s.refusedTLS = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "inferrail_tls_refusals_total", Help: "Failed TLS handshakes, and requests refused for want of a client certificate.",
	}, []string{"port", "reason"})
	expiry := prometheus.NewDesc("inferrail_certificate_expiry_timestamp_seconds", "When the certificate that a config key names expires.", []string{"key"}, nil)
	return errors.Join(s.metrics.Registerer().Register(s.refusedTLS), s.metrics.Registerer().Register(expiries{&s.current, expiry}))
}

type expiries struct {
	config *atomic.Pointer[config.Config]
	desc   *prometheus.Desc
}

func (e expiries) Describe(out chan<- *prometheus.Desc) { out <- e.desc }

func (e expiries) Collect(out chan<- prometheus.Metric) {
	for _, c := range e.config.Load().Certificates() {
		out <- prometheus.MustNewConstMetric(e.desc, prometheus.GaugeValue, float64(c.Expiry.Unix()), c.Key)
	}
}
