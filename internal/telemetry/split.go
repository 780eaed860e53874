package telemetry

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
