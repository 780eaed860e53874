// Package cli is the command line, one file per command. It may import any other package.
//
// Results go to stdout, logs and progress to stderr. The exit status is 0 for success, 1 for a failure and 2 for
// bad usage.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/inferrail/inferrail/internal/server"
)

// Main runs the command that the process's arguments name and returns its exit status.
func Main() int {
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		// The first signal asks for an orderly stop. Handing signals back lets a second one end the process at once.
		first := <-signals
		if signal.Stop(signals); first == os.Interrupt {
			stop(server.ErrInterrupted)
		} else {
			stop(errors.New("terminated"))
		}
	}()
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs one command line until it ends or ctx is done, and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "inferrail",
		Short: "A KV-cache-aware router for vLLM and SGLang",
		Example: "  inferrail demo                                 # no GPU needed\n" +
			"  inferrail serve http://a:8000 http://b:8000    # in front of your engines",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newDemoCommand(),
		newServeCommand(),
		newCheckCommand(),
		newKeygenCommand(),
		newSimCommand(),
		newTokenizeCommand(),
		newCalibrateCommand(),
		newBenchCommand(),
		newPlanCommand(),
		newReplayShadowCommand(),
		newVersionCommand(),
	)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// An error from before a command's flags and arguments have all been accepted is bad usage.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		started = cmd.ValidateRequiredFlags() == nil && cmd.ValidateFlagGroups() == nil
		return nil
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !started || errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "inferrail: %v (see '%s --help')\n", err, cmd.CommandPath())
		return 2
	}
	fmt.Fprintf(stderr, "inferrail: %v\n", err)
	return 1
}

// usageError marks a mistake in the command line that only the command itself can see.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
