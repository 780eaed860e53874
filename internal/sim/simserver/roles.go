package simserver

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/inferrail/inferrail/internal/sim/engine"
)

// The engines' own defaults.
const (
	DefaultBootstrapPort = 8998
	DefaultLegTimeout    = 300 * time.Second
)

// Role is a server's part in prefill/decode. As in vLLM, one of that manner with either role plays the part that each
// request asks for, and answers other requests alone.
type Role uint8

// The roles.
const (
	Unified Role = iota
	Prefill
	Decode
)

// String returns the role as SGLang's --disaggregation-mode has it.
func (r Role) String() string {
	return [...]string{Unified: "null", Prefill: "prefill", Decode: "decode"}[r]
}

// Disaggregation describes a server's part in prefill/decode. What a transfer costs is in Engine.Transfer.
type Disaggregation struct {
	Role Role
	// Host and Port are those of the side channel, where a decode engine asks for KV. They default to 127.0.0.1 and any
	// free port. A server whose Host is loopback contacts no peer that is not.
	Host string
	Port int
	// Timeout is how long a leg waits for the other. Zero means the default.
	Timeout time.Duration
}

func (d Disaggregation) withDefaults() Disaggregation {
	d.Host, d.Timeout = cmp.Or(d.Host, "127.0.0.1"), cmp.Or(d.Timeout, DefaultLegTimeout)
	return d
}

func (d Disaggregation) validate() error {
	if d.Timeout < 0 || d.Timeout > 24*time.Hour {
		return errors.New("--disaggregation-timeout must be from 0 to 86400 seconds")
	}
	return nil
}

// ParseTransferConfig reads the JSON of vLLM's --kv-transfer-config. Keys that change nothing here are ignored.
func ParseTransferConfig(text string) (role Role, lease time.Duration, err error) {
	var flag struct {
		Connector string `json:"kv_connector"`
		Role      string `json:"kv_role"`
		OnFailure string `json:"kv_load_failure_policy"`
		Extra     struct {
			LeaseSecs float64 `json:"kv_lease_duration"`
		} `json:"kv_connector_extra_config"`
	}
	flag.Extra.LeaseSecs = engine.DefaultTransfer().Lease.Seconds()
	if err := json.Unmarshal([]byte(text), &flag); err != nil {
		return 0, 0, fmt.Errorf("it must be a JSON object with the keys of vLLM's flag: %w", err)
	}
	role = map[string]Role{"kv_producer": Prefill, "kv_both": Prefill, "kv_consumer": Decode}[flag.Role]
	switch secs := flag.Extra.LeaseSecs; {
	case flag.Connector != "NixlConnector":
		return 0, 0, fmt.Errorf("kv_connector must be NixlConnector, the only one that is simulated, not %q", flag.Connector)
	case role == Unified:
		return 0, 0, fmt.Errorf("kv_role must be kv_producer, kv_consumer or kv_both, not %q", flag.Role)
	case flag.OnFailure != "" && flag.OnFailure != "fail":
		return 0, 0, fmt.Errorf("kv_load_failure_policy must be fail, the only one that is simulated, not %q", flag.OnFailure)
	case secs < 0.001 || secs > 86400:
		return 0, 0, fmt.Errorf("kv_lease_duration must be from 0.001 to 86400 seconds, not %v", secs)
	default:
		return role, time.Duration(secs * float64(time.Second)), nil
	}
}
