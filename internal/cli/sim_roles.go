package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/sim/simserver"
)

func (o *simOptions) addRoleFlags(cmd *cobra.Command) {
	flags, transfer, timeout := cmd.Flags(), &o.config.Engine.Transfer, &o.config.Disaggregation.Timeout
	*timeout = simserver.DefaultLegTimeout
	flags.StringVar(&o.kvTransfer, "kv-transfer-config", "", "be a prefill or decode engine, with the `JSON` of vLLM's flag for NixlConnector")
	flags.StringVar(&o.mode, "disaggregation-mode", simserver.Unified.String(), "with --manner sglang, the engine's role: prefill, decode or null")
	flags.Uint16Var(&o.bootstrapPort, "disaggregation-bootstrap-port", simserver.DefaultBootstrapPort, "where an SGLang prefill engine is asked for KV; 0 picks a free port")
	flags.BoolVar(&o.decodeCaches, "disaggregation-decode-enable-radix-cache", false, "give an SGLang decode engine a prefix cache")
	flags.Var(timeIn{timeout, time.Second}, "disaggregation-timeout", "seconds for which one leg of a request waits for the other")
	flags.Var(timeIn{&transfer.Token, time.Microsecond}, "transfer-token-us", "time to receive a token's KV from a prefill engine")
	flags.Var(timeIn{&transfer.Fixed, time.Millisecond}, "transfer-fixed-ms", "time that each transfer takes besides")
}

// applyRoleFlags needs the manner to be set.
func (o *simOptions) applyRoleFlags(config *simserver.Config) (err error) {
	d := &config.Disaggregation
	d.Host = cmp.Or(o.host, "::") // an empty --host is every address
	switch sglang := config.Manner == simserver.SGLang; {
	case sglang && o.kvTransfer != "":
		return errors.New("--kv-transfer-config is vLLM's flag; with --manner sglang, use --disaggregation-mode")
	case !sglang && o.mode != simserver.Unified.String():
		return errors.New("--disaggregation-mode is SGLang's flag: add --manner sglang, or use --kv-transfer-config")
	case o.kvTransfer != "":
		if d.Role, config.Engine.Transfer.Lease, err = simserver.ParseTransferConfig(o.kvTransfer); err != nil {
			return fmt.Errorf("--kv-transfer-config: %w", err)
		}
	case o.mode == simserver.Prefill.String():
		d.Role, d.Port = simserver.Prefill, int(o.bootstrapPort)
	case o.mode == simserver.Decode.String():
		d.Role, config.Engine.PrefixCaching = simserver.Decode, config.Engine.PrefixCaching && o.decodeCaches
	case o.mode != simserver.Unified.String():
		return fmt.Errorf("--disaggregation-mode must be prefill, decode or null, not %q", o.mode)
	}
	return nil
}
