package checkup_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/feed/checkup"
)

func TestRolesAreComparedWithTheEnginesAndEachOther(t *testing.T) {
	type replica struct {
		pages
		keys string
	}
	connected := vllm().edit("/metrics", "vllm:kv_cache", "vllm:nixl_num_kv_expired_reqs_total 0\nvllm:kv_cache")
	half := func(mode string) pages {
		return sglang().edit("/server_info", `"null"`, `"`+mode+`","disaggregation_bootstrap_port":9001`).with(chatPath, hang)
	}
	prefill, decode := replica{half("prefill"), "role: prefill, bootstrap_port: 9001"}, replica{half("decode"), "role: decode"}
	decode.pages = decode.edit("/server_info", `"disable_radix_cache":false`, `"disable_radix_cache":true`)
	for name, c := range map[string]struct {
		fleet []replica
		want  string // the only problem
		fails bool
	}{
		"vLLM":           {fleet: []replica{{connected, "role: prefill"}, {connected, "role: decode"}}},
		"SGLang":         {fleet: []replica{prefill, decode}},
		"no connector":   {fleet: []replica{{connected, "role: prefill"}, {vllm(), "role: decode"}}, want: `"kv_role":"kv_consumer"`},
		"another port":   {fleet: []replica{{half("prefill"), "role: prefill"}, decode}, want: "on port 8998, and its --disaggregation-bootstrap-port is 9001"},
		"another mode":   {fleet: []replica{prefill, decode, {sglang(), "role: decode"}}, want: "runs with --disaggregation-mode null", fails: true},
		"only prefill":   {fleet: []replica{{connected, "role: prefill"}}, want: `error: "m" cannot be split: it has replicas with the role prefill and none`, fails: true},
		"vLLM's decode":  {fleet: []replica{{connected, "role: decode"}}, want: "compute every prompt themselves"},
		"SGLang's alone": {fleet: []replica{decode}, want: "none with the role prefill, so no request can be answered", fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			text := "replicas:\n"
			for i, r := range c.fleet {
				text += fmt.Sprintf("- {id: e%d, url: %q, %s}\n", i, start(t, r.pages).URL, r.keys)
			}
			out, err := examine(t, load(t, "%s", text))
			if problems := strings.Count(out, "warning") + strings.Count(out, "error"); (err != nil) != c.fails ||
				problems != min(len(c.want), 1) || !strings.Contains(out, c.want) || !strings.Contains(out, "  role  ") {
				t.Errorf("got %v, want only %q in:\n%s", err, c.want, out)
			}
		})
	}
}

func TestAConfigWithOneRoleIsWarnedOfOffline(t *testing.T) {
	const replica, group = "replicas: [{id: a, url: 'http://127.0.0.1:1', role: %s}]\n", "discovery: {dns: [{name: g, url: 'http://localhost:1', role: %s}]}"
	for roles, want := range map[[2]string]string{
		{"both", "both"}: "", {"prefill", "decode"}: "", {"both", "prefill"}: "has the role decode", {"decode", "both"}: "has the role prefill",
	} {
		got := strings.Join(checkup.New(load(t, replica+group, roles[0], roles[1])).Roles(), "")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%v: got %q", roles, got)
		}
	}
}
