//go:build bench && linux

package rivals

import (
	"fmt"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/feed/probe"
)

const (
	// byEvents has vllm-router follow the engines' caches by their KV events. smg can do that only over gRPC.
	byEvents = "--policy kv_aware"
	// publishing is the simulator's flag for them.
	publishing = ` --kv-events-config {"enable_kv_cache_events":true,"endpoint":"tcp://127.0.0.1:0","replay_endpoint":"tcp://127.0.0.1:0"}`
)

// eventSources returns the flags that tell vllm-router where the engines publish, if e needs them.
func (e entrant) eventSources(b *testing.B, engines []process) (flags string) {
	if !strings.HasPrefix(e.flags, byEvents) {
		return ""
	}
	for _, engine := range engines {
		client := engine.probe()
		load, err := client.Load(b.Context())
		must(b, err)
		publishers, err := client.Publishers(b.Context(), probe.VLLM)
		must(b, err)
		flags += fmt.Sprintf(" --kv-event-model %s --kv-event-block-size %d --kv-event-source %s=%s --kv-event-replay-source %[3]s=%[5]s",
			model, load.BlockSize, engine.url, publishers[0].Endpoint, publishers[0].ReplayEndpoint)
	}
	return flags
}
