package checkup

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// Roles returns a warning if the config has one of the roles prefill and decode, and not the other. Which models lack it
// shows only when the engines are examined.
func (c *Checkup) Roles() []string {
	has := map[fleet.Role]bool{}
	for _, s := range c.config.AllReplicaSettings() {
		has[config.RoleOf(s.Role)] = true
	}
	given, missing := fleet.Prefill, fleet.Decode
	if has[missing] {
		given, missing = missing, given
	}
	if !has[given] || has[missing] {
		return nil
	}
	return []string{fmt.Sprintf("there is a role %s but no replica or group has the role %s, so no request can be split", given, missing)}
}

// checkRole compares the replica's role with what the engine was started as.
func (e *exam) checkRole(ctx context.Context) {
	role := config.RoleOf(e.replica.Role)
	if role != fleet.Both {
		e.facts[rowRole] = role.String()
	}
	switch port := cmp.Or(e.replica.BootstrapPort, catalog.DefaultBootstrapPort); {
	case role == fleet.Both && e.about.mode != "" && e.about.mode != "null":
		e.warnf("it is the %s half of a disaggregated pair, and refuses a request that is not split: give the replica that "+
			"role, or start it without --disaggregation-mode", e.about.mode)
	case role == fleet.Both:
	case e.kind == probe.VLLM:
		e.checkConnector(ctx)
	case e.about.mode != "" && e.about.mode != role.String():
		e.failf("it has the role %s but runs with --disaggregation-mode %s: correct one of them", role, e.about.mode)
	case role == fleet.Prefill && e.about.bootstrapPort != 0 && e.about.bootstrapPort != port:
		e.warnf("decode engines would look for it on port %d, and its --disaggregation-bootstrap-port is %d: set the replica's "+
			"bootstrap_port, unless the port is mapped", port, e.about.bootstrapPort)
	}
}

// checkConnector goes by the connector's own metrics, since vLLM does not tell its flags.
func (e *exam) checkConnector(ctx context.Context) {
	if e.load.Engine == "" {
		return
	}
	page, _, err := timed(ctx, e.config.Load.ScrapeTimeout, func(ctx context.Context) ([]byte, error) {
		return e.engine.Get(ctx, "/metrics")
	})
	if err == nil && !bytes.Contains(page, []byte("vllm:nixl_")) {
		e.warnf("it has a role but no metrics of NixlConnector, without which a split prompt is computed twice: start it with "+
			`--kv-transfer-config '{"kv_connector":"NixlConnector","kv_role":%q}'`,
			map[string]string{"prefill": "kv_producer", "decode": "kv_consumer"}[e.replica.Role])
	}
}

// isHalf reports whether the engine answers only one leg of a request.
func (e *exam) isHalf() bool {
	return e.kind == probe.SGLang && (e.about.mode != "" && e.about.mode != "null" || config.RoleOf(e.replica.Role) != fleet.Both)
}

// judgeRoles returns what keeps a model's requests from being split, and whether it keeps them from being answered.
func judgeRoles(pool []member) (problem string, fatal bool) {
	var roles catalog.Roles
	for _, m := range pool {
		roles.Add(config.RoleOf(m.replica.Role), m.kind)
	}
	return roles.Problem()
}
