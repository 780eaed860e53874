//go:build bench && linux

package stress

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

// roomyEngine holds a thousand sequences at once, and its steps take as long however many there are.
const roomyEngine = "--max-num-seqs 1024 --max-num-batched-tokens 16384 --num-gpu-blocks-override 65536 --decode-seq-us 0 "

// BenchmarkConcurrentStreams opens every stream at once, each on its own connection: first straight to the engines, and
// then through the gateway.
func BenchmarkConcurrentStreams(b *testing.B) {
	const tokens = 50
	streams := scaled(2000)
	s := newSheet(b, "%d concurrent streams of %d tokens", streams, tokens)
	engines := startEngines(b, 4, roomyEngine+"--prefill-fixed-ms 0.1 --prefill-token-us 2 --decode-token-ms 200")
	g, c := startGateway(b, engines, ""), newClient(b, false)

	flood := func(firstSeed int, url func(i int) string) (errs []error, most int, took time.Duration) {
		var mu sync.Mutex // guards flowing and most
		flowing := 0
		add := func(n int) {
			mu.Lock()
			defer mu.Unlock()
			flowing += n
			most = max(most, flowing)
		}
		errs = make([]error, streams)
		began := time.Now()
		paced(streams, 0, func(i int) {
			a := c.send(b.Context(), url(i), chat{seed: firstSeed + i, promptTokens: 100, answerTokens: tokens, stream: true}, func() { add(1) })
			if errs[i] = a.err; !a.began.IsZero() {
				add(-1)
			}
		})()
		c.CloseIdleConnections()
		return errs, most, time.Since(began)
	}
	directErrs, _, direct := flood(0, inTurn(engines))
	idle := g.residentMB()
	errs, most, took := flood(streams, g.at)
	var busiest float64
	for _, e := range engines {
		busiest = max(busiest, float64(record(e).Finished)/float64(streams)-1/float64(len(engines)))
	}

	s.exactly("streams between their first event and their last at one time", most, streams)
	s.none("streams that lacked a token or their end", errs)
	s.none("baseline: the same, straight to the engines", directErrs)
	s.atMost("the busiest engine's share of them", busiest, 0.35)
	s.note("seconds until the last had ended", took.Seconds())
	s.note("baseline: the same, straight to the engines", direct.Seconds())
	s.note("kB of the gateway's peak memory for each stream", (g.peakMB()-idle)*1e3/float64(streams))
}

// BenchmarkOneSimulatorsStreams shows that the simulator is not what limits the other items.
func BenchmarkOneSimulatorsStreams(b *testing.B) {
	streams := scaled(2000)
	s := newSheet(b, "%d concurrent streams straight to one simulator", streams)
	engines := startEngines(b, 1, roomyEngine+"--max-num-seqs 2048 --prefill-fixed-ms 0.1 --prefill-token-us 2 --decode-token-ms 100")
	c, errs, began := newClient(b, false), make([]error, streams), time.Now()
	paced(streams, 0, func(i int) {
		errs[i] = c.send(b.Context(), engines[0].url, chat{seed: i, promptTokens: 20, answerTokens: 16, stream: true}, nil).err
	})()
	s.none("streams that lacked a token or their end", errs)
	s.note("seconds until the last had ended", time.Since(began).Seconds())
	s.note("baseline: seconds that the latency model gives one of them", 1.5)
}

// BenchmarkHangUps has clients leave during the upload, the wait and the stream. An answer that is left would run for
// minutes, so no count returns to zero merely because it has ended.
func BenchmarkHangUps(b *testing.B) {
	const patience = 10 * time.Second
	streams := scaled(1000)
	s := newSheet(b, "%d streams with random hang-ups", streams)
	// Prefills are slow enough for requests to wait in the router.
	engines := startEngines(b, 3, roomyEngine+"--prefill-fixed-ms 5 --prefill-token-us 100 --decode-token-ms 50")
	g, c := startGateway(b, engines, ""), newClient(b, false)
	sockets := len(g.sockets())

	const uploading, waiting, streaming, staying = 0, 1, 2, 3
	endings, errs := make([]int, streams), make([]error, streams)
	wait := paced(streams, time.Duration(*scale*float64(3*time.Second)), func(i int) {
		random := rand.New(rand.NewPCG(2, uint64(i)))
		ctx, leave := context.WithCancel(b.Context())
		defer leave()
		leaveSoon := func() { time.AfterFunc(time.Duration(random.Int64N(int64(time.Second))), leave) }
		request := chat{seed: i, promptTokens: 200, answerTokens: 8000, stream: true}
		var a answer
		switch random.IntN(10) {
		case 0:
			body := request.body()
			rest, stop := io.Pipe()
			context.AfterFunc(ctx, func() { stop.CloseWithError(ctx.Err()) })
			leaveSoon()
			if resp, err := c.post(ctx, g.url, io.MultiReader(bytes.NewReader(body[:random.IntN(len(body))]), rest)); err == nil {
				a = request.read(resp, nil)
			} else if ctx.Err() == nil {
				a.err = err
			}
			endings[i], errs[i] = uploading, a.err
			return
		case 1:
			request.answerTokens = 10
			endings[i], errs[i] = staying, c.send(ctx, g.url, request, nil).err
			return
		case 2, 3, 4:
			a = c.send(ctx, g.url, request, leaveSoon)
		default:
			leaveSoon()
			a = c.send(ctx, g.url, request, nil)
		}
		if endings[i] = streaming; a.began.IsZero() {
			endings[i] = waiting
		}
		if ctx.Err() == nil {
			errs[i] = a.err
		}
	})
	var busiest replica
	for range 30 {
		time.Sleep(100 * time.Millisecond)
		now := g.total()
		busiest.InFlight, busiest.Waiting = max(busiest.InFlight, now.InFlight), max(busiest.Waiting, now.Waiting)
	}
	wait()
	c.CloseIdleConnections()

	isBusy := func(r replica) bool {
		return r.InFlight != 0 || r.Waiting != 0 || r.QueuedSecs != 0 || r.Load.Running != 0 || r.Load.Waiting != 0 || r.Load.Outside != 0
	}
	// Each engine has three loops that watch it, and each of those may keep a connection.
	allowed := sockets + 3*len(engines)
	within(patience, func() bool {
		r := record(engines...)
		return g.count(isBusy) == 0 && r.Running+r.Waiting == 0 && len(g.sockets()) <= allowed
	})
	var ended [staying + 1]float64
	for _, ending := range endings {
		ended[ending]++
	}
	few, r := float64(streams/20), record(engines...)
	s.atLeast("clients that left during the upload", ended[uploading], few)
	s.atLeast("clients that left before the first event", ended[waiting], few)
	s.atLeast("clients that left after it", ended[streaming], few)
	s.atLeast("clients that stayed to the end", ended[staying], few)
	s.atLeast("most requests seen in flight", float64(busiest.InFlight), few)
	s.note("most requests seen waiting in the router", float64(busiest.Waiting))
	s.none("requests that failed while their client was there", errs)
	s.exactly("replicas with any counter off zero afterwards", g.count(isBusy), 0)
	s.exactly("replicas ejected", g.count(func(r replica) bool { return r.State == "ejected" }), 0)
	s.exactly("sequences that the engines still run or queue", r.Running+r.Waiting, 0)
	s.exactly("sequences that they began, and neither finished nor aborted", int(r.Begun-r.Finished-r.Aborted), 0)
	s.atMost("the gateway's sockets afterwards", float64(len(g.sockets())), float64(allowed))
	s.note("baseline: the same before", float64(sockets))
}
