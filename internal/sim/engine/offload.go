package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// Offload describes the tiers below the GPU, after vLLM's native offloading. The zero value has none.
//
// A block is copied to the CPU when it is computed, not when the GPU evicts it, and from there to the disk, so a tier
// adds little unless it is larger than the one above. Copying down takes no time. vLLM's own disk tier never evicts;
// this one has a size.
type Offload struct {
	CPUBlocks     int
	DiskBlocks    int
	CPULoadToken  time.Duration // to bring one token's KV to the GPU
	DiskLoadToken time.Duration // the same from the disk, all the way
	Outputs       bool          // generated blocks are copied too, which by default vLLM does not do
}

// The load times of a PCIe link and an NVMe drive, for an 8B model.
const (
	DefaultCPULoadToken  = 5 * time.Microsecond
	DefaultDiskLoadToken = 40 * time.Microsecond
)

func (o Offload) validate(prefixCaching bool) error {
	for _, tier := range []struct {
		name   string
		blocks int
		load   time.Duration
	}{{"CPU", o.CPUBlocks, o.CPULoadToken}, {"disk", o.DiskBlocks, o.DiskLoadToken}} {
		if tier.blocks < 0 || tier.blocks > maxBlocks {
			return fmt.Errorf("the %s tier must have from 0 to %d blocks, not %d", tier.name, maxBlocks, tier.blocks)
		}
		if tier.load < 0 || tier.load > time.Minute {
			return fmt.Errorf("loading a token from the %s tier must take from 0 to %v, not %v", tier.name, time.Minute, tier.load)
		}
	}
	switch {
	case o.DiskBlocks > 0 && o.CPUBlocks == 0:
		return errors.New("a disk tier needs a CPU tier, through which its blocks pass")
	case o.CPUBlocks > 0 && !prefixCaching:
		return errors.New("a CPU tier needs prefix caching")
	}
	return nil
}

// newTier returns a pool whose blocks are never pinned, which makes its free list the order of eviction.
func newTier(blocks int) pool {
	if blocks == 0 {
		return pool{}
	}
	return newPool(blocks + 1)
}

func (e *Engine) lower(tier kv.Tier) *pool {
	if tier == kv.CPU {
		return &e.cpu
	}
	return &e.disk
}

// offload copies down the blocks of r that have not been offered yet, those that it hit on the GPU among them. An offer
// larger than the whole CPU tier is refused, as in vLLM.
func (e *Engine) offload(r *Request) {
	to := r.stored
	if !e.config.Offload.Outputs {
		to = min(to, r.PromptTokens/e.config.BlockSize)
	}
	if to <= r.offered || to-r.offered > e.cpu.free {
		return
	}
	e.keep(kv.CPU, r, r.offered, to)
	if e.disk.free > 0 {
		e.keep(kv.Disk, r, r.offered, min(to, r.offered+e.disk.free))
	}
	r.offered = to
}

// keep makes a tier hold a range of r's blocks, which must be no longer than the tier.
func (e *Engine) keep(tier kv.Tier, r *Request, from, to int) {
	p := e.lower(tier)
	e.noteEvictions(tier, p, to-from-touch(p, r, from, to))
	run := from
	for i := from; i < to; i++ {
		if h := r.blockHash(i); p.find(h) == nullBlock {
			id := p.blocks[nullBlock].next
			p.evict(id)
			p.store(id, h)
			p.refresh(id)
		} else {
			e.noteStored(tier, r, run, i)
			run = i + 1
		}
	}
	e.noteStored(tier, r, run, to)
}

// touch marks a range of r's blocks as used, the head last so that it outlives the tail, and counts those it found.
func touch(p *pool, r *Request, from, to int) (found int) {
	for i := to - 1; i >= from && p.free > 0; i-- {
		if id := p.find(r.blockHash(i)); id != nullBlock {
			p.refresh(id)
			found++
		}
	}
	return found
}
