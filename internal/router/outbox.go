package router

import (
	"time"

	"github.com/inferrail/inferrail/internal/kv"
)

// What waits for an Export is bounded, to about 3 MiB.
const (
	maxOutboxPlacements = 1 << 12
	maxOutboxBlocks     = 1 << 18
)

// outbox holds the placements that other gateways have yet to be told of.
type outbox struct {
	placements []Placement
	leases     []*Lease // one for each
	blocks     int
	dropped    int
}

func (o *outbox) add(l *Lease, prompt *kv.Prompt) {
	blocks, links := prompt.Blocks, prompt.Outline.Own
	blocks, links = blocks[:min(len(blocks), MaxPlacementBlocks)], links[:min(len(links), MaxPlacementBlocks)]
	size := len(blocks) + len(links)
	if len(o.leases) == maxOutboxPlacements || o.blocks+size > maxOutboxBlocks {
		o.dropped++
		return
	}
	halves := appendHalves(appendHalves(make([]uint64, 0, size), blocks), links)
	o.blocks, o.leases = o.blocks+size, append(o.leases, l)
	o.placements = append(o.placements, Placement{
		Target: l.leg.target.Key, Serial: l.leg.target.Window().Newest, Tokens: prompt.Tokens, BlockTokens: prompt.BlockTokens,
		Blocks: halves[:len(blocks):len(blocks)], Outline: halves[len(blocks):],
	})
}

func appendHalves(dst []uint64, hashes []kv.Hash) []uint64 {
	for i := range hashes {
		dst = append(dst, hashes[i].Lo)
	}
	return dst
}

// Export returns this gateway's news, in memory that is the caller's, and how many placements there was no room for. It
// leaves out the prompts that have been taken back by now.
func (r *Router) Export(now time.Duration) (news News, dropped int) {
	r.expirePeers(now)
	news.Loads = make([]PeerLoad, 0, len(r.targets))
	for _, t := range r.targets {
		if own := t.Own(now); own.InFlight > 0 || t.waiting > 0 {
			news.Loads = append(news.Loads, PeerLoad{
				Target: t.Key, InFlight: own.InFlight, Prefilling: own.Prefilling, Pending: own.Pending,
				Waiting: t.waiting, WaitingPrice: t.waitingPrice, Newest: t.Window().Newest, Open: t.Window().Open,
			})
			if first := t.first(); first != nil && first.tenant.Alone() {
				news.Loads[len(news.Loads)-1].TurnIn = min(max(first.turn-now+turnOffset, 1), maxPeerTime)
			}
		}
	}
	o := &r.peers.outbox
	news.Placements = o.placements[:0]
	for i, l := range o.leases {
		p, work := o.placements[i], &l.leg.work
		if l.done && !l.leg.computed {
			continue
		}
		if p.Age = now - work.Sent(); !l.leg.target.Prefilled(now, work) {
			p.Price = work.Price
		}
		news.Placements = append(news.Placements, p)
	}
	dropped = o.dropped
	clear(o.leases)
	*o = outbox{leases: o.leases[:0]}
	return news, dropped
}
