package control_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

func startPolling(t *testing.T, more string) *gateway {
	g := prepare(t, 2)
	g.interval = "10ms"
	g.write(g.file, g.text(more))
	return g.run()
}

func (g *gateway) waitForPolicy(policy string) {
	g.t.Helper()
	rig.Eventually(g.t, policy+" routes", func() bool { return g.chat("m", "hello").Policy() == policy })
}

// The kubelet writes a new folder, and renames a link to it over ..data. The file's own link never changes, and the new
// file here has the old one's size and time.
func TestAConfigMapsSwapOfLinksIsFollowed(t *testing.T) {
	g := prepare(t, 2)
	g.interval = "10ms"
	began, err := os.Stat(g.dir)
	rig.Must(t, err)
	publish := func(version, policy string) {
		file := filepath.Join(g.dir, version, "fleet.yaml")
		rig.Must(t, os.Mkdir(filepath.Dir(file), 0o700))
		g.write(file, g.text("routing: {default_policy: "+policy+"}"))
		rig.Must(t, os.Chtimes(file, began.ModTime(), began.ModTime()))
		rig.Must(t, os.Symlink(version, filepath.Join(g.dir, "..data_tmp")))
		rig.Must(t, os.Rename(filepath.Join(g.dir, "..data_tmp"), filepath.Join(g.dir, "..data")))
	}
	publish("..v1", "round_robin")
	rig.Must(t, os.Symlink("..data/fleet.yaml", g.file))
	g.run().waitForPolicy("round_robin")

	publish("..v2", "prefix_hash")
	rig.Must(t, os.RemoveAll(filepath.Join(g.dir, "..v1")))
	g.waitForPolicy("prefix_hash")
	rig.Equal(t, "generation", g.config().Generation, 2)
}

func TestAPatchLastsUntilTheFileChanges(t *testing.T) {
	g := startPolling(t, "routing: {default_policy: round_robin}")
	before, err := os.ReadFile(g.file)
	rig.Must(t, err)
	rig.Equal(t, "result", g.Patch(`{"routing": {"default_policy": "p2c"}}`).Result, "applied")
	after, err := os.ReadFile(g.file)
	rig.Must(t, err)
	rig.Equal(t, "the file", string(after), string(before))

	// A second gateway stands in for a clock. By the time it has taken up two edits, one after the other,
	// this one has had as many chances to undo the patch.
	clock := &gateway{t: t, engines: g.engines, file: filepath.Join(g.dir, "clock.yaml"), interval: g.interval}
	clock.write(clock.file, clock.text(""))
	clock.run()
	for _, policy := range []string{"random", "kv_aware"} {
		g.replace(string(before))
		clock.replace(clock.text("routing: {default_policy: " + policy + "}"))
		clock.waitForPolicy(policy)
		rig.Equal(t, "the policy", g.chat("m", "hello").Policy(), "p2c")
	}

	g.replace(g.text("routing: {default_policy: round_robin, epsilon: 2}"))
	g.waitForPolicy("round_robin")
	rig.Equal(t, "generation", g.config().Generation, 3)
}

func TestReloadPutsTheFileBackInEffect(t *testing.T) {
	g := start(t, 2, "routing: {default_policy: round_robin}")
	rig.Equal(t, "the same file", g.reload().Result, "unchanged")
	rig.Equal(t, "an empty patch", g.Patch(`{}`).Result, "unchanged")
	rig.Equal(t, "generation", g.Patch(`{"routing": {"default_policy": "p2c"}}`).Generation, 2)
	rig.Equal(t, "the file after a patch", g.reload().Generation, 3)
	rig.Equal(t, "the policy", g.chat("m", "hello").Policy(), "round_robin")
	g.replace("# the same, in other words\n" + g.text("routing:\n  default_policy: round_robin\n  kappa: 0.92"))
	rig.Equal(t, "a file that means the same", g.reload().Result, "unchanged")
	g.tryPatch(`[]`)

	g.wantMetric(`inferrail_config_reloads_total\{result="applied"`, 2)
	g.wantMetric(`inferrail_config_reloads_total\{result="unchanged"`, 3)
	g.wantMetric(`inferrail_config_reloads_total\{result="rejected"`, 1)
	g.wantMetric(`inferrail_config_generation`, 3)
}

func TestABadEditIsReportedAndAGoodOneThenApplies(t *testing.T) {
	g := startPolling(t, "routing: {default_policy: round_robin}")
	for text, reason := range map[string]string{"": "is empty", g.text("routing: {default_policy: p2d}"): "did you mean p2c"} {
		g.replace(text)
		g.AwaitLog(reason)
		rig.Equal(t, "the policy", g.chat("m", "hello").Policy(), "round_robin")
	}
	g.replace(g.text("routing: {default_policy: p2c}"))
	g.waitForPolicy("p2c")
	g.wantMetric(`inferrail_config_reloads_total\{result="rejected"`, 2)
}

func TestFlagsWinOverAReloadedFile(t *testing.T) {
	g := prepare(t, 2)
	g.flags.Policy, g.flags.URLs = "round_robin", []string{g.engines[1].URL}
	g.write(g.file, g.text("", 0))
	g.run().replace(g.text("routing: {default_policy: p2c, epsilon: 2}", 0))
	rig.Equal(t, "result", g.reload().Result, "applied")
	rig.Equal(t, "the policy", g.chat("m", "hello").Policy(), "round_robin")
	rig.Equal(t, "replicas", len(g.Replicas()), 2)
}

func TestTheConfigThatIsShownCanBeSavedAsTheFile(t *testing.T) {
	g := start(t, 2, "")
	shown := g.Patch(`{"routing": {"split": {"p2c": 10, "random": 90}, "seed": 18446744073709551615},
		"models": [{"name": "m", "chat_template_kwargs": {"a": [1.0, null, "\u0085\u007f\u2028"]}, "cost_model": {"prefill_pair_secs": 3.3e-9}}]}`)
	g.replace(string(shown.Config))
	rig.Equal(t, "result", g.reload().Result, "unchanged")
}

func TestRemovingTheLastTenantWarnsThatThePortIsOpen(t *testing.T) {
	g := start(t, 1, "tenants: [{name: team, keys_sha256: ["+strings.Repeat("a", 64)+"]}]")
	if warnings := g.Patch(`{"tenants": null}`).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "without a key") {
		t.Errorf("got %q", warnings)
	}
	g.chat("m", "hello")
}
