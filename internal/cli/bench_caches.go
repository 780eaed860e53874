package cli

import (
	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// registerCacheFlags adds the flags that compare and plan share for the index and the tiers below the GPU.
func registerCacheFlags(cmd *cobra.Command, c *profile.Caches) {
	flags := cmd.Flags()
	flags.StringVar(&c.Index, "index", "", "the `kind` of index: approximate, or exact from the engines' cache events (default approximate)")
	flags.IntVar(&c.CPUTokens, "cpu-cache-tokens", 0, "give each engine a CPU tier of this many `tokens`")
	flags.IntVar(&c.DiskTokens, "disk-cache-tokens", 0, "give each engine a disk tier of this many `tokens`, below its CPU tier")
	flags.DurationVar(&c.CPULoadToken, "cpu-load-token", 0, "the time to load a token from the CPU tier (default "+engine.DefaultCPULoadToken.String()+")")
	flags.DurationVar(&c.DiskLoadToken, "disk-load-token", 0, "the time to load a token from the disk tier (default "+engine.DefaultDiskLoadToken.String()+")")
	// Registering fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("index", cobra.FixedCompletions([]string{profile.Approximate, profile.Exact}, cobra.ShellCompDirectiveNoFileComp))
}
