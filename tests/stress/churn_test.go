//go:build bench && linux

package stress

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/router/policy"
)

func replicasJSON(urls ...string) string {
	return `[{"url":"` + strings.Join(urls, `"},{"url":"`) + `"}]`
}

// BenchmarkPatches changes the policy, the split and the shadows every 20 ms, and the replicas every fifth time, while the
// admin port is read.
func BenchmarkPatches(b *testing.B) {
	s := newSheet(b, "A patch every 20 ms under %d requests a second", scaled(2000))
	engines := startEngines(b, 4, "--zero-latency")
	g, c, admin := startGateway(b, engines, ""), newClient(b, false), newClient(b, false)
	const over = 5 * time.Second
	pages := []string{"/admin/config", "/admin/replicas", "/admin/index", "/admin/shadow", "/admin/models"}
	reads := make([]error, scaled(2500))
	waitForReads := paced(len(reads), over, func(i int) { _, reads[i] = admin.succeed(http.MethodGet, g.admin+pages[i%len(pages)], "") })

	var refusals []error
	var took []float64
	var urls []string
	random, names := rand.New(rand.NewPCG(4, 4)), policy.Names()
	s.carried(c.offerBeside(b, g, 2000, over, brief, 20*time.Millisecond, func() {
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		if len(took)%5 == 0 {
			urls = nil
			for _, i := range random.Perm(len(engines))[:2+random.IntN(len(engines)-1)] {
				urls = append(urls, engines[i].url)
			}
		}
		percent, began := random.IntN(101), time.Now()
		_, err := admin.succeed(http.MethodPatch, g.admin+"/admin/config", fmt.Sprintf(
			`{"routing":{"default_policy":%q,"shadow":[%q,%q]},"models":[{"name":%q,"split":{%q:%d,%q:%d}}],"replicas":%s}`,
			names[0], names[1], names[2], model, names[3], percent, names[4], 100-percent, replicasJSON(urls...)))
		refusals, took = append(refusals, err), append(took, time.Since(began).Seconds()*1e3)
	}))
	waitForReads()
	s.atLeast("patches applied", g.metrics().sum("config_reloads_total", "applied"), 0.8*float64(over/(20*time.Millisecond)))
	s.none("patches refused", refusals)
	s.note("p50 ms for a patch", quantile(took, 0.5))
	s.note("p99 ms, with the first look at new replicas", quantile(took, 0.99))
	s.note("reads of the admin port", float64(len(reads)))
	s.none("reads that failed", reads)
}

// BenchmarkReplicaChurn replaces the whole fleet again and again, and has each fleet serve. The replicas are paths of one server.
func BenchmarkReplicaChurn(b *testing.B) {
	const size = 20
	fleets := max(scaled(8000/size), 2)
	s := newSheet(b, "%d replicas come and go, %d at a time", fleets*size, size)
	host := serve(b, echo(startEngines(b, 1, "--zero-latency")[0], nil))
	g, c := startGateway(b, []engine{host}, "routing: {default_policy: round_robin}"), newClient(b, false)
	var mu sync.Mutex // guards errs and served
	var errs []error
	served, pages := map[string]bool{}, []float64{}
	for fleet := range fleets {
		urls := make([]string, size)
		for i := range urls {
			urls[i] = fmt.Sprintf("%s/r%04d", host.url, fleet*size+i)
		}
		_, err := c.succeed(http.MethodPatch, g.admin+"/admin/config", `{"replicas":`+replicasJSON(urls...)+`}`)
		errs = append(errs, err)
		spread(size, 4, func(i int) {
			a := c.send(b.Context(), g.url, brief(fleet*size+i), nil)
			mu.Lock()
			defer mu.Unlock()
			errs, served[a.replica()] = append(errs, a.err), true
		})
		if fleet%20 == 0 || fleet == fleets-1 {
			within(10*time.Second, func() bool { return len(g.replicas()) == size })
			text, err := c.succeed(http.MethodGet, g.admin+"/metrics", "")
			errs, pages = append(errs, err), append(pages, float64(len(text))/1e3)
		}
	}
	s.none("patches, requests and scrapes that failed", errs)
	s.atLeast("replicas that answered a request", float64(len(served)), 0.9*float64(fleets*size))
	s.note("baseline: kB of the first fleet's metrics page", pages[0])
	s.atMost("the largest page over that", quantile(pages, 1)/pages[0], 1.2)
	s.note("MB of the gateway at its peak", g.peakMB())
}
