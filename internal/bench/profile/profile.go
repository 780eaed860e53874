// Package profile describes the engine that a simulation runs on: a preset, or a file that calibrate wrote. It owns
// that file's format. Of this module it may import sim/engine and bench/measure.
package profile

import (
	"fmt"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// The presets' names.
const (
	Small = "small"
	Large = "large"
)

// A Profile is an engine, and the latency that is asked of it unless the user says otherwise.
type Profile struct {
	Name   string
	Engine engine.Config
	SLO    measure.SLO
}

// Presets returns the names that Load knows without a file.
func Presets() []string { return []string{Small, Large} }

// Load returns the preset of that name.
func Load(nameOrFile string) (Profile, error) {
	switch nameOrFile {
	case Small:
		return small(), nil
	case Large:
		return large(), nil
	}
	return Profile{}, fmt.Errorf("%q is not a preset (%s)", nameOrFile, strings.Join(Presets(), ", "))
}

// The presets spell out every value, so that published results do not move with the simulator's defaults.
func small() Profile {
	return Profile{
		Name: Small,
		Engine: engine.Config{
			BlockSize:           16,
			NumBlocks:           4096,
			MaxNumSeqs:          256,
			MaxNumBatchedTokens: 2048,
			MaxModelLen:         32768,
			PrefixCaching:       true,
			Latency: engine.Latency{
				PrefillToken:     100 * time.Microsecond,
				PrefillPairNanos: 3.3,
				PrefillFixed:     5 * time.Millisecond,
				DecodeToken:      20 * time.Millisecond,
				DecodeSeq:        100 * time.Microsecond,
			},
		},
		SLO: measure.SLO{TTFT: 2 * time.Second, TPOT: 100 * time.Millisecond},
	}
}

func large() Profile {
	p := small()
	p.Name = Large
	p.Engine.BlockSize, p.Engine.NumBlocks = 512, 2048
	p.Engine.MaxNumBatchedTokens, p.Engine.MaxModelLen = 8192, 262144
	p.Engine.Latency.PrefillToken, p.Engine.Latency.PrefillPairNanos = 25*time.Microsecond, 0.8
	p.SLO.TTFT = 5 * time.Second
	return p
}
