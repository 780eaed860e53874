package measure

import "slices"

// maxArms is well above the number of policies. A server that names more is not telling of a split.
const maxArms = 32

// Arm holds the figures of the requests that one policy routed. The gateway's own refusals name no policy.
type Arm struct {
	Requests   int      `json:"requests"`
	Attainment float64  `json:"attainment"`
	HitRate    *float64 `json:"hit_rate,omitempty"`
	TTFT       Latency  `json:"ttft"`
}

func compareArms(samples []Sample, slo SLO) map[string]Arm {
	var names []string
	for i := 0; i < len(samples) && len(names) <= maxArms; i++ {
		if name := samples[i].Policy; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) < 2 || len(names) > maxArms {
		return nil
	}
	arms := map[string]Arm{}
	for _, name := range names {
		own := Summarize(slices.DeleteFunc(slices.Clone(samples), func(s Sample) bool { return s.Policy != name }), slo)
		arm := Arm{Requests: own.Requests, Attainment: own.Attainment, TTFT: own.TTFT}
		if own.HitRateKnown {
			arm.HitRate = &own.HitRate
		}
		arms[name] = arm
	}
	return arms
}
