package cli

import (
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/router/policy"
	"github.com/inferrail/inferrail/internal/server"
)

func newServeCommand() *cobra.Command {
	var file string
	var flags config.Overrides
	cmd := &cobra.Command{
		Use:   "serve [URL...]",
		Short: "Run the gateway in front of vLLM or SGLang engines",
		Long: "Serve answers OpenAI-compatible requests, and sends each to the engine that already caches its prompt.\n\n" +
			"Engine URLs are all it needs: models, block size and cache capacity are learned from the engines.\n" +
			"Flags win over the config file. Changes to the file take effect while it runs.",
		Example: "  inferrail serve http://a:8000 http://b:8000\n" +
			"  inferrail serve a:8000 b:8000 --listen 0.0.0.0:8080 --tokenizer /models/Qwen3-8B\n" +
			"  inferrail serve --config inferrail.yaml",
		RunE: func(cmd *cobra.Command, urls []string) error {
			if file == "" && len(urls) == 0 {
				return usagef("no engine to route to: give each one's URL, as in 'inferrail serve http://localhost:8000', or --config")
			}
			flags.URLs = urls
			cfg, followed, warnings, err := loadConfig(file, flags)
			if err != nil {
				return err
			}
			log := newLogger(cmd.ErrOrStderr(), cfg.Logging)
			for _, warning := range warnings {
				log.Warn(warning)
			}
			gateway, err := server.New(cfg, log)
			if err != nil {
				return err
			}
			clients, admins, err := server.ListenBoth(cfg.Server)
			if err != nil {
				return err
			}
			gateway.Follow(followed)
			defer reloadOnHangUp(gateway)()
			return gateway.Serve(cmd.Context(), clients, admins)
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "a YAML `file`; docs/configuration.md lists its keys")
	addListenFlags(cmd, &flags)
	cmd.Flags().StringVar(&flags.Policy, "policy", "", "the routing policy's `name`: "+strings.Join(policy.Names(), ", ")+
		" (default "+policy.FleetCost+")")
	cmd.Flags().StringVar(&flags.Tokenizer, "tokenizer", "", "a model `directory`, org/name in the Hugging Face cache, "+
		"hf://org/name to download it, builtin:engine to ask the engines, builtin:sim, or builtin:text for none (default: the engine's own if it is on this machine)")
	return cmd
}

// reloadOnHangUp has SIGHUP reread the config file, until stop is called.
func reloadOnHangUp(gateway *server.Server) (stop func()) {
	hangUps, stopped := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		defer close(stopped)
		for range hangUps {
			_, _, _ = gateway.Reload() // it logs what came of it
		}
	}()
	return func() {
		signal.Stop(hangUps)
		close(hangUps)
		<-stopped
	}
}
