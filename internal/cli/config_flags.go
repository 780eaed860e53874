package cli

import (
	"errors"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/config"
)

func addListenFlags(cmd *cobra.Command, flags *config.Overrides) {
	defaults := config.Default().Server
	cmd.Flags().StringVar(&flags.Listen, "listen", "", "the `address` for clients (default "+defaults.Listen+")")
	cmd.Flags().StringVar(&flags.AdminListen, "admin-listen", "", "the `address` of the admin port (default "+defaults.AdminListen+")")
}

// loadConfig is config.Load, with a mistake in a flag marked as bad usage.
func loadConfig(file string, flags config.Overrides) (*config.Config, []string, error) {
	cfg, warnings, err := config.Load(file, flags)
	if errors.As(err, new(*config.FlagError)) {
		err = usageError{err}
	}
	return cfg, warnings, err
}

func newLogger(w io.Writer, settings config.Logging) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(settings.Level)) // the config allows only names that slog knows
	options := &slog.HandlerOptions{Level: level}
	if settings.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
