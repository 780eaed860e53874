package loadgen

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
)

const (
	// FileFormat marks a result file of `bench run`.
	FileFormat = "inferrail-bench-run"
	// FileVersion does not change when a field is added.
	FileVersion = 1

	maxFileBytes = 16 << 20
)

// File is the result file of `bench run`. It holds no prompt and no key.
type File struct {
	Format  string `json:"format"`
	Version int    `json:"version"`

	// Label is the user's name for what was measured, such as the gateway's policy. It may be empty.
	Label       string    `json:"label,omitempty"`
	Started     time.Time `json:"started"`
	Interrupted bool      `json:"interrupted,omitzero"`

	BaseURL string        `json:"base_url"`
	Model   string        `json:"model"`
	Traffic workload.Spec `json:"traffic"`
	// Workload is the traffic's short name.
	Workload string  `json:"workload"`
	RateRPS  float64 `json:"rate_rps"`
	Requests int     `json:"requests"` // as planned, the warm-up included
	Seed     uint64  `json:"seed"`
	TextSeed uint64  `json:"text_seed"`
	Warmup   float64 `json:"warmup"`

	Tokenizer      string `json:"tokenizer"`
	Completions    bool   `json:"completions"`
	NonStreamed    bool   `json:"non_streamed"`
	WaitForAnswers bool   `json:"wait_for_answers"`
	AllowEOS       bool   `json:"allow_eos"`

	LengthRatio float64 `json:"length_ratio,omitzero"` // as in Result

	SLOTTFTSecs float64         `json:"slo_ttft_secs"`
	SLOTPOTSecs float64         `json:"slo_tpot_secs"`
	Summary     measure.Summary `json:"summary"`
}

// Write writes f as indented JSON, with this release's format and version.
func (f File) Write(w io.Writer) error {
	f.Format, f.Version = FileFormat, FileVersion
	data, err := json.Marshal(f, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = w.Write(append(data, '\n'))
	return err
}

// ReadFile opens a result file. Fields that a later release has added are ignored.
func ReadFile(path string) (*File, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB, so it is not a result of `bench run`", path, maxFileBytes>>20)
	}
	f, err := ParseFile(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// ParseFile is ReadFile for bytes in hand.
func ParseFile(data []byte) (*File, error) {
	var head struct {
		Format  string `json:"format"`
		Version int    `json:"version"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("not a result of `bench run`: %w", err)
	}
	if head.Format != FileFormat {
		return nil, fmt.Errorf("not a result of `bench run`: its format is %.40q, not %q", head.Format, FileFormat)
	}
	if head.Version != FileVersion {
		return nil, fmt.Errorf("this result has version %d, and this Inferrail reads version %d", head.Version, FileVersion)
	}
	var f File
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, err
	}
	return &f, nil
}
