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
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch the gateway beside round robin, on simulated engines",
		Long: "Demo runs simulated engines, the gateway and sample traffic in one process, and prints the cache hit rate\n" +
			"and the time to first token beside round robin's on the same traffic. It needs no GPU and no files.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, _, err := loadConfig("", flags)
			if err != nil {
				return err
			}
			clients, admins, err := server.ListenBoth(cfg.Server)
			if err != nil {
				return err
			}
			cfg.Logging.Level = "error"
			return demo.Run(cmd.Context(), cfg, clients, admins, cmd.OutOrStdout(), newLogger(cmd.ErrOrStderr(), cfg.Logging))
		},
	}
	addListenFlags(cmd, &flags)
	return cmd
}
