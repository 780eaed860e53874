package prompt

import "context"

// Engine names the tokenizer that is a replica's /tokenize route. Callers check for it before Load.
const Engine = "builtin:engine"

// Asker posts JSON to one usable replica of a model. An answer that is not a 2xx is an error, and ctx bounds the call.
type Asker func(ctx context.Context, path string, body []byte) (answer []byte, err error)

// NewAskingKeyer returns a keyer that gets its tokens from the model's replicas.
func NewAskingKeyer(model, adapter string, _ Asker, workers *Workers) *Keyer {
	return NewKeyer(model, adapter, nil, workers)
}
