package config

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/inferrail/inferrail/internal/router/policy"
)

const maxNameBytes = 1024

// validate checks what no single key's type and bounds can, and fills in the defaults that depend on other keys.
func validate(r *report, c *Config) {
	validateServer(r, &c.Server)
	aliases := validateModels(r, c)
	validateReplicas(r, c.Replicas, aliases)

	oneOf(r, "routing.default_policy", c.Routing.DefaultPolicy, policy.Names()...)
	validateExperiments(r, "routing", c.Routing.Split, c.Routing.Shadow)
	c.Logging.Level, c.Logging.Format = strings.ToLower(c.Logging.Level), strings.ToLower(c.Logging.Format)
	oneOf(r, "logging.level", c.Logging.Level, "debug", "info", "warn", "error")
	oneOf(r, "logging.format", c.Logging.Format, "text", "json")

	const backoff, maxBackoff = "health.ejection_backoff", "health.max_ejection_backoff"
	if h := c.Health; h.EjectionBackoff > h.MaxEjectionBackoff && !r.hasFailed(backoff) {
		r.failf(maxBackoff, "%v is less than ejection_backoff: set it to %v or more", h.MaxEjectionBackoff, h.EjectionBackoff)
	}
	if l := c.Load; l.MaxAge <= l.ScrapeInterval && !r.hasFailed("load.max_age") && !r.hasFailed("load.scrape_interval") {
		r.warnf("load.max_age", "at %v, each report goes stale before the next one comes: set it to about %v",
			l.MaxAge, l.ScrapeInterval*5/2)
	}

	validateDiscovery(r, &c.Discovery, aliases)
	validateTenants(r, c.Tenants)
	validateCluster(r, &c.Cluster)
	validateObservability(r, &c.Observability)
}

func validateServer(r *report, s *Server) {
	if !r.isSet("server.max_buffered_bytes") {
		s.MaxBufferedBytes = max(s.MaxBufferedBytes, 2*s.MaxBodyBytes)
	}
	const listenPath, adminPath = "server.listen", "server.admin_listen"
	listen, err := parseListen(s.Listen)
	if err != nil {
		r.failf(listenPath, "%v", err)
	}
	admin, err := parseListen(s.AdminListen)
	if err != nil {
		r.failf(adminPath, "%v", err)
		return
	}
	if !admin.isLoopback() && s.AdminTokenFile == "" && !r.hasFailed("server.admin_token_file") {
		r.failf(adminPath, "%s opens the admin port to other machines: set server.admin_token_file in the config "+
			"file, or listen on 127.0.0.1", quote(s.AdminListen))
	}
	if s.MetricsListen != "" {
		if metrics, err := parseListen(s.MetricsListen); err != nil {
			r.failf("server.metrics_listen", "%v", err)
		} else if metrics.overlaps(listen) || metrics.overlaps(admin) {
			r.failf("server.metrics_listen", "port %d is taken by listen or admin_listen: give each its own", metrics.port)
		}
	}
	if listen.overlaps(admin) {
		blamed, other := adminPath, listenPath
		if !r.isSet(adminPath) || r.flags[listenPath] != "" && r.flags[adminPath] == "" {
			blamed, other = other, blamed
		}
		r.failf(blamed, "port %d is also that of %s: give each its own", admin.port, r.origin(other))
	}
}

// validateModels returns the model behind each alias.
func validateModels(r *report, c *Config) map[string]string {
	taken, aliases := map[string]string{}, map[string]string{}
	for i := range c.Models {
		m, path := &c.Models[i], item("models", i)
		validateName(r, path+".name", m.Name, taken)
		if m.Policy != "" {
			oneOf(r, path+".policy", m.Policy, policy.Names()...)
		}
		m.ChatTemplateContentFormat = cmp.Or(m.ChatTemplateContentFormat, "auto")
		oneOf(r, path+".chat_template_content_format", m.ChatTemplateContentFormat, "auto", "string", "openai")
		if validateExperiments(r, path, m.Split, m.Shadow); m.Policy != "" && len(m.Split) > 0 {
			r.warnf(path+".policy", "has no effect beside the model's split")
		}
		if m.CostModel != nil {
			m.CostKeys = inherit(r, path+".cost_model", m.CostModel, c.Routing.CostModel)
		}
	}
	for i, m := range c.Models {
		for j, alias := range m.Aliases {
			if validateName(r, item(item("models", i)+".aliases", j), alias, taken) {
				aliases[alias] = m.Name
			}
		}
	}
	return aliases
}

// inherit fills in what own leaves out, and returns the other keys.
func inherit(r *report, path string, own *CostModel, base CostModel) (set []string) {
	fill := func(key string, value *float64, inherited float64) {
		if r.isSet(child(path, key)) {
			set = append(set, key)
		} else {
			*value = inherited
		}
	}
	fill("prefill_token_secs", &own.PrefillTokenSecs, base.PrefillTokenSecs)
	fill("prefill_pair_secs", &own.PrefillPairSecs, base.PrefillPairSecs)
	fill("prefill_fixed_secs", &own.PrefillFixedSecs, base.PrefillFixedSecs)
	fill("decode_interference_secs", &own.DecodeInterferenceSecs, base.DecodeInterferenceSecs)
	fill("cpu_load_token_secs", &own.CPULoadTokenSecs, base.CPULoadTokenSecs)
	fill("disk_load_token_secs", &own.DiskLoadTokenSecs, base.DiskLoadTokenSecs)
	return set
}

// validateName checks a name and claims it in taken, which maps names to their paths.
func validateName(r *report, path, name string, taken map[string]string) bool {
	switch first, twice := taken[name]; {
	case name == "":
		r.failf(path, "missing: give a name")
	case len(name) > maxNameBytes:
		r.failf(path, "the name is over the limit of %d bytes: shorten it", maxNameBytes)
	case name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl):
		r.failf(path, "%s has a control character, or a space at one end: remove it", quote(name))
	case twice:
		r.failf(path, "%s is taken by %s: use each name once", quote(name), r.origin(first))
	default:
		taken[name] = path
		return true
	}
	return false
}

func validateExperiments(r *report, path string, split []Arm, shadow []string) {
	total, readable := 0, true
	for _, arm := range split {
		at := child(path+".split", keyName(arm.Policy))
		total, readable = total+arm.Percent, readable && !r.hasFailed(at)
		oneOf(r, at, arm.Policy, policy.Names()...)
	}
	if len(split) > 0 && readable && total != 100 {
		r.failf(path+".split", "the percents add up to %d: make that 100", total)
	}
	taken := map[string]string{}
	for i, name := range shadow {
		oneOf(r, item(path+".shadow", i), name, policy.Names()...)
		validateName(r, item(path+".shadow", i), name, taken)
	}
}

func oneOf(r *report, path, value string, choices ...string) {
	if slices.Contains(choices, value) {
		return
	}
	if meant := nearest(value, choices); meant != "" {
		r.failf(path, "%s is unknown: did you mean %s?", quote(value), meant)
		return
	}
	r.failf(path, "%s is unknown: use %s", quote(value), either(choices))
}

func isVisibleASCII(s string) bool {
	return !strings.ContainsFunc(s, func(c rune) bool { return c <= ' ' || c > '~' })
}
