package catalog

import (
	"log/slog"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/dispatch"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

func TestAnEngineOfTheOtherKindIsNoticedUnderTheSameModelNames(t *testing.T) {
	cfg := config.Default()
	dispatcher := dispatch.New(cfg.RouterConfig())
	c := New(cfg, dispatcher, slog.New(slog.DiscardHandler))
	engine := c.AddEngine(dispatcher.AddReplica(fleet.Spec{ID: "r"}), nil, nil)
	for _, step := range []struct{ ownedBy, wireName string }{{"vllm", "sql"}, {"sglang", "base:sql"}, {"vllm", "sql"}} {
		engine.Lists([]Card{{ID: "base", OwnedBy: step.ownedBy}, {ID: "sql", Parent: "base", OwnedBy: step.ownedBy}})
		m, refusal := c.Resolve("sql")
		if refusal != nil {
			t.Fatal(refusal)
		}
		if m.OnSGLang() != (step.ownedBy == "sglang") || m.WireName != step.wireName {
			t.Errorf("on %s, OnSGLang is %t and the adapter is sent as %s", step.ownedBy, m.OnSGLang(), m.WireName)
		}
	}
}
