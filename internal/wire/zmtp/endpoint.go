package zmtp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Endpoint is an address in ZeroMQ's notation: tcp://host:port or ipc://path.
type Endpoint struct {
	Network string // "tcp" or "unix"
	Host    string // without brackets; for "unix", the path
	Port    int    // 0 lets a listener take any free port
}

// ParseEndpoint reads tcp://host:port or ipc://path. The host may be *, and a port of * means 0.
func ParseEndpoint(s string) (Endpoint, error) {
	scheme, rest, found := strings.Cut(s, "://")
	switch {
	case !found:
		return Endpoint{}, fmt.Errorf("endpoint %q has no scheme: write tcp://host:port or ipc://path", s)
	case scheme == "ipc" && rest == "":
		return Endpoint{}, fmt.Errorf("endpoint %q has no path: write ipc:///path/to/socket", s)
	case scheme == "ipc":
		return Endpoint{Network: "unix", Host: rest}, nil
	case scheme == "inproc":
		return Endpoint{}, fmt.Errorf("endpoint %q exists only inside one process: use tcp://host:port or ipc://path", s)
	case scheme != "tcp":
		return Endpoint{}, fmt.Errorf("endpoint %q has the scheme %q: use tcp://host:port or ipc://path", s, scheme)
	}

	host, port, err := net.SplitHostPort(rest)
	if err != nil {
		return Endpoint{}, fmt.Errorf("endpoint %q is not tcp://host:port (an IPv6 address goes in brackets)", s)
	}
	if !validHost(host) {
		return Endpoint{}, fmt.Errorf("endpoint %q needs a host name, an IP address or * before the port", s)
	}
	if port == "*" {
		port = "0"
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return Endpoint{}, fmt.Errorf("endpoint %q needs to end in a port from 0 to 65535", s)
	}
	return Endpoint{Network: "tcp", Host: host, Port: int(n)}, nil
}

func validHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil || host == "*" {
		return true
	}
	const nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
	return host != "" && strings.Trim(host, nameBytes) == ""
}

// Wildcard reports whether the host stands for every interface, so that one can listen there but not dial it.
func (e Endpoint) Wildcard() bool {
	if e.Network != "tcp" {
		return false
	}
	addr, err := netip.ParseAddr(e.Host)
	return e.Host == "*" || err == nil && addr.IsUnspecified()
}

// String returns what ParseEndpoint reads, or "" for the zero Endpoint.
func (e Endpoint) String() string {
	switch e.Network {
	case "":
		return ""
	case "unix":
		return "ipc://" + e.Host
	}
	return e.Network + "://" + e.address()
}

func (e Endpoint) address() string {
	if e.Network == "unix" {
		return e.Host
	}
	return net.JoinHostPort(e.Host, strconv.Itoa(e.Port))
}

// Bound returns e with the port that l, which listens there, was given.
func (e Endpoint) Bound(l net.Listener) Endpoint {
	if addr, ok := l.Addr().(*net.TCPAddr); ok {
		e.Port = addr.Port
	}
	return e
}

// Listen binds e. It replaces a socket file that a dead process left behind. Pass what it accepts to Handshake.
func Listen(e Endpoint) (net.Listener, error) {
	local := e
	if e.Network == "tcp" && e.Host == "*" {
		local.Host = ""
	}
	l, err := net.Listen(e.Network, local.address())
	if e.Network == "unix" && errors.Is(err, syscall.EADDRINUSE) && abandoned(e.Host) && os.Remove(e.Host) == nil {
		l, err = net.Listen(e.Network, e.Host)
	}
	if err != nil {
		return nil, fmt.Errorf("bind %s: %w", e, err)
	}
	return l, nil
}

// abandoned reports whether path is a socket on which nobody listens.
func abandoned(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != os.ModeSocket {
		return false
	}
	c, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		c.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
