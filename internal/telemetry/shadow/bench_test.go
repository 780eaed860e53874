//go:build unix

package shadow

import (
	"context"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/telemetry"
)

func processCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// An op is one request over 8 targets, with up to 1,000 blocks. cpu-ns/op is the whole process's. The worker is woken after
// every 50 requests, as it is at 1,000 a second. The baseline is one pick of cost_model, as routing makes it.
func BenchmarkSixShadows(b *testing.B) {
	measure := func(b *testing.B, r *rig, op func(i int, d *telemetry.Decision)) {
		r.serve(someSettings(), sixShadows(), "m")
		var list [32]*telemetry.Decision // few, since a gateway has only just written what it hands over
		for i := range list {
			list[i] = r.decision(r.served[0], 8, 1000)
		}
		b.ReportAllocs()
		before := processCPU(b)
		for i := 0; b.Loop(); i++ {
			op(i, list[i%len(list)])
		}
		b.ReportMetric(float64(processCPU(b)-before)/float64(b.N), "cpu-ns/op")
	}
	b.Run("baseline", func(b *testing.B) {
		var j judge
		routing, _ := policy.New(policy.CostModel, someSettings())
		measure(b, newRig(1, nil), func(_ int, d *telemetry.Decision) {
			j.view, j.candidates = d.Offer.View, d.Offer.Candidates
			j.commit(routing, j.pick(routing))
		})
	})
	for name, log := range map[string]Log{"counted": nil, "logged": discard{}} {
		b.Run(name, func(b *testing.B) {
			r := newRig(1, log)
			ctx, stop := context.WithCancel(b.Context())
			var worker sync.WaitGroup
			worker.Go(func() { r.Run(ctx) })
			defer worker.Wait()
			defer stop()
			measure(b, r, func(i int, d *telemetry.Decision) {
				if r.Decided(d); i%50 == 49 {
					r.timer.Reset(0)
					for r.Report().Shadows[0].Decisions <= uint64(i) {
						time.Sleep(time.Millisecond)
					}
				}
			})
		})
	}
}
