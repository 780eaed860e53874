//go:build bench && linux

package stress

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"testing"
	"time"
)

// BenchmarkWatching measures a gateway that has no clients and many engines, whose metrics pages are as large as vLLM's.
// The baseline is this process, which then fetches the same pages as often with net/http and looks at none.
func BenchmarkWatching(b *testing.B) {
	const smallestPage, largestPage, settle, window = 55_000, 93_000, 3 * time.Second, 10 * time.Second
	replicas := max(scaled(256), 2)
	s := newSheet(b, "Watching %d replicas", replicas)
	var engines []engine
	for i := range replicas {
		size := smallestPage + i*(largestPage-smallestPage)/(replicas-1)
		engines = append(engines, startEngines(b, 1, fmt.Sprint("--fault large-metrics --large-metrics-bytes ", size))...)
	}
	g := startGateway(b, engines, "")
	time.Sleep(settle)

	// Each engine's scrapes are counted over its own time, since asking them all takes a while.
	counts, asked := make([]int64, replicas), make([]time.Time, replicas)
	for i, e := range engines {
		counts[i], asked[i] = record(e).Scrapes, time.Now()
	}
	before, began := g.cpu(), time.Now()
	time.Sleep(window)
	cores := (g.cpu() - before).Seconds() / time.Since(began).Seconds()
	rate, slowest := 0.0, math.Inf(1)
	for i, e := range engines {
		own := float64(record(e).Scrapes-counts[i]) / time.Since(asked[i]).Seconds()
		rate, slowest = rate+own, min(slowest, own)
	}
	healthy := g.count(func(r replica) bool { return r.Healthy })
	fresh := g.count(func(r replica) bool { return r.Load.Fresh })
	resident := g.residentMB()
	g.kill()

	c, self := newClient(b, false), process{b: b, pid: os.Getpid()}
	fetch := func(e engine) (size int64, err error) {
		resp, err := c.Get(e.url + "/metrics")
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return 0, fmt.Errorf("status %d", resp.StatusCode)
		}
		return io.Copy(io.Discard, resp.Body)
	}
	sizes := make([]float64, replicas)
	for i, e := range engines {
		size, err := fetch(e)
		if err != nil {
			b.Fatal(err)
		}
		sizes[i] = float64(size) / 1e3
	}
	errs := make([]error, int(rate*window.Seconds()/2))
	before = self.cpu()
	paced(len(errs), window/2, func(i int) { _, errs[i] = fetch(engines[i%replicas]) })()
	plainCores := (self.cpu() - before).Seconds() / (window / 2).Seconds()

	s.atLeast("kB in the smallest page", quantile(sizes, 0), smallestPage/1e3)
	s.atLeast("kB in the largest", quantile(sizes, 1), largestPage/1e3)
	s.exactly("healthy replicas", healthy, replicas)
	s.atLeast("replicas whose load report was fresh", float64(fresh), math.Floor(0.95*float64(replicas)))
	s.atLeast("scrapes a second of the engine that got fewest", slowest, 2)
	s.note("scrapes a second in all", rate)
	s.atMost("cores", cores, 0.25)
	s.note("baseline: cores to fetch as many pages with net/http", plainCores)
	s.none("baseline: fetches that failed", errs)
	s.note("the gateway over the baseline", cores/plainCores)
	s.note("MB of the gateway", resident)
}
