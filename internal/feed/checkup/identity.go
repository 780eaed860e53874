package checkup

import (
	"context"
	"net/http"
	"regexp"

	"github.com/go-json-experiment/json"

	"github.com/inferrail/inferrail/internal/feed/probe"
)

// about is what an engine says of itself beyond its models and metrics. What it leaves out is zero.
type about struct {
	// weights is the path or repository that the base model was loaded from.
	weights string
	// mode is SGLang's --disaggregation-mode.
	mode                   string
	bootstrapPort          int
	prefixCaching, details setting
}

// A setting is an engine's switch, as far as it tells.
type setting int

const (
	untold setting = iota
	on
	off
)

func settingOf(value any, meansOn bool) setting {
	switch value {
	case meansOn:
		return on
	case !meansOn:
		return off
	}
	return untold
}

var snapshotPath = regexp.MustCompile(`/models--([^/]+?)--([^/]+)/snapshots/([0-9a-f]{8})[0-9a-f]{32}/?$`)

// weightsAt names a snapshot in a Hugging Face cache by its repository and commit, which are the same on every machine.
func weightsAt(path string) string {
	if m := snapshotPath.FindStringSubmatch(path); m != nil {
		return m[1] + "/" + m[2] + "@" + m[3]
	}
	return path
}

// object fetches a JSON object. Its fields change between releases, so none is given a type in advance.
func (e *exam) object(ctx context.Context, path string) (map[string]any, error) {
	page, _, err := timed(ctx, e.config.Health.Timeout, func(ctx context.Context) ([]byte, error) {
		return e.engine.Get(ctx, path)
	})
	var fields map[string]any
	if err == nil {
		err = json.Unmarshal(page, &fields)
	}
	return fields, err
}

func (e *exam) identify(ctx context.Context) {
	switch e.kind {
	case probe.VLLM:
		e.identifyVLLM(ctx)
	case probe.SGLang:
		e.identifySGLang(ctx)
	default:
		if e.usable() {
			e.notef(rowEngine, "neither vLLM nor SGLang, by its models and metrics")
		}
	}
	if e.about.weights != "" && e.about.weights != e.subject.ID {
		e.facts[rowWeights] = e.quote(e.about.weights)
	}
}

func (e *exam) noteVersion(name string, version any) {
	if text, _ := version.(string); text != "" {
		e.notef(rowEngine, "%s %.64s", name, e.hide(text))
	} else {
		e.notef(rowEngine, "%s, version unknown", name)
	}
}

func (e *exam) identifyVLLM(ctx context.Context) {
	e.about.weights = weightsAt(e.subject.Root)
	version, _ := e.object(ctx, "/version") // Without an answer, the version is unknown.
	e.noteVersion("vLLM", version["version"])
}

// identifySGLang reads the engine's command line, which in some releases includes its key. Only named fields leave here.
func (e *exam) identifySGLang(ctx context.Context) {
	info, err := e.object(ctx, "/server_info")
	if status(err) == http.StatusNotFound {
		info, _ = e.object(ctx, "/get_server_info") // Without an answer, nothing is told.
	}
	e.noteVersion("SGLang", info["version"])
	// The model list gives the served name as the root, which says nothing of the weights.
	path, _ := info["model_path"].(string)
	e.about.weights = weightsAt(path)
	e.about.prefixCaching = settingOf(info["disable_radix_cache"], false)
	e.about.details = settingOf(info["enable_cache_report"], true)
	if mode, _ := info["disaggregation_mode"].(string); mode == "prefill" || mode == "decode" || mode == "null" {
		port, _ := info["disaggregation_bootstrap_port"].(float64)
		e.about.mode, e.about.bootstrapPort = mode, int(port)
	}
}
