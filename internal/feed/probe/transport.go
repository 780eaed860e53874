package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"math"
	"net"
	"net/http"
	"time"

	"github.com/inferrail/inferrail/internal/wire/socket"
)

const (
	maxHeaderBytes = 64 << 10
	// idleGetters is how many connections are kept for one engine's pages: one for each kind of question.
	idleGetters = 3
)

// Options say how engines are reached. A zero timeout is no limit.
type Options struct {
	// H2C speaks HTTP/2 alone: in the clear to an http URL, and over TLS to an https one.
	H2C                         bool
	ConnectTimeout, IdleTimeout time.Duration
	// TLS, if set, makes the settings of each new connection: the authorities, and our own certificate.
	TLS func() *tls.Config
	// Address, if set, is the ip:port that is dialled. The URL still gives the Host header and the TLS name.
	Address string
	// MaxIdleConnections is how many connections are kept for POSTs to one engine. 0 means 3.
	MaxIdleConnections int
	// Dial, if set, is used in place of the network, and bounds its own time.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// NewHTTPClient returns a client that reaches only the address it is given: it ignores the environment's proxy
// settings and follows no redirect, so a key cannot be led elsewhere.
func NewHTTPClient(o Options) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(!o.H2C)
	protocols.SetHTTP2(o.H2C)
	protocols.SetUnencryptedHTTP2(o.H2C)
	general := &http.Transport{
		DialContext:            o.dial,
		DialTLSContext:         o.dialTLS,
		IdleConnTimeout:        o.IdleTimeout,
		MaxIdleConnsPerHost:    cmp.Or(o.MaxIdleConnections, idleGetters),
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true, // The engine would compress on the thread that streams its tokens.
		Protocols:              &protocols,
	}
	client := &http.Client{
		Transport:     general,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if !o.H2C {
		client.Transport = &getter{general: general, idle: map[origin][]*getConn{}}
	}
	return client
}

func (o Options) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if address = cmp.Or(o.Address, address); o.Dial != nil {
		return o.Dial(ctx, network, address)
	}
	conn, err := (&net.Dialer{Timeout: o.ConnectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return socket.Direct(conn), nil
}

func (o Options) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	settings := new(tls.Config)
	if o.TLS != nil {
		settings = o.TLS()
	}
	if settings.ServerName, _, _ = net.SplitHostPort(address); o.H2C {
		settings.NextProtos = []string{"h2"}
	}
	socket, err := o.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(o.ConnectTimeout, math.MaxInt64))
	defer cancel()
	conn := tls.Client(socket, settings)
	if err := conn.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, err
	}
	return conn, nil
}
