package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

const maxURLBytes = 2048

// NormalizeURL turns an engine's address, as people type it, into a base URL to which a route such as /v1/models can
// be appended. The scheme defaults to http, a final / or /v1 is dropped, and any other path is kept as a prefix.
// Normalizing a result again does not change it. Errors never repeat a password or a query.
func NormalizeURL(raw string) (string, error) {
	u, err := parseEngineURL(raw)
	if err != nil {
		return "", err
	}
	return u.String(), nil
}

// An engineURL is a base URL in parts. The port is "" when it is the scheme's own, and the prefix is escaped.
type engineURL struct{ scheme, host, port, prefix string }

func parseEngineURL(raw string) (engineURL, error) {
	raw = strings.TrimSpace(raw)
	switch {
	case raw == "":
		return engineURL{}, errors.New("no URL is given: write one such as http://10.0.0.5:8000")
	case len(raw) > maxURLBytes:
		return engineURL{}, fmt.Errorf("the URL is over the limit of %d bytes: give only the engine's base URL", maxURLBytes)
	case strings.Contains(raw, "@"):
		return engineURL{}, errors.New("the URL holds credentials: remove them, and put the engine's key in the " +
			"file that api_key_file names")
	case strings.ContainsAny(raw, "?#"):
		return engineURL{}, errors.New("the URL has a query or a fragment: remove everything from the ? or #")
	case strings.ContainsAny(raw, ", \t\n"):
		return engineURL{}, fmt.Errorf("%s has a comma or a space: give each engine's URL on its own", quote(raw))
	case strings.Trim(raw, ":0123456789") == "":
		return engineURL{}, fmt.Errorf("%s has no host: write host:port, such as localhost:8000", quote(raw))
	}
	full := raw
	if !strings.Contains(raw, "://") {
		full = "http://" + raw
	}
	u, err := url.Parse(full)
	// The last two are what remains of a mistyped scheme, as in http:/host and http//host.
	if err != nil || !isHost(u.Hostname()) || strings.HasSuffix(u.Host, ":") || strings.HasPrefix(trimRoute(u.EscapedPath()), "//") {
		return engineURL{}, fmt.Errorf("%s is not a URL: write http://host:port, with an IPv6 host in brackets", quote(raw))
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return engineURL{}, fmt.Errorf("%s has the scheme %s: use http or https", quote(raw), quote(u.Scheme))
	}
	e := engineURL{scheme: u.Scheme, host: strings.ToLower(u.Hostname()), prefix: trimRoute(u.EscapedPath())}
	if ip, err := netip.ParseAddr(u.Hostname()); err == nil {
		e.host = ip.String()
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return engineURL{}, fmt.Errorf("%s has an impossible port: use one from 1 to 65535", quote(raw))
		}
		if text := strconv.FormatUint(port, 10); text != e.defaultPort() {
			e.port = text
		}
	}
	return e, nil
}

// trimRoute removes what people copy along with a base URL from a client's settings or a curl command.
func trimRoute(path string) string {
	for {
		before := path
		for _, suffix := range []string{"/", "/v1", "/v1/models", "/v1/completions", "/v1/chat/completions"} {
			path = strings.TrimSuffix(path, suffix)
		}
		if path == before {
			return path
		}
	}
}

func (e engineURL) defaultPort() string {
	if e.scheme == "https" {
		return "443"
	}
	return "80"
}

func (e engineURL) String() string {
	authority := strings.TrimSuffix(net.JoinHostPort(e.host, e.port), ":")
	return e.scheme + "://" + strings.Replace(authority, "%", "%25", 1) + e.prefix
}

// id is a replica's default id. The prefix tells apart engines behind one proxy.
func (e engineURL) id() string {
	return net.JoinHostPort(e.host, cmp.Or(e.port, e.defaultPort())) + e.prefix
}

// identity is equal for URLs that plainly reach the same engine. No name is looked up.
func (e engineURL) identity() string {
	if e.host == "localhost" {
		e.host = "127.0.0.1"
	}
	return e.id()
}

func isHost(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		host = ip.Zone()
	} else if strings.Trim(host, ".0123456789") == "" {
		return false
	}
	return !strings.ContainsFunc(host, func(c rune) bool { return !isWordRune(c) && c != '.' })
}

// A listenAddress is where a port listens. An empty host is every interface, and port 0 is any free one.
type listenAddress struct {
	host string
	port uint64
}

func parseListen(address string) (listenAddress, error) {
	if port, err := strconv.ParseUint(address, 10, 16); err == nil {
		return listenAddress{}, fmt.Errorf("%s has no host: write 127.0.0.1:%d for this machine alone, or 0.0.0.0:%[2]d "+
			"for the network", quote(address), port)
	}
	host, portText, err := net.SplitHostPort(address)
	if err != nil || host != "" && !isHost(host) {
		return listenAddress{}, fmt.Errorf("%s is not an address: write host:port, such as 127.0.0.1:8080", quote(address))
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return listenAddress{}, fmt.Errorf("%s has an impossible port: use one from 0 to 65535", quote(address))
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	return listenAddress{host, port}, nil
}

func (a listenAddress) isLoopback() bool { return net.ParseIP(a.host).IsLoopback() }

func (a listenAddress) overlaps(b listenAddress) bool {
	everywhere := func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
	return a.port != 0 && a.port == b.port && (a.host == b.host || everywhere(a.host) || everywhere(b.host))
}
