//go:build bench

package admission_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

// overSockets runs a trial of one client through the real gateway and simulated engines, on loopback and in real time.
func (tr trial) overSockets(b *testing.B, c client) outcome {
	local := server.Local{Config: config.Default()}
	local.Config.Tokenizer.Default = prompt.Sim
	routing := &local.Config.Routing
	routing.Seed, routing.TTFTObjective, routing.TPOTObjective = tr.seed, c.terms.Objective, c.terms.TPOT
	for range tr.replicas {
		sim := simserver.DefaultConfig()
		sim.Engine, sim.PromptTokensDetails = smallEngine(b), true
		local.Engines = append(local.Engines, sim)
	}
	requests := source(b, c.workload).Generate(c.rate, int(c.rate*tr.length.Seconds()), tr.seed)
	warm := time.Duration(measure.DefaultWarmup * float64(tr.length))
	o := outcome{span: tr.length - warm}
	err := local.Run(b.Context(), slog.New(slog.DiscardHandler), func(gatewayURL string, _ []string) error {
		result, err := loadgen.Run(b.Context(), requests, loadgen.Options{BaseURL: gatewayURL})
		if err != nil {
			return err
		}
		for _, s := range result.Samples {
			if kind := s.ErrorKind(); kind != "" && kind != "http 503" {
				return fmt.Errorf("a request failed, and not by being refused: %s", s.Error)
			} else if s.Scheduled >= warm {
				o.samples = append(o.samples, s)
			}
		}
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
	return o
}

// BenchmarkSockets repeats a run of BenchmarkOverload in real time, beside the same requests in virtual time.
func BenchmarkSockets(b *testing.B) {
	tr := trial{replicas: 3, length: 100 * time.Second, seed: seeds[0]}
	rate := capacityOf(b, fleetKey{"w6", tr.replicas, bothLimits, tr.seed})
	fmt.Printf("\nW6 @ 3 at %.3g requests a second\n| Admission | Clock | Goodput | Admitted in time | Refused | p99 TTFT |\n", 2*rate)
	for _, terms := range []router.Terms{objectives(bothLimits), {}} {
		c := client{"w6", 2 * rate, terms}
		for i, o := range []outcome{tr.run(b, c)[0], tr.overSockets(b, c)} {
			fmt.Printf("| %s | %s | %.1f | %.1f%% | %.0f%% | %.2f |\n", map[bool]string{true: "on", false: "off"}[terms.Objective > 0],
				[]string{"virtual", "sockets"}[i], o.goodput(bothLimits), 100*o.kept(bothLimits), 100*o.refused()/float64(len(o.samples)), o.p99())
		}
	}
}
