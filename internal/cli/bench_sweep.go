package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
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

type sweepOptions struct {
	sweepRunFlags
	traces   string
	policies []string
	list     bool
}

func newBenchSweepCommand() *cobra.Command {
	var o sweepOptions
	cmd := &cobra.Command{
		Use:   "sweep FILE",
		Short: "Run the benchmark matrix of a TOML file",
		Long: "Run every policy at every point of a sweep file, on simulated engines. Each run is saved as it ends, and the\n" +
			"same command again does only the runs that are missing. docs/sweeps.md describes the file.",
		Example: "  inferrail bench sweep bench/sweeps/knee.toml\n" +
			"  inferrail bench sweep bench/sweeps/knee.toml --policy fleet_cost --redo\n" +
			"  inferrail bench report results --out report",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.out, "out", "", "the `folder` for results (default: results/NAME, for NAME.toml)")
	flags.StringVar(&o.traces, "traces", "", "the `folder` that trace and ShareGPT paths start at (default: the file's)")
	flags.StringSliceVar(&o.policies, "policy", nil, "run only these `names` of the file's policies")
	flags.BoolVar(&o.list, "list", false, "check the file and print its runs, without doing them")
	o.register(cmd)
	return cmd
}

func (o *sweepOptions) run(cmd *cobra.Command, path string) error {
	if err := o.check(); err != nil {
		return err
	}
	s, err := sweep.Load(path, o.traces, o.mode())
	if err != nil {
		return err
	}
	all, err := s.Plan(o.mode())
	if err != nil {
		return err
	}
	runs := all
	if len(o.policies) > 0 {
		runs = slices.DeleteFunc(slices.Clone(all), func(r sweep.Run) bool { return !slices.Contains(o.policies, r.Spec.Policy) })
	}
	for _, name := range o.policies {
		if !slices.ContainsFunc(runs, func(r sweep.Run) bool { return r.Spec.Policy == name }) {
			return usagef("--policy: no point of %s has the policy %q", path, name)
		}
	}
	if o.list {
		for i := range runs {
			fmt.Fprintf(cmd.OutOrStdout(), "%s  %v\n", runs[i].Spec.Digest(), &runs[i])
		}
		return nil
	}

	if o.out == "" {
		o.out = filepath.Join("results", strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	}
	store, err := sweep.OpenStore(o.out)
	if err != nil {
		return err
	}
	_, reused, err := o.execute(cmd, store, runs)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Results are in %s: %d new, %d kept from before.\n", o.out, len(runs)-reused, reused)
	strays, err := store.Strays(all)
	if len(strays) > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s also holds JSON files that this sweep does not ask for (%d, such as %s). A report of the folder includes them.\n",
			o.out, len(strays), strays[0])
	}
	return err
}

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
	file, ok := p.w.(*os.File)
	if !ok || p.reused == p.total {
		return
	}
	if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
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
