package openai

// Kind is the API that a request was sent to.
type Kind uint8

// The kinds of request.
const (
	Chat Kind = iota
	Completion
	Responses
	Messages    // Anthropic's
	CountTokens // Anthropic's, with the body of Messages
	Embeddings
	Classify
	Rerank
	Score
	Audio // a multipart form, where all the others are JSON
	Tokenize
	Detokenize
	kinds
)

// Paths returns every route of this kind, as vLLM or SGLang spells it, the usual one first.
func (k Kind) Paths() []string {
	return [kinds][]string{
		Chat:        {"/v1/chat/completions"},
		Completion:  {"/v1/completions"},
		Responses:   {"/v1/responses"},
		Messages:    {"/v1/messages"},
		CountTokens: {"/v1/messages/count_tokens"},
		Embeddings:  {"/v1/embeddings", "/v2/embed", "/pooling"},
		Classify:    {"/classify", "/v1/classify"},
		Rerank:      {"/v1/rerank", "/rerank", "/v2/rerank"},
		Score:       {"/v1/score", "/score"},
		Audio:       {"/v1/audio/transcriptions", "/v1/audio/translations"},
		Tokenize:    {"/tokenize", "/v1/tokenize"},
		Detokenize:  {"/detokenize", "/v1/detokenize"},
	}[k]
}

// Path returns the usual route of this kind of request.
func (k Kind) Path() string { return k.Paths()[0] }

// Routes returns the kind of every inference route, by path.
func Routes() map[string]Kind {
	routes := map[string]Kind{}
	for k := range kinds {
		for _, path := range k.Paths() {
			routes[path] = k
		}
	}
	return routes
}

// Generates reports whether this kind of request has a text prompt that the model continues.
func (k Kind) Generates() bool { return k <= Messages }

// Computes reports whether this kind of request runs the model, rather than only its tokenizer.
func (k Kind) Computes() bool { return k != CountTokens && k != Tokenize && k != Detokenize }

// Anthropic reports whether callers of this kind expect Anthropic's shapes.
func (k Kind) Anthropic() bool { return k == Messages || k == CountTokens }

// Framing returns how many events of a stream of this kind come before its first token, and how many after its last.
func (k Kind) Framing() (opening, closing int) {
	switch k {
	case Chat:
		return 1, 1
	case Responses:
		return 4, 4
	case Messages:
		return 2, 3
	}
	return 0, 1
}
