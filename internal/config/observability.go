package config

import "net/url"

// Observability is traces, logs and the recording. Each is off until it is given a place to go.
type Observability struct {
	OTLPEndpoint     string      `yaml:"otlp_endpoint"`
	TraceSampleRatio float64     `yaml:"trace_sample_ratio" max:"1"`
	DecisionLog      DecisionLog `yaml:"decision_log"`
	ShadowLog        string      `yaml:"shadow_log"`
	// AccessLog is a file, or Stdout.
	AccessLog string `yaml:"access_log"`
	// RecentDecisions is how many requests' decisions the admin port remembers.
	RecentDecisions int       `yaml:"recent_decisions" max:"1048576"`
	Recording       Recording `yaml:"recording"`
}

// Stdout stands for the standard output, in place of a log's path.
const Stdout = "-"

// DecisionLog is a file with a line for each sampled routing decision.
type DecisionLog struct {
	Path       string  `yaml:"path"`
	SampleRate float64 `yaml:"sample_rate" max:"1"`
}

// Recording is a trace of the traffic's shape, for plan and bench.
type Recording struct {
	Path string `yaml:"path"`
	// BlockSize is the tokens that one id stands for.
	BlockSize int   `yaml:"block_size" min:"16" max:"4096"`
	MaxBytes  int64 `yaml:"max_bytes" min:"1KiB"`
}

func validateObservability(r *report, o *Observability) {
	if endpoint := o.OTLPEndpoint; endpoint != "" {
		if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			r.failf("observability.otlp_endpoint", "not an http or https URL: write one such as http://collector:4318")
		}
	}
	if log := o.DecisionLog; log.SampleRate > 0 && log.Path == "" {
		r.failf("observability.decision_log.path", "missing: name a file, or set sample_rate to 0")
	} else if log.SampleRate == 0 && log.Path != "" {
		r.warnf("observability.decision_log.path", "nothing is written there until sample_rate is above 0")
	}
}
