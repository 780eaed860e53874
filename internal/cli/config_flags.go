package cli

import (
	"errors"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/server"
)

func addListenFlags(cmd *cobra.Command, flags *config.Overrides) {
	defaults := config.Default().Server
	cmd.Flags().StringVar(&flags.Listen, "listen", "", "the `address` for clients (default "+defaults.Listen+")")
	cmd.Flags().StringVar(&flags.AdminListen, "admin-listen", "", "the `address` of the admin port (default "+defaults.AdminListen+")")
}

// loadConfig is config.Load, with a mistake in a flag marked as bad usage. It also returns the file, for a server to
// follow, or nil if path is "".
func loadConfig(path string, flags config.Overrides) (cfg *config.Config, file *server.File, warnings []string, err error) {
	if path == "" {
		cfg, warnings, err = config.Load("", flags)
	} else {
		file = server.OpenFile(path, flags)
		cfg, warnings, err = file.Load()
	}
	if errors.As(err, new(*config.FlagError)) {
		err = usageError{err}
	}
	return cfg, file, warnings, err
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
