// Package measure turns what happened to each request of a run, real or virtual, into the run's figures.
// It imports nothing from this module.
package measure

import "time"

// Unknown stands for a token count that nobody reported.
const Unknown = -1

// Sample is what became of one request. Times count from the start of the run.
type Sample struct {
	Scheduled  time.Duration // when it was due; latencies count from here, so that a late send hides nothing
	Sent       time.Duration
	FirstToken time.Duration // over sockets, an answer that is not streamed has it only at End
	End        time.Duration

	PromptTokens, OutputTokens, CachedTokens     int // by the engine's count
	PredictedPromptTokens, PredictedCachedTokens int // by the gateway's

	Replica string
	Policy  string // that routed it, if the gateway said
	Error   string // empty if the whole answer came
}

// SLO is the latency that makes a request good.
type SLO struct{ TTFT, TPOT time.Duration }

// TTFT is the wait for the first token.
func (s *Sample) TTFT() time.Duration { return s.FirstToken - s.Scheduled }

// TPOT is the mean time for each token after the first, and 0 if there is none.
func (s *Sample) TPOT() time.Duration {
	if s.OutputTokens < 2 {
		return 0
	}
	return (s.End - s.FirstToken) / time.Duration(s.OutputTokens-1)
}

// Meets reports whether the request was answered within the SLO.
func (s *Sample) Meets(slo SLO) bool {
	return s.Error == "" && s.TTFT() <= slo.TTFT && s.TPOT() <= slo.TPOT
}
