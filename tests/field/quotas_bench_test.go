package field_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

// BenchmarkTokensGranted keeps a tenant at its limit for five minutes, and compares what the engines computed with the
// limit and its burst. A fifth of the clients hang up, a tenth of the requests are bad, a third of the streams have no
// usage, and one engine at a time refuses or breaks off.
func BenchmarkTokensGranted(b *testing.B) {
	const perMinute, minutes, clients = 120_000, 5, 24
	for b.Loop() {
		limited := tenants(config.Tenant{Name: "a", TokensPerMinute: perMinute})
		sims, g := startTimedSimulators(b, 3, false, simserver.DefaultConfig().Engine.Latency, tokenizer("builtin:sim"), limited)
		sending, stop := context.WithTimeout(context.Background(), minutes*time.Minute)
		faulting := g.background(func() {
			for i := 0; sending.Err() == nil; i++ {
				fault := []simserver.Fault{simserver.Overloaded, simserver.StreamError, simserver.CutMidEvent}[i/3%3]
				sims[i%3].Enable(fault)
				time.Sleep(time.Second)
				sims[i%3].Disable(fault)
				time.Sleep(4 * time.Second)
			}
		})
		var refusals atomic.Int64
		spread(clients, clients, func(client int) {
			random := rand.New(rand.NewPCG(uint64(client), 0))
			for i := 0; sending.Err() == nil; i++ {
				stream, output := random.IntN(4) > 0, 50+random.IntN(300)
				r := chat("", stream, rig.Message("user", text(named(client, i), 100+random.IntN(1000)))).and(fmt.Sprintf(`"max_tokens":%d`, output))
				if stream && random.IntN(3) > 0 {
					r = r.and(`"stream_options":{"include_usage":true}`)
				}
				if random.IntN(10) == 0 {
					r = r.and(`"temperature":-1`)
				}
				wait := rig.Patience
				if random.IntN(5) == 0 {
					wait = time.Duration(random.IntN(20*output)) * time.Millisecond
				}
				ctx, leave := context.WithTimeout(context.Background(), wait)
				if g.doUntil(ctx, r.as("a")).Status == http.StatusTooManyRequests {
					refusals.Add(1)
					time.Sleep(200 * time.Millisecond)
				}
				leave()
			}
		})
		stop()
		faulting()
		var computed, aborted int64
		for _, sim := range sims {
			record := sim.Record()
			computed, aborted = computed+record.PromptTokens+record.GeneratedTokens, aborted+record.Aborted
		}
		granted := float64(computed) / ((minutes + 1) * perMinute)
		b.ReportMetric(granted, "computed/allowed")
		b.ReportMetric(float64(aborted), "aborted")
		b.ReportMetric(float64(refusals.Load()), "refusals")
		if granted < 0.95 || granted > 1.05 {
			b.Errorf("the engines computed %.3f of the limit and its burst", granted)
		}
	}
}
