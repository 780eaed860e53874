package config

import (
	"net/url"
	"strings"
	"testing"
)

var goodURLs = map[string]string{
	"a:8000":                            "http://a:8000",
	"http://a:8000/\r\n":                "http://a:8000",
	"http://a:8000/v1":                  "http://a:8000",
	"a//v1":                             "http://a",
	"a:8000/v1/":                        "http://a:8000",
	"http://a:8000/v1/chat/completions": "http://a:8000",
	"gpu_0.example.":                    "http://gpu_0.example.",
	"HTTPS://Proxy:443/Team/v1":         "https://proxy/Team",
	"https://proxy:80/apiv1":            "https://proxy:80/apiv1",
	"proxy/v1/a%2Fb":                    "http://proxy/v1/a%2Fb",
	"proxy/é":                           "http://proxy/%C3%A9",
	"10.0.0.5:08000":                    "http://10.0.0.5:8000",
	"[0:0::1]:8000":                     "http://[::1]:8000",
	"[::1]":                             "http://[::1]",
	"http://[fe80::1%25Eth0]:8000":      "http://[fe80::1%25Eth0]:8000",
}

func TestURLsAsPeopleTypeThem(t *testing.T) {
	for raw, want := range goodURLs {
		if got, err := NormalizeURL(raw); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", raw, got, err, want)
		}
	}
}

func TestURLsThatAreRefused(t *testing.T) {
	for raw, want := range map[string]string{
		"":                        "no URL",
		"8000":                    "no host",
		":8000":                   "no host",
		"http://:8000":            "not a URL",
		"http:/a:8000":            "not a URL",
		"http//a:8000":            "not a URL",
		"a:80//b":                 "not a URL",
		"http://http://a":         "not a URL",
		"fe80::1:8000":            "in brackets",
		"10.0.0.256:8000":         "not a URL",
		"a:port":                  "not a URL",
		"a:0":                     "impossible port",
		"a:8000,b:8000":           "on its own",
		"tcp://a:5557":            "use http or https",
		"u:p@a":                   "credentials",
		"a/?b":                    "query",
		strings.Repeat("a", 2049): "limit of 2048",
	} {
		if got, err := NormalizeURL(raw); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %q, %v; want %q", raw, got, err, want)
		}
	}
}

func FuzzNormalizeURL(f *testing.F) {
	for raw := range goodURLs {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		base, err := NormalizeURL(raw)
		if err != nil || len(base) > maxURLBytes {
			return
		}
		if again, err := NormalizeURL(base); again != base {
			t.Fatalf("%q became %q, and that %q, %v", raw, base, again, err)
		}
		u, err := url.Parse(base + "/health")
		if err != nil || !strings.HasSuffix(u.Path, "/health") || u.Hostname() == "" || u.User != nil || !isVisibleASCII(base) {
			t.Fatalf("%q became %q, which is no base URL: %v", raw, base, err)
		}
	})
}
