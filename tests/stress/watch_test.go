//go:build bench && linux

package stress

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

// echoEngine answers a watching gateway with what a simulator once said, and counts the scrapes. Hundreds of
// simulators would use up the cores that they share with the gateway, which would then back off and look cheap.
func echoEngine(b *testing.B, from engine, scrapes *atomic.Int64) engine {
	pages := map[string][]byte{}
	for _, path := range []string{"/health", "/metrics", "/v1/models"} {
		resp, err := http.Get(from.url + path)
		if err != nil {
			b.Fatal(err)
		}
		pages[path], err = io.ReadAll(resp.Body)
		if resp.Body.Close(); err != nil {
			b.Fatal(err)
		}
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, known := pages[r.URL.Path]
		if !known {
			http.NotFound(w, r)
			return
		}
		if r.URL.Path == "/metrics" {
			scrapes.Add(1)
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(page)))
		_, _ = w.Write(page)
	}))
	b.Cleanup(server.Close)
	return engine{process{b: b, url: server.URL}}
}

// BenchmarkWatching measures a gateway that has no clients and many engines, whose metrics pages are as large as vLLM's.
// The baseline is this process, which then fetches the same pages as often with net/http and looks at none.
func BenchmarkWatching(b *testing.B) {
	for _, replicas := range []int{largestFreshFleet, 256} {
		b.Run(strconv.Itoa(replicas), func(b *testing.B) { watch(b, max(scaled(replicas), 2)) })
	}
}

// largestFreshFleet is the size up to which the budget of scrapes keeps reports within the default load.max_age.
const largestFreshFleet = 160

func watch(b *testing.B, replicas int) {
	const smallestPage, largestPage, pageSizes, settle, window = 55_000, 93_000, 4, 3 * time.Second, 10 * time.Second
	s := newSheet(b, "Watching %d replicas", replicas)
	var engines []engine
	for i := range pageSizes {
		size := smallestPage + i*(largestPage-smallestPage)/(pageSizes-1)
		engines = append(engines, startEngines(b, 1, fmt.Sprint("--fault large-metrics --large-metrics-bytes ", size))...)
	}
	scrapes, echoes := make([]atomic.Int64, replicas), make([]engine, replicas)
	for i := range echoes {
		echoes[i] = echoEngine(b, engines[i%pageSizes], &scrapes[i])
	}
	g := startGateway(b, echoes, "")
	time.Sleep(settle)

	for i := range scrapes {
		scrapes[i].Store(0)
	}
	before, began := g.cpu(), time.Now()
	time.Sleep(window)
	cores := (g.cpu() - before).Seconds() / time.Since(began).Seconds()
	rate, slowest := 0.0, math.Inf(1)
	for i := range scrapes {
		own := float64(scrapes[i].Load()) / time.Since(began).Seconds()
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
	sizes := make([]float64, pageSizes)
	for i, e := range engines {
		size, err := fetch(e)
		if err != nil {
			b.Fatal(err)
		}
		sizes[i] = float64(size) / 1e3
	}
	errs := make([]error, int(rate*window.Seconds()/2))
	before = self.cpu()
	paced(len(errs), window/2, func(i int) { _, errs[i] = fetch(engines[i%pageSizes]) })()
	plainCores := (self.cpu() - before).Seconds() / (window / 2).Seconds()

	s.atLeast("kB in the smallest page", quantile(sizes, 0), smallestPage/1e3)
	s.atLeast("kB in the largest", quantile(sizes, 1), largestPage/1e3)
	s.exactly("healthy replicas", healthy, replicas)
	const freshLabel = "replicas whose report was younger than load.max_age"
	if replicas <= largestFreshFleet {
		s.atLeast(freshLabel, float64(fresh), math.Floor(0.95*float64(replicas)))
	} else {
		s.note(freshLabel, float64(fresh))
	}
	s.atLeast("scrapes a second of the engine that got fewest", slowest, 2)
	s.note("scrapes a second in all", rate)
	s.atMost("cores", cores, 0.25)
	s.note("baseline: cores to fetch as many pages with net/http", plainCores)
	s.none("baseline: fetches that failed", errs)
	s.note("the gateway over the baseline", cores/plainCores)
	s.note("MB of the gateway", resident)
}
