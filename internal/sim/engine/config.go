package engine

import "fmt"

// Limits on a Config, far above any real engine's. They keep block ids in 32 bits and step times in 64.
const (
	maxBlocks = 1 << 24
	maxTokens = 1 << 24
)

// Config describes an engine in the terms of vLLM's flags.
type Config struct {
	BlockSize           int // tokens in a KV block
	NumBlocks           int // the pool's size; as in vLLM, one of them is reserved and holds nothing
	MaxNumSeqs          int // requests that may run at once
	MaxNumBatchedTokens int // tokens that one step may compute
	MaxModelLen         int // tokens in a prompt and its output together
	PrefixCaching       bool
	Latency             Latency
	Offload             Offload
	Transfer            Transfer
	Events              bool // collect the changes to the cache, for Engine.Events
}

// DefaultConfig approximates an 8B model on one 24 GB GPU.
func DefaultConfig() Config {
	return Config{
		BlockSize:           16,
		NumBlocks:           4096,
		MaxNumSeqs:          256,
		MaxNumBatchedTokens: 2048,
		MaxModelLen:         32768,
		PrefixCaching:       true,
		Latency:             DefaultLatency(),
		Offload:             Offload{CPULoadToken: DefaultCPULoadToken, DiskLoadToken: DefaultDiskLoadToken},
		Transfer:            DefaultTransfer(),
	}
}

// Validate refuses what vLLM refuses at startup. Its messages name vLLM's flags, which are also the simulator's.
func (c Config) Validate() error {
	for _, field := range []struct {
		flag         string
		value, limit int
	}{
		{"--block-size", c.BlockSize, maxTokens},
		{"--num-gpu-blocks-override", c.NumBlocks, maxBlocks},
		{"--max-num-seqs", c.MaxNumSeqs, maxTokens},
		{"--max-num-batched-tokens", c.MaxNumBatchedTokens, maxTokens},
		{"--max-model-len", c.MaxModelLen, maxTokens},
	} {
		if field.value < 1 || field.value > field.limit {
			return fmt.Errorf("%s must be from 1 to %d, not %d", field.flag, field.limit, field.value)
		}
	}
	if err := c.Latency.validate(); err != nil {
		return err
	}
	if err := c.Offload.validate(c.PrefixCaching); err != nil {
		return err
	}
	if err := c.Transfer.validate(); err != nil {
		return err
	}
	if c.MaxNumBatchedTokens < c.MaxNumSeqs {
		return fmt.Errorf("--max-num-batched-tokens (%d) must be at least --max-num-seqs (%d), so that a step can decode every sequence",
			c.MaxNumBatchedTokens, c.MaxNumSeqs)
	}
	if need := c.blocksFor(c.MaxModelLen) + 1; c.NumBlocks < need {
		return fmt.Errorf("%d KV blocks cannot hold one request of %d tokens: raise --num-gpu-blocks-override to %d, or lower --max-model-len",
			c.NumBlocks, c.MaxModelLen, need)
	}
	return nil
}

// CacheTokens is what the GPU's cache can hold, which leaves out the reserved block.
func (c Config) CacheTokens() int { return (c.NumBlocks - 1) * c.BlockSize }

func (c Config) blocksFor(tokens int) int { return (tokens + c.BlockSize - 1) / c.BlockSize }
