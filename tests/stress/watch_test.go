//go:build bench && linux

package stress

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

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
		echoes[i] = serve(b, echo(engines[i%pageSizes], func(http.ResponseWriter) bool {
			scrapes[i].Add(1)
			return false
		}))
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

// BenchmarkFreshReports reads the age of every engine's report twenty times a second, under load.
func BenchmarkFreshReports(b *testing.B) {
	b.Run("3", func(b *testing.B) { watchAges(b, startEngines(b, 3, "--zero-latency"), 1000) })
	b.Run("64", func(b *testing.B) {
		original, echoes := echo(startEngines(b, 1, "--zero-latency")[0], nil), make([]engine, max(scaled(64), 2))
		for i := range echoes {
			echoes[i] = serve(b, original)
		}
		watchAges(b, echoes, 2000)
	})
}

func watchAges(b *testing.B, engines []engine, rate int) {
	s := newSheet(b, "The reports of %d replicas under %d requests a second", len(engines), scaled(rate))
	g := startGateway(b, engines, "")
	var ages []float64
	s.carried(newClient(b, false).offerBeside(b, g, rate, 3*time.Second, brief, 50*time.Millisecond, func() {
		for _, r := range g.replicas() {
			ages = append(ages, r.Load.AgeSecs*1e3)
		}
	}))
	s.note("p99 ms of a report's age", quantile(ages, 0.99))
	s.atMost("ms of the oldest, against load.max_age", quantile(ages, 1), maxAgeMS())
}

func maxAgeMS() float64 { return config.Default().Load.MaxAge.Seconds() * 1e3 }

// BenchmarkEndlessPages puts one sound engine beside those whose metrics pages are 50 MB long, or never end.
func BenchmarkEndlessPages(b *testing.B) {
	const window = 5 * time.Second
	broken := max(scaled(20), 2)
	s := newSheet(b, "%d replicas with huge or endless metrics pages", broken)
	engines := startEngines(b, 1, "--zero-latency")
	filler := bytes.Repeat([]byte("# filler\n"), 8<<10)
	var most atomic.Int64
	for i := range broken {
		engines = append(engines, serve(b, echo(engines[0], func(w http.ResponseWriter) bool {
			var sent int64
			for err := error(nil); err == nil && (i%2 == 0 || sent < 50*mb); sent += int64(len(filler)) {
				_, err = w.Write(filler)
			}
			for old := most.Load(); sent > old && !most.CompareAndSwap(old, sent); {
				old = most.Load()
			}
			return true
		})))
	}
	g := startGateway(b, engines, "")
	var ages []float64
	for began := time.Now(); time.Since(began) < window; time.Sleep(20 * time.Millisecond) {
		ages = append(ages, g.replica(engines[0]).Load.AgeSecs*1e3)
	}
	s.atLeast("scrapes that failed", g.metrics().sum("load_scrapes_total", "error"), float64(broken))
	s.atMost("MB of one page sent: the limit of 4 MiB, and the sockets' buffers", float64(most.Load())/mb, 20)
	s.atMost("ms of the sound engine's oldest report", quantile(ages, 1), maxAgeMS())
	s.note("MB of the gateway at its peak", g.peakMB())
}
