package cluster

import (
	"bytes"
	"errors"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/tenant"
)

// Old and new gateways meet in every rollout. A reader ignores what follows the parts that it knows, so a release may
// append to a message. Any other change takes a new version, whose messages older gateways count and skip.
const (
	magic   = "IR"
	version = 2
)

// The limits of the format.
const (
	maxMessageBytes = 2 << 20
	maxTextBytes    = 4 << 10
	maxSenderBytes  = 128
	maxLoads        = 1 << 14
	maxReports      = 1 << 12
	maxPlacements   = 512
	maxOwnerships   = 128
	maxInFlight     = 1 << 24
)

var errVersion = errors.New("the message is of another version")

// message is one entry of a stream. Each stream uses its own part.
type message struct {
	sender     string
	beat       beat
	placements []placement
	ownerships []ownership
}

// beat is a gateway's present state, and its sign of life.
type beat struct {
	serial  int64 // from 1; a gap shows that some spending was not heard of
	whole   bool  // every tenant whose buckets are not full is among the reports
	leaving bool
	loads   []router.PeerLoad
	reports []tenant.Report
}

// placement is the router's, with chains in place of its hashes.
type placement struct {
	router.Placement
	blocks, outline chain
}

// ownership says which replica holds a stored response, and whose that is.
type ownership struct {
	response        kv.Hash
	replica, tenant string
}

func (m *message) encode() []byte {
	c := coder{buf: append([]byte(magic), version)}
	codeMessage(&c, m)
	return c.buf
}

func decode(data []byte) (*message, error) {
	rest, ours := bytes.CutPrefix(data, []byte(magic))
	switch {
	case !ours || len(rest) == 0 || len(data) > maxMessageBytes:
		return nil, errMalformed
	case rest[0] != version:
		return nil, errVersion
	}
	c, m := coder{buf: rest[1:], reading: true}, new(message)
	if codeMessage(&c, m); c.err != nil {
		return nil, c.err
	}
	return m, nil
}

func codeMessage(c *coder, m *message) {
	text(c, &m.sender)
	c.require(m.sender != "" && len(m.sender) <= maxSenderBytes)
	number(c, &m.beat.serial)
	flag(c, &m.beat.whole)
	flag(c, &m.beat.leaving)
	list(c, &m.beat.loads, maxLoads, codeLoad)
	list(c, &m.beat.reports, maxReports, codeReport)
	list(c, &m.placements, maxPlacements, codePlacement)
	list(c, &m.ownerships, maxOwnerships, codeOwnership)
}

func codeLoad(c *coder, l *router.PeerLoad) {
	word(c, &l.Target)
	number(c, &l.InFlight)
	number(c, &l.Prefilling)
	number(c, &l.Pending)
	number(c, &l.Waiting)
	number(c, &l.WaitingPrice)
	number(c, &l.TurnIn)
	number(c, &l.Newest)
	word(c, &l.Open)
}

func codeReport(c *coder, r *tenant.Report) {
	text(c, &r.Tenant)
	number(c, &r.InFlight)
	c.require(r.InFlight >= 0 && r.InFlight < maxInFlight)
	for i := range r.Buckets {
		number(c, &r.Buckets[i].Spent)
		number(c, &r.Buckets[i].Lacks)
	}
}

func codePlacement(c *coder, p *placement) {
	word(c, &p.Target)
	number(c, &p.Serial)
	number(c, &p.Tokens)
	number(c, &p.BlockTokens)
	number(c, &p.Price)
	number(c, &p.Age)
	codeChain(c, &p.blocks)
	codeChain(c, &p.outline)
}

func codeChain(c *coder, ch *chain) {
	number(c, &ch.segments)
	if !c.require(ch.segments >= 0 && ch.segments <= router.MaxPlacementBlocks/segmentHashes) {
		return
	}
	if ch.segments > 0 {
		word(c, &ch.last)
	}
	list(c, &ch.rest, router.MaxPlacementBlocks-ch.segments*segmentHashes, word)
}

func codeOwnership(c *coder, o *ownership) {
	word(c, &o.response.Hi)
	word(c, &o.response.Lo)
	text(c, &o.replica)
	text(c, &o.tenant)
}
