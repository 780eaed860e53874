package simserver

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// HistoryLength is how many of the latest sequences History returns.
	HistoryLength = 4096

	maxRecordedIDBytes = 256
)

// Record is the server's own account of its work. A request is one sequence in the engine, or one for each input of
// a batch. Begun is Finished + Aborted + Running + Waiting, except that an aborted sequence runs to the end of its step.
type Record struct {
	Received int64 `json:"received"` // requests with a valid key on an inference route, refused ones included
	Begun    int64 `json:"begun"`    // sequences that joined the queue
	Finished int64 `json:"finished"`
	Aborted  int64 `json:"aborted"` // by a client that left, a cancellation or a fault
	Running  int   `json:"running"`
	Waiting  int   `json:"waiting"`

	// A prompt counts when it has been computed.
	PromptTokens    int64 `json:"prompt_tokens"`
	CachedTokens    int64 `json:"cached_tokens"`
	GeneratedTokens int64 `json:"generated_tokens"`

	Holding         int   `json:"holding"`         // finished prefills whose blocks wait to be read
	AwaitingDecode  int64 `json:"awaiting_decode"` // SGLang's prefills that have not begun, for want of their other leg
	ExpiredLeases   int64 `json:"expired_leases"`
	FailedTransfers int64 `json:"failed_transfers"`

	Connections  int64 `json:"connections"` // accepted so far
	HealthProbes int64 `json:"health_probes"`
	Scrapes      int64 `json:"scrapes"`
	Unauthorized int64 `json:"unauthorized"`
}

// Sequence is one that has left the engine.
type Sequence struct {
	RequestID       string    `json:"request_id"` // the first 256 bytes of X-Request-Id
	Path            string    `json:"path"`
	Model           string    `json:"model"` // the adapter or model that ran it, whatever was asked for
	Rank            int       `json:"rank"`
	PromptTokens    int       `json:"prompt_tokens"`
	CachedTokens    int       `json:"cached_tokens"`
	GeneratedTokens int       `json:"generated_tokens"`
	Aborted         bool      `json:"aborted"`
	Ended           time.Time `json:"ended"`

	Transfer          string `json:"transfer,omitzero"`           // its id or room, if the sequence was a leg of one
	TransferredTokens int    `json:"transferred_tokens,omitzero"` // that it asked another engine for
}

// traffic counts what never reaches the engine.
type traffic struct {
	received, connections, healthProbes, scrapes, unauthorized atomic.Int64
	awaitingDecode, failedTransfers                            atomic.Int64
}

// Record returns the account as it stands. No fault changes what it says.
func (s *Server) Record() Record {
	r := Record{
		Received: s.traffic.received.Load(), Connections: s.traffic.connections.Load(), HealthProbes: s.traffic.healthProbes.Load(),
		Scrapes: s.traffic.scrapes.Load(), Unauthorized: s.traffic.unauthorized.Load(),
		AwaitingDecode: s.traffic.awaitingDecode.Load(), FailedTransfers: s.traffic.failedTransfers.Load(),
	}
	for _, d := range s.ranks {
		stats, observed := d.snapshot()
		r.Begun += observed.begun
		r.Finished += stats.Finished
		r.Aborted += stats.Aborted
		r.Running += stats.Running
		r.Waiting += stats.Waiting
		r.Holding += stats.Holding
		r.ExpiredLeases += stats.ExpiredLeases
		r.PromptTokens += observed.promptTokens
		r.CachedTokens += observed.cachedTokens
		r.GeneratedTokens += observed.generatedTokens
	}
	return r
}

// History returns the latest sequences in the order that they ended. One is there before its answer is complete.
func (s *Server) History() []Sequence {
	var all []Sequence
	for _, d := range s.ranks {
		d.mu.Lock()
		h := &d.history
		all = append(append(all, h.ring[h.oldest:]...), h.ring[:h.oldest]...)
		d.mu.Unlock()
	}
	slices.SortStableFunc(all, func(a, b Sequence) int { return a.Ended.Compare(b.Ended) })
	return all[max(len(all)-HistoryLength, 0):]
}

type history struct {
	ring   []Sequence
	oldest int
}

func (h *history) add(g *generation, rank int) {
	p := g.request.Progress()
	sequence := Sequence{
		RequestID: strings.Clone(g.requestID[:min(len(g.requestID), maxRecordedIDBytes)]), Path: g.path, Model: g.model.Name,
		Rank: rank, PromptTokens: g.request.PromptTokens, CachedTokens: p.CachedTokens, GeneratedTokens: g.outputTokens(),
		Aborted: !g.request.Finished(), Ended: time.Now(),
	}
	if g.leg != nil {
		sequence.Transfer, sequence.TransferredTokens = g.leg.id, p.TransferredTokens
	}
	if len(h.ring) < HistoryLength {
		h.ring = append(h.ring, sequence)
		return
	}
	h.ring[h.oldest], h.oldest = sequence, (h.oldest+1)%HistoryLength
}
