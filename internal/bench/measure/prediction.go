package measure

// Prediction compares what the gateway expected with what the engine then counted.
type Prediction struct {
	// Requests is how many answers have a prompt length from both, and PromptExact the share where they are equal.
	Requests    int     `json:"requests"`
	PromptExact float64 `json:"prompt_exact"`

	// The rest is about the CachedRequests among them that have cached tokens from both. Over is the share for which
	// the gateway expected more than the engine found.
	CachedRequests   int     `json:"cached_requests"`
	Exact            float64 `json:"exact"`
	Over             float64 `json:"over"`
	Under            float64 `json:"under"`
	MeanErrorTokens  float64 `json:"mean_error_tokens"` // whatever its sign
	PredictedHitRate float64 `json:"predicted_hit_rate"`
}

// comparePredictions returns nil if there is nothing to compare.
func comparePredictions(samples []Sample) *Prediction {
	var p Prediction
	var promptExact, over, under, errorTokens, promptTokens, cachedTokens int
	for i := range samples {
		s := &samples[i]
		if s.Error != "" || s.PredictedPromptTokens <= 0 || s.PromptTokens < 0 {
			continue
		}
		p.Requests++
		if s.PredictedPromptTokens == s.PromptTokens {
			promptExact++
		}
		if s.PredictedCachedTokens < 0 || s.CachedTokens < 0 {
			continue
		}
		p.CachedRequests++
		promptTokens += s.PredictedPromptTokens
		cachedTokens += s.PredictedCachedTokens
		switch excess := s.PredictedCachedTokens - s.CachedTokens; {
		case excess > 0:
			over, errorTokens = over+1, errorTokens+excess
		case excess < 0:
			under, errorTokens = under+1, errorTokens-excess
		}
	}
	if p.Requests == 0 {
		return nil
	}
	p.PromptExact = ratio(promptExact, p.Requests)
	p.Exact = ratio(p.CachedRequests-over-under, p.CachedRequests)
	p.Over, p.Under = ratio(over, p.CachedRequests), ratio(under, p.CachedRequests)
	p.MeanErrorTokens = ratio(errorTokens, p.CachedRequests)
	p.PredictedHitRate = ratio(cachedTokens, promptTokens)
	return &p
}
