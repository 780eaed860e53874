package prompt

// Witness is what Check needs to know of a request's keys. The zero Witness teaches nothing.
type Witness struct {
	textBytes int
}

// Witness returns what Check needs. It stays valid after Release.
func (k *Keys) Witness() Witness { return Witness{textBytes: k.TextBytes} }

// Check takes the prompt length that an engine reported for a request. It returns news for the log, or "".
func (k *Keyer) Check(w Witness, promptTokens int) (news string) {
	if w.textBytes > 0 && promptTokens > 0 {
		k.density.observe(w.textBytes, promptTokens)
	}
	return ""
}

// Standing is how a keyer's tokens compare with the engines' own counts.
type Standing struct {
	// Tokens says that requests are routed on tokens wherever they can be had.
	Tokens bool
	// Checked counts the answers that were compared, and Disagreed those of them that reported another length.
	Checked, Disagreed uint64
}

// Standing returns the state of the self-check.
func (k *Keyer) Standing() Standing { return Standing{Tokens: k.encoder != nil} }
