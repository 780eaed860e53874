package probe

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
)

// Refused reports whether err means that nothing listens on the engine's port. Unlike a timeout, that is certain.
func Refused(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }

// advice words a failure for the operator, and keeps its cause for errors.Is.
type advice struct {
	text  string
	cause error
}

func (a *advice) Error() string { return a.text }
func (a *advice) Unwrap() error { return a.cause }

func transportError(u *url.URL, path string, err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	return &advice{text: describe(u, path, err), cause: err}
}

func describe(u *url.URL, path string, err error) string {
	if errors.Is(err, context.Canceled) {
		return "the request for " + path + " was cancelled"
	}
	if Refused(err) {
		return "connection refused by " + u.Host + ": start the engine, or correct the port in its URL"
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		if dns.IsNotFound {
			return "unknown host " + u.Hostname() + ": correct the name in the engine's URL"
		}
		return fmt.Sprintf("cannot look up %s (%s): check the name and this machine's DNS", u.Hostname(), dns.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Sprintf("cannot connect to %s (%v): check the address, and any firewall on the way", u.Host, op.Err)
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return fmt.Sprintf("no answer from %s to %s in time: check that the engine is up and not stuck", u.Host, path)
	}
	if errors.Is(err, http.ErrSchemeMismatch) || errors.As(err, new(tls.RecordHeaderError)) {
		return u.Host + " does not speak TLS: write its URL with http://"
	}
	if cert, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("the certificate of %s is not accepted (%s): use a name that it lists, and name its CA's "+
			"file in upstream.ca_file", u.Host, oneLine(cert.Err))
	}
	// Under TLS 1.3 this alert comes after the handshake, and its type is not exported.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && strings.Contains(op.Err.Error(), "certificate") {
		return fmt.Sprintf("%s wants a client certificate that it trusts (%s): name one in upstream.cert_file and "+
			"upstream.key_file", u.Host, oneLine(op.Err))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
		return fmt.Sprintf("%s closed the connection before answering %s in full: see the engine's log, and check "+
			"the URL's scheme and upstream.http2%s", u.Host, path, map[string]string{"https": ", and whether it wants upstream.cert_file"}[u.Scheme])
	}
	return fmt.Sprintf("no usable answer from %s to %s (%s): check the URL's scheme and port, and upstream.http2",
		u.Host, path, oneLine(err))
}

// oneLine bounds an error that may quote what the other side sent.
func oneLine(err error) string {
	return fmt.Sprintf("%.160s", strings.Join(strings.Fields(err.Error()), " "))
}

// A StatusError is an answer other than 2xx. It holds no text of the request or of the answer.
type StatusError struct {
	Status int
	Path   string
	fix    string
}

func (e *StatusError) Error() string { return e.Fact() + ": " + e.fix }

// Fact says what happened without the advice, for a caller that has better.
func (e *StatusError) Fact() string {
	return strings.TrimSpace(fmt.Sprintf("%s answered %d %s", e.Path, e.Status, http.StatusText(e.Status)))
}

func statusError(status int, path string, body []byte, sentKey bool) error {
	denied := status == http.StatusUnauthorized || status == http.StatusForbidden
	fix := "see the engine's log"
	switch {
	case denied && sentKey:
		fix = "put the engine's own --api-key in this replica's api_key_file"
	case denied:
		fix = "set api_key_file for this replica in a config file"
	case status == http.StatusNotFound && path == metricsPath:
		fix = "check that this is an engine and not a router, and start SGLang with --enable-metrics (vLLM serves them by default)"
	case status == http.StatusNotFound:
		fix = "check that the URL is the base URL of a vLLM or SGLang server"
	case status/100 == 3:
		fix = "redirects are not followed, so use the engine's final URL"
	case status == http.StatusBadRequest && bytes.Contains(body, []byte("HTTPS")): // As nginx and Go word it.
		fix = "the port speaks TLS, so write the URL with https://"
	case status == http.StatusServiceUnavailable:
		fix = "the engine is starting, stopping, overloaded or broken; wait, or see its log"
	}
	return &StatusError{Status: status, Path: path, fix: fix}
}
