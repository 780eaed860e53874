package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/bench/sweep"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/server"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/fleetsim"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

// sweepRunFlags are how sweep and compare do their runs.
type sweepRunFlags struct {
	out        string
	live, redo bool
	jobs       int
}

func (f *sweepRunFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.redo, "redo", false, "replace saved results, as after a change to a policy")
	flags.BoolVar(&f.live, "live", false, "run a gateway and the engines over loopback sockets, in real time")
	flags.IntVar(&f.jobs, "jobs", 0, "runs at once (default: one for each CPU, but 1 with --live, where they would disturb each other)")
}

func (f *sweepRunFlags) check() error {
	if f.jobs < 0 || f.jobs > sweep.MaxJobs {
		return usagef("--jobs must be from 1 to %d, not %d", sweep.MaxJobs, f.jobs)
	}
	return nil
}

func (f *sweepRunFlags) mode() sweep.Mode {
	if f.live {
		return sweep.Live
	}
	return sweep.Virtual
}

// execute returns every run's result, and how many of them the store, which may be nil, already had.
func (f *sweepRunFlags) execute(cmd *cobra.Command, store *sweep.Store, runs []sweep.Run) (results []sweep.Result, reused int, err error) {
	progress := sweepProgress{w: cmd.ErrOrStderr(), total: len(runs), reused: -1}
	runner := sweep.Runner{Execute: sweep.Simulate, Jobs: runtime.GOMAXPROCS(0), Store: store, Redo: f.redo, Progress: progress.update}
	if f.live {
		runner.Execute, runner.Jobs = loopbackFleet(cmd.ErrOrStderr()).Measure, 1
	}
	if f.jobs > 0 {
		runner.Jobs = f.jobs
	}
	results, err = runner.Run(cmd.Context(), runs)
	progress.end()
	switch {
	case err == nil || store == nil:
	case f.redo:
		err = fmt.Errorf("%w: only %d of %d results in %s were replaced, so repeat the command", err, progress.finished, len(runs), f.out)
	default:
		err = fmt.Errorf("%w: %d of %d runs are saved in %s, and the same command does the rest", err, progress.finished, len(runs), f.out)
	}
	return results, progress.reused, err
}

// loopbackFleet sets a gateway up as virtual time does its router, so that the two can be compared.
func loopbackFleet(stderr io.Writer) sweep.Fleet {
	log := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	return func(ctx context.Context, name string, seed uint64, engines []engine.Config, use func(gatewayURL string) error) error {
		local := server.Local{Config: fleetsim.GatewayConfig(name, engines[0])}
		local.Config.Tokenizer.Default, local.Config.Routing.Seed = prompt.Sim, seed
		for _, e := range engines {
			sim := simserver.DefaultConfig()
			sim.Engine, sim.PromptTokensDetails = e, true
			if e.Events {
				anyPort := zmtp.Endpoint{Network: "tcp", Host: "127.0.0.1"}
				sim.KVEvents.Endpoint, sim.KVEvents.ReplayEndpoint = anyPort, anyPort
			}
			local.Engines = append(local.Engines, sim)
		}
		return local.Run(ctx, log, func(gatewayURL string, _ []string) error { return use(gatewayURL) })
	}
}

// sweepProgress draws a bar on a terminal. A log gets a line now and then.
type sweepProgress struct {
	w                       io.Writer
	total, reused, finished int // reused is -1 before the first update
	bar                     *progressbar.ProgressBar
	logged                  time.Time
}

func (p *sweepProgress) update(finished int) {
	const logGap = 10 * time.Second
	p.finished = finished
	switch {
	case p.reused < 0:
		p.logged = time.Now()
		p.start()
	case p.bar != nil:
		_ = p.bar.Add(1) // nothing follows from a bar that cannot be drawn
	case time.Since(p.logged) >= logGap:
		p.logged = time.Now()
		fmt.Fprintf(p.w, "%d of %d runs done\n", finished, p.total)
	}
}

func (p *sweepProgress) start() {
	if p.reused = p.finished; p.reused > 0 {
		fmt.Fprintf(p.w, "%d of %d runs are already saved; --redo does them again\n", p.reused, p.total)
	}
	if p.reused < p.total && isTerminal(p.w) {
		p.bar = progressbar.NewOptions(p.total-p.reused, progressbar.OptionSetWriter(p.w), progressbar.OptionSetDescription("runs"),
			progressbar.OptionShowCount(), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish(),
			progressbar.OptionThrottle(100*time.Millisecond))
	}
}

func (p *sweepProgress) end() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
