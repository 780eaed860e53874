package engine

import (
	"slices"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// loadPoll is the longest step of an engine that only waits for loads. Its steps go on so that arrivals are served.
const loadPoll = time.Millisecond

// lookupLower counts up to most blocks of r, from the one at index from on, that a lower tier holds, and those of them
// that only the disk does. All pass through the CPU tier, so they are no more than it has room for. The last token is
// left out as it is on the GPU, though vLLM would load a block that ends with it.
func (e *Engine) lookupLower(r *Request, from, most int) (blocks, onDisk int) {
	for i := from; i < (r.tokens()-1)/e.config.BlockSize && blocks < min(most, e.cpu.free); i++ {
		if h := r.blockHash(i); e.cpu.find(h) == nullBlock {
			if e.disk.free == 0 || e.disk.find(h) == nullBlock {
				break
			}
			onDisk++
		}
		blocks++
	}
	return blocks, onDisk
}

// onItsWay reports whether another request is loading r's block at index i, which r can then hit on the GPU.
func (e *Engine) onItsWay(r *Request, i int) bool {
	return slices.ContainsFunc(e.loading, func(l *Request) bool {
		return l.Remote == Local && l.stored <= i && i < len(l.held) && l.blockHash(i) == r.blockHash(i)
	})
}

// promised counts the blocks that unfinished prefills still need. A request cannot be preempted while it loads, so it
// must leave them these, or none might ever finish.
func (e *Engine) promised() (blocks int) {
	for _, requests := range [][]*Request{e.running, e.loading} {
		for _, r := range requests {
			blocks += max(e.config.blocksFor(r.prefillTo)-len(r.held), 0)
		}
	}
	return blocks
}

// startLoad takes GPU blocks for those of r that the lower tiers hold, and sets it aside until they are filled.
// Each tier serves one load at a time.
func (e *Engine) startLoad(r *Request, now time.Duration) {
	blocks, onDisk := e.lookupLower(r, r.stored, maxBlocks)
	fromCPU, fromDisk := (blocks-onDisk)*e.config.BlockSize, onDisk*e.config.BlockSize
	r.loadedAt = now
	if fromCPU > 0 {
		e.cpuIdleAt = max(now, e.cpuIdleAt) + time.Duration(fromCPU)*e.config.Offload.CPULoadToken
		r.loadedAt = e.cpuIdleAt
	}
	if fromDisk > 0 {
		e.diskIdleAt = max(r.loadedAt, e.diskIdleAt) + time.Duration(fromDisk)*e.config.Offload.DiskLoadToken
		r.loadedAt = e.diskIdleAt
	}
	r.hit += fromCPU + fromDisk
	r.state, r.computed = loading, r.hit
	if r.progress.Preemptions == 0 {
		r.progress.CachedTokens, r.firstUsed = r.hit, r.stored
		e.stats.CPUHitTokens += int64(fromCPU)
		e.stats.DiskHitTokens += int64(fromDisk)
	}
	r.firstUsed, r.offered = min(r.firstUsed, r.stored), r.stored+blocks
	e.keep(kv.CPU, r, r.stored, r.offered)
	e.allocate(r)
	e.loading = append(e.loading, r)
}

// admitLoaded caches the blocks that have arrived, and starts their requests ahead of those that hold none. It reports
// false if one of them found no room, which holds up the queue.
func (e *Engine) admitLoaded(s *step) (room bool) {
	room = true
	e.loading = slices.DeleteFunc(e.loading, func(r *Request) bool {
		if r.loadedAt > s.start || !room || !e.canAdmit(s) {
			return false
		}
		e.cacheFull(r)
		if room = e.config.blocksFor(r.tokens())-len(r.held) <= e.pool.free; room {
			e.start(s, r)
		}
		return room
	})
	return room
}

// idleUntil returns the end of a step that computes nothing.
func (e *Engine) idleUntil(start time.Duration) time.Duration {
	end := start + loadPoll
	for _, r := range e.loading {
		// One that is loaded may lack the room that finished requests hold, and only time frees that.
		if r.loadedAt > start || e.holding.len == 0 {
			end = min(end, max(r.loadedAt, start))
		}
	}
	return end
}
