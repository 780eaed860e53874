package cli

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/config"
)

// keyPrefix lets scanners for leaked secrets know one of our keys.
const keyPrefix = "sk-inferrail-"

func newKeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen",
		Short: "Make a tenant's API key, and the digest that stands for it in the config",
		Long: "Keygen prints a new key and its SHA-256 digest. Give the key to the tenant, and put the digest in that tenant's\n" +
			"keys_sha256. The key is kept nowhere, and cannot be had from the digest.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key := keyPrefix + strings.ToLower(rand.Text()+rand.Text())
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "key:    %s\nsha256: %s\n", key, config.KeyDigest(key))
			return err
		},
	}
}
