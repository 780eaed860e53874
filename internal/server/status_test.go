package server_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
)

func TestTheStatusPageIsOpenAndItsFiguresAreNot(t *testing.T) {
	engine := newMock(t, answer(http.StatusOK, `{"usage":{"prompt_tokens":40,"prompt_tokens_details":{"cached_tokens":30}}}`))
	g := start(t, func(c *config.Config) { c.Server.AdminToken = "sesame" }, engine.URL)
	for path, contentType := range map[string]string{"/": "text/html", "/static/main.js": "text/javascript"} {
		r := g.do(http.MethodGet, g.admin+path, "")
		policy := r.header.Get("Content-Security-Policy")
		if r.status != http.StatusOK || !strings.HasPrefix(r.header.Get("Content-Type"), contentType) ||
			!strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("%s: %d %v", path, r.status, r.header)
		}
	}
	refused(t, g.do(http.MethodGet, g.admin+"/admin/status", ""), http.StatusUnauthorized, "admin_token_file")

	g.chat(hello)
	var status struct {
		Arms []struct {
			Model, Policy string
			Reported      float64
			HitRate       float64 `json:"hit_rate"`
		}
	}
	eventually(t, "the request is counted", func() bool {
		r := g.do(http.MethodGet, g.admin+"/admin/status", "", "Authorization", "Bearer sesame")
		if err := json.Unmarshal([]byte(r.body), &status); err != nil {
			t.Fatal(err)
		}
		return len(status.Arms) == 1
	})
	if arm := status.Arms[0]; arm.Model != "m" || arm.Policy != "fleet_cost" || arm.HitRate != 0.75 || arm.Reported != 1 {
		t.Errorf("%+v", arm)
	}
}
