package server

import (
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/gateway"
)

const (
	maxHeaderBytes = 256 << 10
	// complaintPause is the least time between two of a port's log lines about clients' connections.
	complaintPause    = time.Minute
	maxComplaintBytes = 400
)

// A port is the HTTP server of one listener.
type port struct {
	*http.Server
	secure bool
}

func (s *Server) newClientPort() *port {
	// A kubelet has no certificate to show.
	return s.newTLSPort("client", s.gateway, func(c *config.Config) *config.TLS { return &c.Server.TLS }, "/health", "/ready")
}

func (s *Server) newAdminPort() *port {
	return s.newTLSPort("admin", s.admin, func(c *config.Config) *config.TLS { return &c.Server.AdminTLS })
}

func (s *Server) newPort(name string, handler http.Handler) *port {
	complaints := &complaints{log: s.log.With("port", name), handshakeFailed: func() { s.refusedTLS.WithLabelValues(name, refusedHandshake).Inc() }}
	server := &http.Server{
		Handler:           gateway.Bound(handler, s.config.Server),
		ReadHeaderTimeout: s.config.Server.HeaderReadTimeout, // and of a TLS handshake
		IdleTimeout:       s.config.Server.HeaderReadTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(complaints, "", 0),
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: s.config.Server.ClientWriteTimeout},
		Protocols:         new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return &port{Server: server}
}

func (p *port) serve(l net.Listener) error {
	if p.secure {
		return p.ServeTLS(l, "", "")
	}
	return p.Serve(l)
}

func (p *port) url(l net.Listener) string {
	if p.secure {
		return "https://" + l.Addr().String()
	}
	return URL(l)
}

// complaints is net/http's log. Anyone who can connect can cause a line in it, so few are passed on.
type complaints struct {
	log             *slog.Logger
	handshakeFailed func()

	mu       sync.Mutex // guards the fields below
	last     time.Time
	unlogged int
}

func (c *complaints) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	switch handshake := strings.HasPrefix(line, "http: TLS handshake error"); {
	case strings.HasPrefix(line, "http: panic"), strings.HasPrefix(line, "http2: panic"), strings.HasPrefix(line, "http: Accept error"):
		c.log.Warn(line)
		return len(p), nil
	case handshake && strings.HasSuffix(line, ": EOF"):
		return len(p), nil // a load balancer has checked that the port is open
	case handshake:
		c.handshakeFailed()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.last) < complaintPause {
		c.unlogged++
		return len(p), nil
	}
	c.log.Warn(line[:min(len(line), maxComplaintBytes)], "unlogged_before", c.unlogged)
	c.last, c.unlogged = time.Now(), 0
	return len(p), nil
}
