package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const maxRedirects = 10

// client talks to the hub that the environment names.
type client struct {
	http     http.Client
	endpoint *url.URL
	token    string
}

func newClient() (*client, error) {
	offline := cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))
	if slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(offline)) {
		return nil, errors.New("HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids a download; unset it")
	}
	endpoint, err := url.Parse(strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("HF_ENDPOINT must be an http:// or https:// URL")
	}
	c := &client{endpoint: endpoint, token: token()}
	c.http = http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment}, CheckRedirect: c.redirect}
	return c, nil
}

func token() string {
	token := cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))
	if token == "" {
		// Public repositories need none, and the refusal of a private one says that none was sent.
		saved, _ := os.ReadFile(cmp.Or(envPath("HF_TOKEN_PATH"), filepath.Join(homeDir(), "token")))
		token = string(saved)
	}
	return strings.TrimSpace(token)
}

// redirect keeps the token to the hub itself. net/http would pass it on to subdomains and other ports.
func (c *client) redirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	if req.URL.Scheme != c.endpoint.Scheme || req.URL.Host != c.endpoint.Host {
		req.Header.Del("Authorization")
	}
	return nil
}

// get returns a 200 answer, whose body the caller closes.
func (c *client) get(ctx context.Context, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.endpoint.String()+path, nil)
	if err != nil {
		return nil, c.unreachable(err)
	}
	req.Header.Set("User-Agent", "inferrail")
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, c.refusal(resp)
	}
	return resp, nil
}

func (c *client) unreachable(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // after a redirect its URL is a signed one
	}
	return fmt.Errorf("no answer from %s: %w; check the network and HF_ENDPOINT", c.endpoint.Host, err)
}

// refusal explains a status in our own words, since the hub's may quote the request.
func (c *client) refusal(resp *http.Response) error {
	access := "set HF_TOKEN to a token that may read it"
	if c.token != "" {
		access = "check that the token in HF_TOKEN or the token file is valid and may read it"
	}
	advice := "try again later"
	switch code, status := resp.Header.Get("X-Error-Code"), resp.StatusCode; {
	case code == "GatedRepo":
		advice = "the repository is gated: accept its terms on its page, and " + access
	case code == "RevisionNotFound":
		advice = "the repository has no such branch, tag or commit"
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusNotFound:
		advice = "the repository does not exist or is private: check its name and revision, or " + access
	}
	return fmt.Errorf("%s answered %d; %s", c.endpoint.Host, resp.StatusCode, advice)
}
