//go:build outside

package cluster_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/tests/certs"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestAWrongPasswordIsNamedOnceAndNeverShown(t *testing.T) {
	t.Parallel()
	const right, wrong = "right-do-not-print", "wrong-do-not-print"
	f, store := newFleet(t, 1, quick), startStore(t, "--requirepass", right)
	without := f.start(store.config())
	awaitAlone([]*gateway{without}, "wants a password")

	file := writeFile(t, "password", wrong)
	g := f.start(fmt.Sprintf("cluster: {redis_url: 'redis://%s', redis_password_file: %q}\n", store.address(), file))
	const words = "refused the password in cluster.redis_password_file"
	awaitAlone([]*gateway{g}, words)
	g.serve(chat(1, "Hello"))
	rig.Eventually(t, "it has tried again", func() bool { return g.Value("inferrail_cluster_failures_total") >= 3 })
	shown := g.get("/admin/cluster").Body
	if n := g.Logged(words); n != 1 {
		t.Errorf("the log says so %d times", n)
	}

	rig.Must(t, os.WriteFile(file, []byte(right), 0o600))
	awaitTogether([]*gateway{g})
	if shown += g.Log() + g.get("/admin/config").Body + g.Metrics(); strings.Contains(shown, "do-not-print") {
		t.Errorf("a password is shown:\n%s", shown)
	}
}

func TestThePermissionsThatARefusalAsksForAreEnough(t *testing.T) {
	t.Parallel()
	f, store := newFleet(t, 2, quick), startStore(t)
	store.do("acl", "setuser", "gateway", "on", ">secret")
	all := f.startMany(2, fmt.Sprintf("cluster: {redis_url: 'redis://gateway@%s/3', redis_password_file: %q}\n", store.address(), writeFile(t, "password", "secret")))
	awaitAlone(all, "lacks a permission")
	_, advice, _ := strings.Cut(all[0].status().Error, "grant it ")
	grant := []any{"acl", "setuser", "gateway"}
	for rule := range strings.FieldsSeq(advice) {
		grant = append(grant, rule)
	}
	store.do(grant...)
	awaitTogether(all)
	awaitPlacement(all[0], all, chat(1, rig.Words(1, 500)))
}

func TestTheStoresCertificateIsChecked(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("ca")
	own := ca.Issue("store")
	cert, key := writeFile(t, "cert", own.PEM), writeFile(t, "key", own.KeyPEM)

	f, store, free := newFleet(t, 2, quick), newStore(t), rig.Listen(t, rig.AnyPort)
	store.host, store.port, _ = net.SplitHostPort(free.Addr().String())
	store.args = []string{"--port", "0", "--tls-port", store.port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"}
	free.Close()
	store.start()
	config := fmt.Sprintf("cluster: {redis_url: 'rediss://%s'}\n", store.address())
	awaitAlone(f.startMany(1, config), "upstream.ca_file")
	all := f.startCluster(2, fmt.Sprintf("  ca_file: %q\n", writeFile(t, "ca", ca.PEM))+config)
	awaitPlacement(all[0], all, chat(1, rig.Words(1, 500)))
}

func TestGarbageInTheStoreIsIgnoredAndCounted(t *testing.T) {
	t.Parallel()
	f, store := newFleet(t, 2, quick), startStore(t)
	all := f.startCluster(2, store.config())
	garbage := [][]any{{"m", ""}, {"m", "hello"}, {"other", "field"}, {"m", "IR\x02\x02a\xff\xff"}, {"m", "IR\x02" + strings.Repeat("\xfe", 3<<20)}}
	for _, stream := range []string{"placements", "owners", "beats"} {
		for _, fields := range append(garbage, []any{"m", "IR\x63 from a later release"}) {
			store.do(append([]any{"xadd", "inferrail:{inferrail}:" + stream, "*"}, fields...)...)
		}
	}
	awaitCounts := func(g *gateway, streams float64) {
		rig.Await(t, "garbage and later versions are all counted", func() [2]float64 {
			return [2]float64{g.Value(`inferrail_cluster_ignored_total{reason="garbage"}`), g.Value(`inferrail_cluster_ignored_total{reason="version"}`)}
		}, func(n [2]float64) bool {
			return n[0] >= streams*float64(len(garbage)) && n[1] >= streams && n[0]+n[1] <= 3*float64(len(garbage)+1)
		})
	}
	awaitCounts(all[0], 3)
	all = append(all, f.start(store.config()))
	awaitCounts(all[2], 2) // the beats may have been pushed out by now
	awaitTogether(all)
	awaitPlacement(all[0], all, chat(1, rig.Words(1, 500)))
}

func TestAKeyThatHoldsSomethingElseIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	const key = "inferrail:{inferrail}:placements"
	f, store := newFleet(t, 2, quick), startStore(t)
	store.do("set", key, "precious")
	all := f.startMany(2, store.config())
	awaitAlone(all, key)
	all[0].serve(chat(1, "Hello"))
	if value, life := store.do("get", key).Val(), store.do("ttl", key).Val(); value != "precious" || life != int64(-1) {
		t.Errorf("the key now holds %v, for %v seconds", value, life)
	}
	store.do("del", key)
	awaitTogether(all)
	for _, name := range []string{"beats", "placements", "epoch"} {
		rig.Eventually(t, "the gateways' own keys expire", func() bool {
			awaitPlacement(all[0], all, chat(1, rig.Words(1, 500)))
			life, _ := store.do("ttl", "inferrail:{inferrail}:"+name).Int()
			return life > 0
		})
	}
}
