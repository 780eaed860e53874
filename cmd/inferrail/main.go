// Command inferrail routes OpenAI-compatible traffic to the engine that already caches its prompt.
package main

import (
	"os"

	"github.com/inferrail/inferrail/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
