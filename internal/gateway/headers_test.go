package gateway

import (
	"net/http"
	"net/url"
	"testing"
)

func TestAQueryCannotBreakTheEnginesRequestLine(t *testing.T) {
	target, err := url.ParseRequestURI("/v1/messages?beta=true&note=a b")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := withQuery(&http.Request{URL: target}), "/v1/messages?beta=true&note=a%20b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
