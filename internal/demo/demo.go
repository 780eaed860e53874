// Package demo shows the gateway at work without a GPU: two identical fleets of simulated engines get the same
// traffic, one through the default policy and one through round robin. It may import any package but cli.
package demo

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/admin/page"
	"github.com/inferrail/inferrail/internal/bench/loadgen"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

const (
	engines = 3
	// rate is close to what round robin can carry on these engines, and no more: past it, its queue would grow for
	// as long as the demo ran.
	rate = 5.0
	// lap is the traffic that is sent over and over. It is far more than the caches hold, so a repeat gains nothing.
	lap         = 6000
	reportEvery = 3 * time.Second
)

// Run serves on the two listeners, and prints figures to out, until ctx is done. It calls ready with the status page's
// URL once that answers.
func Run(ctx context.Context, cfg *config.Config, clients, admins net.Listener, out io.Writer, log *slog.Logger, ready func(url string)) error {
	source, err := workload.Load(workload.Spec{Workload: "w1"})
	if err != nil {
		return err
	}
	sample, err := page.Sample()
	if err != nil {
		return err
	}
	ours, baseline := fleet(*cfg, policy.FleetCost), fleet(*cfg, policy.RoundRobin)
	ours.Clients, ours.Admins = clients, admins
	ours.Config.Routing.Shadow = []string{policy.CostModel, policy.LeastRequest}
	return ours.Run(ctx, log, func(oursURL string, _ []string) error {
		return baseline.Run(ctx, log, func(baselineURL string, _ []string) error {
			fmt.Fprintf(out, welcome, engines, oursURL, server.URL(admins), rate)
			ready(server.URL(admins) + "/")
			return compare(ctx, source.Generate(rate, lap, 1), sample, [2]string{oursURL, baselineURL}, out)
		})
	})
}

const welcome = `Status page: %[3]s/

Inferrail is routing to %[1]d simulated engines, which answer in made-up words. Ctrl-C stops it.

OpenAI base URL: %[2]s/v1    model: sim

Send a request:

  curl -i %[2]s/v1/chat/completions -H 'content-type: application/json' -d '{"messages":[{"role":"user","content":"Tell me a story"}],"model":"sim"}'

Ask where it would go, and why:

  curl %[3]s/admin/explain/v1/chat/completions -d '{"messages":[{"role":"user","content":"Tell me a story"}],"model":"sim"}'

Meanwhile %[4]g chats a second, each opening with one of 32 long system prompts, go to this fleet and to an equal one
behind round robin. Both start cold. The figures are simulated, and cover the latest requests.

`

func fleet(cfg config.Config, policyName string) server.Local {
	engine := simserver.DefaultConfig()
	engine.PromptTokensDetails = true
	anyPort := zmtp.Endpoint{Network: "tcp", Host: "127.0.0.1"}
	engine.KVEvents.Endpoint, engine.KVEvents.ReplayEndpoint = anyPort, anyPort
	cfg.Routing.DefaultPolicy = policyName
	cfg.Models = []config.Model{{Name: engine.Model, Aliases: []string{"sim"}, Tokenizer: prompt.Sim}}
	local := server.Local{Config: &cfg}
	for range engines {
		local.Engines = append(local.Engines, engine)
	}
	return local
}

// compare sends the requests to both gateways, and prints a line of figures every few seconds.
func compare(ctx context.Context, requests []workload.Request, sample []byte, urls [2]string, out io.Writer) error {
	var senders sync.WaitGroup
	defer senders.Wait()
	sending, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var recent [2]window
	for i, url := range urls {
		senders.Go(func() { keepSampleCached(sending, url, sample) })
		senders.Go(func() {
			for sending.Err() == nil {
				if _, err := loadgen.Run(sending, requests, loadgen.Options{BaseURL: url, Model: "sim", OnSample: recent[i].add}); err != nil {
					stop(fmt.Errorf("sending the sample traffic: %w", err))
				}
			}
		})
	}
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for start := time.Now(); ; {
		select {
		case now := <-ticker.C:
			fmt.Fprintf(out, "%4.0fs   inferrail: %s   |   round robin: %s\n", now.Sub(start).Seconds(), &recent[0], &recent[1])
		case <-sending.Done():
			if ctx.Err() != nil {
				return nil
			}
			return context.Cause(sending)
		}
	}
}
