package checkup

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/probe"
)

// An exam is the examination of one engine, and belongs to one goroutine until run returns.
type exam struct {
	*Checkup
	replica config.Replica
	engine  *probe.Client

	// kind is probe.VLLM, probe.SGLang or "".
	kind string
	// served are the models that the gateway would send here, and subject is the base model that questions name.
	served  []probe.Card
	subject probe.Card
	// load is zero if the metrics could not be read.
	load probe.Load
	// choosableRanks is 0 unless there are several that a request can name.
	choosableRanks int
	about          about
	// sampleTokens is the engine's rendering of the sample conversation, if it gave one.
	sampleTokens []uint32

	facts            [rowCount]string
	errors, warnings []string
}

func (e *exam) notef(r row, format string, args ...any) { e.facts[r] = fmt.Sprintf(format, args...) }

func (e *exam) warnf(format string, args ...any) {
	e.warnings = append(e.warnings, fmt.Sprintf(format, args...))
}

func (e *exam) failf(format string, args ...any) {
	e.errors = append(e.errors, fmt.Sprintf(format, args...))
}

func (e *exam) usable() bool { return len(e.errors) == 0 }

// pick chooses the words for this engine, or gives both if its kind is unknown.
func (e *exam) pick(vllm, sglang string) string {
	switch e.kind {
	case probe.VLLM:
		return vllm
	case probe.SGLang:
		return sglang
	}
	return vllm + " (vLLM) or " + sglang + " (SGLang)"
}

func (e *exam) run(ctx context.Context, trialTimeout time.Duration) {
	upstream := e.config.Upstream
	e.engine = &probe.Client{URL: e.replica.URL, APIKey: string(e.replica.APIKey), HTTP: probe.NewHTTPClient(probe.Options{
		H2C: upstream.HTTP2, ConnectTimeout: upstream.ConnectTimeout, IdleTimeout: upstream.IdleTimeout,
		TLS: upstream.TLS, Address: e.replica.Address,
	})}
	defer e.engine.HTTP.CloseIdleConnections()

	if !e.checkHealth(ctx) {
		return
	}
	e.checkModels(ctx)
	e.checkMetrics(ctx)
	e.identify(ctx)
	e.checkRole(ctx)
	if !e.usable() {
		return
	}
	e.checkAuth(ctx)
	e.judgeCache()
	e.checkEvents(ctx)
	tried := e.try(ctx, trialTimeout)
	e.judgePrefixCaching(tried)
	e.judgeUsage(tried)
	e.checkTokenizer(ctx, tried)
}

// timed asks one question within a limit.
func timed[T any](ctx context.Context, limit time.Duration, ask func(context.Context) (T, error)) (T, time.Duration, error) {
	start := time.Now()
	ctx, cancel := context.WithDeadline(ctx, start.Add(limit))
	defer cancel()
	answer, err := ask(ctx)
	return answer, time.Since(start), err
}

func (e *exam) noteTime(path string, took time.Duration) {
	if e.facts[rowProbeTime] != "" {
		e.facts[rowProbeTime] += ", "
	}
	e.facts[rowProbeTime] += path + " " + duration(took)
}

// status returns the HTTP status behind err, or 0.
func status(err error) int {
	if answer, ok := errors.AsType[*probe.StatusError](err); ok {
		return answer.Status
	}
	return 0
}

// fact words err without its advice where it can, for a message that has its own.
func fact(err error) string {
	if answer, ok := errors.AsType[*probe.StatusError](err); ok {
		return answer.Fact()
	}
	return err.Error()
}

func denied(err error) bool {
	return status(err) == http.StatusUnauthorized || status(err) == http.StatusForbidden
}

// checkHealth reports whether the engine is worth further questions.
func (e *exam) checkHealth(ctx context.Context) bool {
	limit := e.config.Health.Timeout
	_, took, err := timed(ctx, limit, func(ctx context.Context) (any, error) { return nil, e.engine.Health(ctx) })
	if err == nil {
		e.noteTime("/health", took)
	}
	// A connection that times out does so sooner, under its own limit.
	late := errors.Is(err, context.DeadlineExceeded) && took >= limit
	if err == nil && took < limit/2 {
		return true
	}
	if err != nil && !late {
		e.failf("%v", err)
		return false
	}

	// The health check alone may be slow, and the fix for that depends on the kind of engine.
	cards, _, listErr := timed(ctx, limit, e.engine.Models)
	fix := "raise health.timeout"
	if kindOf(cards) == probe.SGLang {
		fix += ", or start it with SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION=false, without which /health takes a second or more"
	}
	switch {
	case !late:
		e.warnf("/health takes over half of its limit of %v, so a busy moment may eject the engine: %s", limit, fix)
	case listErr == nil:
		e.failf("it lists its models but does not answer /health within %v: %s", limit, fix)
	default:
		e.failf("%v", err)
	}
	return !late
}

func kindOf(cards []probe.Card) string {
	for _, card := range cards {
		if card.OwnedBy == probe.VLLM || card.OwnedBy == probe.SGLang {
			return card.OwnedBy
		}
	}
	return ""
}

func (e *exam) checkModels(ctx context.Context) {
	cards, took, err := timed(ctx, e.config.Health.Timeout, e.engine.Models)
	if err != nil {
		e.failf("%v", err)
		return
	}
	e.noteTime("/v1/models", took)
	if len(cards) == 0 {
		e.failf("/v1/models lists no model: wait until the engine has loaded one")
		return
	}
	e.kind = kindOf(cards)

	var models, adapters []string
	wanted := e.replica.Models
	for _, card := range cards {
		if card.Parent == "" {
			models = append(models, e.quote(card.ID))
		} else {
			adapters = append(adapters, e.quote(card.ID))
		}
		// A model's adapters come with it.
		if len(wanted) == 0 || slices.Contains(wanted, card.ID) || slices.Contains(wanted, card.Parent) {
			e.served = append(e.served, card)
		}
	}
	e.facts[rowModels], e.facts[rowAdapters] = list(models), list(adapters)
	for _, name := range wanted {
		if find(cards, name).ID == "" {
			e.warnf("it does not serve %q: correct this replica's models, or add the name to the engine's --served-model-name", name)
		}
	}
	if len(e.served) == 0 {
		e.failf("it serves none of the models that the config lists for it")
		return
	}
	if e.subject = e.served[0]; find(cards, e.subject.Parent).ID != "" {
		e.subject = find(cards, e.subject.Parent)
	}
	if e.subject.MaxModelLen > 0 {
		e.facts[rowContext] = Counted(e.subject.MaxModelLen, "token")
	}
}

// find returns the card with a name, or the zero card.
func find(cards []probe.Card, name string) probe.Card {
	if i := slices.IndexFunc(cards, func(c probe.Card) bool { return c.ID == name }); i >= 0 {
		return cards[i]
	}
	return probe.Card{}
}

// checkAuth follows a model list that was answered, and asks again without the key to see whether that is needed.
func (e *exam) checkAuth(ctx context.Context) {
	if e.engine.APIKey == "" {
		e.notef(rowAuth, "no key needed")
	} else {
		keyless := probe.Client{URL: e.engine.URL, HTTP: e.engine.HTTP}
		switch _, _, err := timed(ctx, e.config.Health.Timeout, keyless.Models); {
		case denied(err):
			e.notef(rowAuth, "a key is needed, and ours is accepted")
		case err == nil:
			e.notef(rowAuth, "no key needed")
			e.warnf("it has a key in the config but answers without one: start it with --api-key, or remove api_key_file")
		default:
			e.notef(rowAuth, "our key is accepted")
		}
	}
	if strings.HasPrefix(e.replica.URL, "https:") {
		e.facts[rowAuth] += "; TLS certificate verified"
	}
}
