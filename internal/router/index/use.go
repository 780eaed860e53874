package index

import "github.com/inferrail/inferrail/internal/kv"

// gapMemory is roughly how many visits a run's share of the traffic is taken over.
const gapMemory = 32

// use is how a run has been used, which tells a prefix that many conversations share from one conversation's history.
type use struct {
	branches    int // runs that have started from its end
	addedTokens int // brought by the prompts that passed through it
	visits      int
	lastSerial  uint64
	gap         float64 // the mean number of requests from one visit to the next
}

// Uncounted is the serial of a prompt that takes no part in the shares of the traffic: it is another gateway's, whose
// requests are a like sample, or it has been counted on another target.
const Uncounted = 0

func (u *use) visit(serial uint64, addedTokens int) {
	if u.visits > 0 {
		u.addedTokens += addedTokens
	}
	if serial == Uncounted {
		return
	}
	if u.visits > 0 {
		// A model that left and came back counts its requests anew.
		gap := float64(max(serial, u.lastSerial+1) - u.lastSerial)
		u.gap += (gap - u.gap) / float64(min(u.visits, gapMemory))
	}
	u.visits, u.lastSerial = u.visits+1, serial
}

func (u *use) trunk(blocks int) kv.Trunk {
	if u.branches < 2 || u.visits < 2 {
		return kv.Trunk{}
	}
	return kv.Trunk{Blocks: blocks, Branches: u.branches, AddedTokens: u.addedTokens, Share: 1 / u.gap}
}
