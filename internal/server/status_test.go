package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestTheStatusPageIsOpenAndItsFiguresAreNot(t *testing.T) {
	engine := newMock(t, answer(http.StatusOK, `{"usage":{"prompt_tokens":40,"prompt_tokens_details":{"cached_tokens":30}}}`))
	g := start(t, func(c *config.Config) { c.Server.AdminToken = "sesame" }, engine.URL)
	for path, contentType := range map[string]string{"/": "text/html", "/static/main.js": "text/javascript"} {
		r := g.Get(g.Admin + path)
		policy := r.Header.Get("Content-Security-Policy")
		if r.Status != http.StatusOK || !strings.HasPrefix(r.Header.Get("Content-Type"), contentType) ||
			!strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("%s: %d %v", path, r.Status, r.Header)
		}
	}
	refused(t, g.Get(g.Admin+"/admin/status"), http.StatusUnauthorized, "admin_token_file")

	g.Chat(hello)
	var status struct {
		Arms []struct {
			Model, Policy string
			Reported      float64
			HitRate       float64 `json:"hit_rate"`
		}
	}
	rig.Eventually(t, "the request is counted", func() bool {
		g.Get(g.Admin+"/admin/status", "Authorization", "Bearer sesame").Into(t, &status)
		return len(status.Arms) == 1
	})
	if arm := status.Arms[0]; arm.Model != "m" || arm.Policy != "fleet_cost" || arm.HitRate != 0.75 || arm.Reported != 1 {
		t.Errorf("%+v", arm)
	}
}
