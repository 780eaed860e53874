package dispatch

import (
	"time"

	"github.com/inferrail/inferrail/internal/router"
)

// placedPerTurn is about how many blocks of other gateways' prompts are recorded in one hold of the lock. Each prompt
// also counts as placementBlocks, so that a turn takes about as long as a decision.
const placedPerTurn, placementBlocks = 4096, 512

// Join makes this gateway one of several, under a name that no other has.
func (d *Dispatcher) Join(self string) {
	d.lock()
	defer d.unlock()
	d.core.Join(self)
}

// Export returns the news for the other gateways, and how many placements there was no room for since the last call.
func (d *Dispatcher) Export() (news router.News, dropped int) {
	now := d.lock()
	defer d.unlock()
	return d.core.Export(now)
}

// Import takes another gateway's news, and lets requests go first. It returns how many entries it ignored.
func (d *Dispatcher) Import(peer string, news router.News) (ignored int) {
	ignored = d.inTurns(news.Placements, func(now time.Duration, some []router.Placement) int { return d.core.Host(now, peer, some) })
	now := d.lock()
	defer d.unlock()
	return ignored + d.core.Count(now, peer, news.Loads)
}

// Recall takes old placements, oldest first, which add no load. It returns how many it ignored.
func (d *Dispatcher) Recall(placements []router.Placement) (ignored int) {
	return d.inTurns(placements, d.core.Recall)
}

func (d *Dispatcher) inTurns(placements []router.Placement, take func(time.Duration, []router.Placement) int) (ignored int) {
	for len(placements) > 0 {
		n := 0
		for blocks := 0; n < len(placements) && blocks < placedPerTurn; n++ {
			blocks += placementBlocks + len(placements[n].Blocks)
		}
		d.turn(func(now time.Duration) { ignored += take(now, placements[:n]) })
		placements = placements[n:]
	}
	return ignored
}

// Forget drops the load of a gateway that has left.
func (d *Dispatcher) Forget(peer string) {
	now := d.lock()
	defer d.unlock()
	d.core.Forget(now, peer)
}

// Peers counts the other gateways whose load is believed.
func (d *Dispatcher) Peers() int {
	now := d.lock()
	defer d.unlock()
	return d.core.Peers(now)
}
