//go:build bench && linux

package stress

import (
	"strings"
	"testing"
	"time"
)

// BenchmarkKilledEngine kills one engine of three halfway through an open-loop load, a quarter of which is not streamed,
// and starts it again.
func BenchmarkKilledEngine(b *testing.B) {
	const seconds, freeze = 10, 100 * time.Millisecond
	rate := scaled(1000)
	s := newSheet(b, "An engine is killed under %d requests a second", rate)
	const flags = "--prefill-fixed-ms 0.1 --prefill-token-us 2 --decode-token-ms 20 --decode-seq-us 10"
	engines := startEngines(b, 3, flags)
	g, c, victim := startGateway(b, engines, ""), newClient(b, false), engines[0]

	answers := make([]answer, rate*seconds)
	began := time.Now()
	wait := paced(len(answers), seconds*time.Second, func(i int) {
		answers[i] = c.send(b.Context(), g.url, chat{seed: i, promptTokens: 100, answerTokens: 4, stream: i%4 != 0}, nil)
	})
	time.Sleep(seconds * time.Second / 2)
	queued := g.total().Waiting
	// It stops making tokens a moment before, so that it is sure to die with requests that have not begun.
	victim.setFault("no-tokens", true)
	time.Sleep(freeze)
	last, killed := record(victim), time.Now()
	victim.kill()
	within(time.Minute, func() bool { return g.replica(victim).State != "usable" })
	out := time.Since(killed)
	engines[0] = startEngines(b, 1, flags+" --port "+victim.url[strings.LastIndex(victim.url, ":")+1:])[0]
	restarted := time.Now()
	within(time.Minute, func() bool { return g.replica(victim).State == "usable" })
	back := time.Since(restarted)
	wait()
	took := time.Since(began)

	var unbegun, elsewhere []error
	var cut, near int
	var calm, upset []float64
	for _, a := range answers {
		offset := a.sent.Sub(killed)
		isNear := offset.Abs() <= time.Second/2
		if isNear {
			near++
		}
		switch {
		case a.began.IsZero():
			unbegun = append(unbegun, a.err)
		case a.err != nil && a.replica() == victim.id():
			cut++
		case a.err != nil:
			elsewhere = append(elsewhere, a.err)
		case isNear:
			upset = append(upset, a.began.Sub(a.sent).Seconds()*1e3)
		case offset < 0:
			calm = append(calm, a.began.Sub(a.sent).Seconds()*1e3)
		}
	}
	s.atLeast("requests a second, from the first sent to the last answered", float64(len(answers))/took.Seconds(), 0.95*float64(rate))
	s.atLeast("requests sent in the second around the kill", float64(near), 0.95*float64(rate))
	s.atLeast("requests that moved, by the engines' counts", float64(last.Received+record(engines...).Received)-float64(len(answers)), 1)
	s.none("failed requests that had not begun to stream", unbegun)
	s.atMost("ms until it was seen out of rotation", out.Seconds()*1e3, 200)
	s.atMost("seconds from its restart until it was back, after an ejection of 5", back.Seconds(), 7)
	s.none("streams broken on other engines", elsewhere)
	s.note("streams that had begun on the killed engine, and broke", float64(cut))
	s.note("p99 ms to the first output, in the second around the kill", quantile(upset, 0.99))
	s.note("baseline: the same before it", quantile(calm, 0.99))
	s.note("requests waiting in the router just before the kill", float64(queued))
	s.note("µs of the gateway's CPU for a request", float64(g.cpu().Microseconds())/float64(len(answers)))
	c.offer(b, g.at, 1000, time.Second/2, brief)
	s.atLeast("requests that it has had since its restart", float64(record(engines[0]).Received), 1)
}
