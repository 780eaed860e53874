//go:build bench && linux

package rivals

import (
	"sync"
	"testing"
	"time"
)

// BenchmarkLatency offers 1,000 chats a second, whatever the earlier ones are doing. They have 500 tokens, since with 8,000
// the simulators alone would fill a core. In each round they also go straight to the engines, and a program is charged the
// difference between the two percentiles.
func BenchmarkLatency(b *testing.B) {
	const perRound = 1500
	s, engines := newSheet(b), startEngines(b, 3, instant)
	all, next, c := startField(b, engines), chats(newWriter(b), 500), newClient(b)
	for round := range 1 + *rounds {
		requests := make([]request, perRound)
		for i := range requests {
			requests[i] = next()
		}
		straight := map[route][]float64{}
		for _, r := range []route{chat, completions} {
			straight[r] = c.offer(b, requests, func(i int) entrant { return entrant{engines[i%len(engines)], "an engine", r, ""} })
		}
		for _, e := range all {
			if took := c.offer(b, requests, func(int) entrant { return e }); round > 0 {
				s.add(rowP99, e, quantile(took, 0.99)-quantile(straight[e.route], 0.99))
				s.add(rowP50, e, quantile(took, 0.5)-quantile(straight[e.route], 0.5))
			}
		}
	}
}

// offer sends one request each millisecond, and returns the milliseconds that each took. The first tenth open the
// connections, and are left out.
func (c *client) offer(b *testing.B, requests []request, to func(i int) entrant) []float64 {
	took, began := make([]float64, len(requests)), time.Now()
	var senders sync.WaitGroup
	for i, r := range requests {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Millisecond)))
		senders.Go(func() {
			sent := time.Now()
			if err := c.send(b.Context(), to(i), r); err != nil {
				b.Error(err)
			}
			took[i] = 1e3 * time.Since(sent).Seconds()
		})
	}
	if senders.Wait(); b.Failed() {
		b.FailNow()
	}
	return took[len(took)/10:]
}
