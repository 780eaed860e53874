// Package profile describes the engine that a simulation runs on: a preset, or a file that calibrate wrote. It owns
// that file's format. Of this module it may import sim/engine and bench/measure.
package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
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
	// Notes are sentences on where a calibrated Engine rests on something other than a measurement.
	Notes []string
}

// Presets returns the names that Load knows without a file.
func Presets() []string { return []string{Small, Large} }

// Load returns the preset of that name, or else the engine in that calibration file, with the small preset's SLO.
func Load(nameOrFile string) (Profile, error) {
	switch nameOrFile {
	case Small:
		return small(), nil
	case Large:
		return large(), nil
	}
	c, err := ReadFile(nameOrFile)
	if errors.Is(err, fs.ErrNotExist) {
		return Profile{}, fmt.Errorf("the profile %q is neither a preset (%s) nor a file: name one that 'inferrail calibrate --out' wrote",
			nameOrFile, strings.Join(Presets(), ", "))
	}
	if err != nil {
		return Profile{}, err
	}
	p := c.profile(nameOrFile)
	if err := p.Engine.Validate(); err != nil {
		return Profile{}, fmt.Errorf("%s: the simulator cannot run this engine: %w", nameOrFile, err)
	}
	return p, nil
}

// minBlockSize is the smallest block that is simulated. SGLang's default is one token, which would cost a hash for
// each token, and 16 lose at most 15 tokens of a hit.
const minBlockSize = 16

func (c *Calibration) profile(name string) Profile {
	p := Profile{Name: name, SLO: small().SLO}
	e, cost := c.Engine, c.CostModel
	blockSize := max(e.BlockSize, minBlockSize)
	blocks := e.KVCacheTokens / blockSize
	p.Engine = engine.Config{
		BlockSize:           blockSize,
		NumBlocks:           blocks + 1, // The simulator reserves one.
		MaxNumSeqs:          min(e.MaxNumSeqs, e.MaxNumBatchedTokens),
		MaxNumBatchedTokens: e.MaxNumBatchedTokens,
		MaxModelLen:         min(e.MaxModelLen, blocks*blockSize),
		PrefixCaching:       e.PrefixCaching,
		Latency: engine.Latency{
			PrefillToken:     duration(cost.PrefillTokenSecs),
			PrefillPairNanos: cost.PrefillPairSecs * 1e9,
			PrefillFixed:     duration(cost.PrefillFixedSecs),
			DecodeToken:      duration(e.DecodeTokenSecs),
			DecodeSeq:        duration(e.DecodeSeqSecs),
		},
	}
	if len(c.Assumed) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("Calibration could not learn these and assumed them: %s. Put the real values in %s.",
			strings.Join(c.Assumed, ", "), name))
	}
	if blockSize != e.BlockSize {
		p.Notes = append(p.Notes, fmt.Sprintf("The engine's block size of %d is simulated as %d.", e.BlockSize, blockSize))
	}
	if p.Engine.MaxModelLen != e.MaxModelLen {
		p.Notes = append(p.Notes, fmt.Sprintf("The context of %d tokens is cut to the %d that the KV cache holds.",
			e.MaxModelLen, p.Engine.MaxModelLen))
	}
	return p
}

func duration(secs float64) time.Duration {
	return time.Duration(math.Round(secs * float64(time.Second)))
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
