package router

import "errors"

// Rejections by a pool that has only one role.
var (
	ErrNoPrefill = errors.New("it has no healthy replica with the role prefill, and its decode replicas cannot answer alone")
	ErrNoDecode  = errors.New("it has no healthy replica with the role decode or both")
)

// Split says whether a request's prefill may go to another replica than its decode.
type Split uint8

// The choices.
const (
	SplitNever     Split = iota // its API has no exchange
	SplitIfWorthIt              // a decode replica can also answer alone, as vLLM's do
	SplitAlways                 // only a replica of both roles can answer alone, as with SGLang
)
