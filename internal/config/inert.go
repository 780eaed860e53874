package config

// The types in this file belong to keys tagged inert: Load validates them, and warns that nothing acts on them.

// Arm is one policy's share of a split.
type Arm struct {
	Policy  string
	Percent int
}

// Observability is traces and the logs of decisions.
type Observability struct {
	OTLPEndpoint     string      `yaml:"otlp_endpoint,inert"`
	TraceSampleRatio float64     `yaml:"trace_sample_ratio,inert" max:"1"`
	DecisionLog      DecisionLog `yaml:"decision_log,inert"`
	ShadowLog        string      `yaml:"shadow_log,inert"`
}

// DecisionLog is a file with a line for each sampled routing decision.
type DecisionLog struct {
	Path       string  `yaml:"path"`
	SampleRate float64 `yaml:"sample_rate" max:"1"`
}
