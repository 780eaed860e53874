package cli

import (
	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/demo"
	"github.com/inferrail/inferrail/internal/server"
)

func newDemoCommand() *cobra.Command {
	// A config needs a replica to be valid. The demo's own engines replace this one, which is never contacted.
	flags := config.Overrides{URLs: []string{"127.0.0.1:1"}}
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch the gateway beside round robin, on simulated engines",
		Long: "Demo runs simulated engines, the gateway and sample traffic in one process, and prints the cache hit rate\n" +
			"and the time to first token beside round robin's on the same traffic. It needs no GPU and no files.\n" +
			"Run from a terminal, it also opens the status page in your browser.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, _, _, err := loadConfig("", flags)
			if err != nil {
				return err
			}
			clients, admins, err := server.ListenBoth(cfg.Server)
			if err != nil {
				return err
			}
			cfg.Logging.Level = "error"
			ready := func(url string) {
				if isTerminal(cmd.OutOrStdout()) && !noBrowser {
					demo.OpenBrowser(url)
				}
			}
			return demo.Run(cmd.Context(), cfg, clients, admins, cmd.OutOrStdout(), newLogger(cmd.ErrOrStderr(), cfg.Logging), ready)
		},
	}
	addListenFlags(cmd, &flags)
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "do not open the status page in a browser")
	return cmd
}
