package openai

import "bytes"

// PromptTokens finds the usage's prompt length in some bytes of an answer, streamed or not. It finds nothing if the
// field straddles the end of the chunk. Generated text cannot pass for the field, because its quotes are escaped.
func PromptTokens(chunk []byte) (tokens int, ok bool) {
	_, rest, found := bytes.Cut(chunk, []byte(`"prompt_tokens":`))
	if !found {
		return 0, false
	}
	const maxDigits = 9
	for i, c := range bytes.TrimLeft(rest, " ") {
		if c < '0' || c > '9' {
			return tokens, tokens > 0
		}
		if i == maxDigits {
			break
		}
		tokens = 10*tokens + int(c-'0')
	}
	return 0, false
}
