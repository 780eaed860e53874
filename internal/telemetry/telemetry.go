// Package telemetry is what the gateway tells of its work. Its subpackages each listen in their own way: metrics, traces,
// logs, shadow policies, a recording. They import the other services, the router core and wire.
package telemetry

import (
	"net/http"
	"time"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// Observer hears of every inference request. It is called on the request's own goroutine, so concurrently, and must not
// block. What it is given lasts only for the call.
type Observer interface {
	// Decided is called for each attempt, once it has its lease and before anything is sent.
	Decided(*Decision)
	// Finished is called once for each request, however it went.
	Finished(*Request)
}

// Ending is how a request ended for its client.
type Ending uint8

// The endings.
const (
	// Answered is a whole response, an error included.
	Answered Ending = iota
	// Aborted is a response that had begun, and that the engine or a time limit broke off.
	Aborted
	// Cancelled is a client that left, or stopped reading.
	Cancelled
)

// String returns the ending's public name.
func (e Ending) String() string {
	return [...]string{Answered: "answered", Aborted: "aborted", Cancelled: "cancelled"}[e]
}

// Reason says why the gateway answered a request with an error of its own.
type Reason string

// The reasons.
const (
	BadRequest      Reason = "bad_request"
	TooLarge        Reason = "too_large"
	UploadTimeout   Reason = "upload_timeout"
	NotFound        Reason = "not_found"
	Unavailable     Reason = "unavailable" // no model yet, or no room for the body
	NoReplica       Reason = "no_replica"
	FleetFull       Reason = "fleet_full"
	QueueFull       Reason = "queue_full"
	UpstreamFailed  Reason = "upstream_failed"
	UpstreamTimeout Reason = "upstream_timeout"
	Lethal          Reason = "lethal_request"
	Unauthorized    Reason = "unauthorized"
	Forbidden       Reason = "forbidden"
	RateLimited     Reason = "rate_limited"
	Shed            Reason = "slo_shed"
)

// Request is the story of one inference request, as far as it has got.
type Request struct {
	ID      string
	Kind    openai.Kind
	HTTP    *http.Request // its body is not to be read
	Arrived time.Time
	Tenant  string // "" if there are none, or the key is nobody's

	// Model is nil, and the rest of this group zero, if the request was refused before it had one.
	Model        *catalog.Model
	Policy       string
	Stream       bool
	Session      uint64        // a digest of the conversation's name, or 0
	Keying       time.Duration // to tokenize and hash the prompt, waiting for a worker included
	PromptTokens int           // an estimate, unless Untokenized is nil
	Untokenized  error

	Attempts    []Attempt
	FirstOutput time.Time // of a successful answer: a stream's first event, or else its first byte
	Ended       time.Time
	Status      int // that the client was sent, or 0
	Ending      Ending
	Reason      Reason       // "" unless the error is the gateway's own
	Usage       openai.Usage // as far as the engine gave one
	Events      int          // in the stream

	Limit string // the key of the tenant's limit that refused it
	// The tokens that its tenant is charged, which are estimates where the engine gave no usage.
	ChargedPrompt, ChargedOutput int

	// OnGap, if an observer sets it, is told each pause in seconds between two outputs of a stream.
	OnGap interface{ Observe(seconds float64) }
	// Notes has room for what observers carry from one call to the next. Each has the place of its Note.
	Notes [notes]any
}

// StreamedTokens estimates the tokens of a whole stream from its events.
func (r *Request) StreamedTokens() int {
	opening, closing := r.Kind.Framing()
	return max(r.Events-opening-closing, 0)
}

// Note is a place in Request.Notes.
type Note uint8

// The observers that keep notes.
const (
	MetricsNote Note = iota
	TraceNote
	RecordingNote
	RecentNote
	PulseNote
	notes
)

// Attempt is one try of a request on one replica.
type Attempt struct {
	Replica *fleet.Replica // only its ID may be read
	Rank    int            // -1 if the replica has only one
	// The router was asked at Asked, and gave the lease at Leased. Waited is the part of that spent in its queue.
	Asked, Leased, Ended time.Time
	Waited               time.Duration
	CachedTokens         int // as predicted

	Outcome router.Outcome
	Status  int   // the engine's, or that of the error which its stream opened with, or 0
	Err     error // it holds no text of the request or of the answer

	Split Split
	// Prefill is the other leg of a split attempt, and otherwise nil. CachedTokens is then predicted of that one.
	Prefill *Attempt
}

// Split is what became of prefill/decode in one attempt. It is empty for a model whose replicas do not divide the two.
type Split string

// The results.
const (
	SplitAnswered Split = "split"          // the decode replica answered from the prefill replica's KV
	SplitSkipped  Split = "skipped"        // one replica was given the whole request
	NoTransfer    Split = "no_transfer"    // the prefill replica offered no KV, so the prompt was computed twice
	PrefillFailed Split = "prefill_failed" // it may also have been busy, or refused the request
	DecodeFailed  Split = "decode_failed"  // before its first output
	SplitDropped  Split = "cancelled"      // the client left, or its time ran out, before the first output
)

// Deciding is the time that it took to choose and take the lease, apart from the wait in the router's queue.
func (a *Attempt) Deciding() time.Duration { return max(a.Leased.Sub(a.Asked)-a.Waited, 0) }

// Decision is the router's choice for an attempt, which is the last of its request's.
type Decision struct {
	*Request
	Offer  *router.Offer
	Prompt *kv.Prompt
	// Splits says that the offer's winner only computes the prompt, and that the attempt's replica decodes.
	Splits bool
	// Upstream holds the headers that the engine is about to get. An observer may set some.
	Upstream http.Header
}
