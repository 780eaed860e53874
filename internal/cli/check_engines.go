package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/probe"
)

const (
	// checkParallelism is how many engines are examined at once, and checkListedModels how many names one line shows.
	checkParallelism  = 32
	checkListedModels = 8
)

// An examination is what check found out about one engine. An engine that is usable can be routed to, if not well.
type examination struct {
	lines    []string
	models   []string
	unusable bool
}

func (e *examination) notef(label, format string, args ...any) {
	e.lines = append(e.lines, fmt.Sprintf("  %-15s %s", label, fmt.Sprintf(format, args...)))
}

func (e *examination) failf(format string, args ...any) {
	e.unusable = true
	e.notef("error", format, args...)
}

// checkEngines examines every replica with the timeouts that the gateway would use, and reports in the config's order.
func checkEngines(ctx context.Context, out io.Writer, cfg *config.Config) error {
	client := probe.NewHTTPClient(probe.Options{
		H2C: cfg.Upstream.HTTP2, ConnectTimeout: cfg.Upstream.ConnectTimeout, IdleTimeout: cfg.Upstream.IdleTimeout,
	})
	defer client.CloseIdleConnections()
	found := make([]examination, len(cfg.Replicas))
	slots := make(chan struct{}, checkParallelism)
	var wg sync.WaitGroup
	for i, replica := range cfg.Replicas {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			found[i].run(ctx, &probe.Client{URL: replica.URL, APIKey: string(replica.APIKey), HTTP: client}, replica, cfg)
		})
	}
	wg.Wait()
	if err := context.Cause(ctx); err != nil {
		return fmt.Errorf("stopped before every engine had answered: %w", err)
	}

	unusable, served := 0, map[string]bool{}
	for i, e := range found {
		verdict := "usable"
		if e.unusable {
			verdict = "UNUSABLE"
			unusable++
		}
		for _, name := range e.models {
			served[name] = true
		}
		fmt.Fprintf(out, "%s (%s): %s\n%s\n", cfg.Replicas[i].ID, cfg.Replicas[i].URL, verdict, strings.Join(e.lines, "\n"))
	}
	if unusable > 0 {
		return fmt.Errorf("%d of %s cannot be used", unusable, counted(len(found), "engine"))
	}
	for _, m := range cfg.Models {
		if !served[m.Name] {
			fmt.Fprintf(out, "warning: no engine serves the model %q: correct its name, or start an engine with that "+
				"--served-model-name\n", m.Name)
		}
	}
	fmt.Fprintf(out, "%d of %s can be used\n", len(found), counted(len(found), "engine"))
	return nil
}

func (e *examination) run(ctx context.Context, engine *probe.Client, replica config.Replica, cfg *config.Config) {
	within := func(limit time.Duration, ask func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return ask(ctx)
	}
	if err := within(cfg.Health.Timeout, engine.Health); err != nil {
		e.failf("%v", err)
		return
	}
	var cards []probe.Card
	if err := within(cfg.Health.Timeout, func(ctx context.Context) (err error) {
		cards, err = engine.Models(ctx)
		return err
	}); err != nil {
		e.failf("%v", err)
	} else {
		e.judgeModels(cards, replica)
	}
	var load probe.Load
	if err := within(cfg.Load.ScrapeTimeout, func(ctx context.Context) (err error) {
		load, err = engine.Load(ctx)
		return err
	}); err != nil {
		e.notef("warning", "its load, block size and KV capacity are unknown: %v", err)
	} else {
		e.judgeCache(load, replica, cfg)
	}
}

func (e *examination) judgeModels(cards []probe.Card, replica config.Replica) {
	if len(cards) == 0 {
		e.failf("/v1/models lists no model: wait until the engine has loaded one")
		return
	}
	var published, shown []string
	for i, card := range cards {
		published = append(published, card.ID)
		if i < checkListedModels {
			shown = append(shown, fmt.Sprintf("%.200q", card.ID))
		}
	}
	if more := len(cards) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	e.notef("models", "%s", strings.Join(shown, ", "))

	if len(replica.Models) == 0 {
		e.models = published
		return
	}
	for _, name := range replica.Models {
		if slices.Contains(published, name) {
			e.models = append(e.models, name)
		} else {
			e.notef("warning", "it does not serve %q: correct this replica's models, or add the name to the engine's "+
				"--served-model-name", name)
		}
	}
	if len(e.models) == 0 {
		e.failf("it serves none of the models that the config lists for it")
	}
}

func (e *examination) judgeCache(load probe.Load, replica config.Replica, cfg *config.Config) {
	e.notef("metrics", "%s, %s, %d running, %d waiting, %.0f%% of KV in use",
		load.Engine, counted(load.Ranks, "rank"), load.Running, load.Waiting, 100*load.KVUsage)

	if load.BlockSize > 0 {
		e.notef("block size", "%s", counted(load.BlockSize, "token"))
	}
	for _, m := range cfg.Models {
		if m.BlockSize > 0 && load.BlockSize > 0 && m.BlockSize != load.BlockSize && slices.Contains(e.models, m.Name) {
			e.notef("warning", "the config gives %q blocks of %d: remove its block_size, which is learned", m.Name, m.BlockSize)
		}
	}
	if load.BlockSize == 0 {
		e.notef("warning", "it publishes no block size: set the model's block_size to vLLM's --block-size or SGLang's --page-size")
	}

	switch {
	case load.CapacityTokens > 0:
		e.notef("KV capacity", "%s", counted(load.CapacityTokens, "token"))
	case replica.KVCapacityBlocks == 0:
		e.notef("warning", "it publishes no KV capacity, so %d blocks are assumed: set this replica's kv_capacity_blocks",
			cfg.Index.DefaultCapacityBlocks)
	}

	switch {
	case load.PrefixCachingOff:
		e.notef("warning", "prefix caching is off, so no routing can save it any prefill: start it with --enable-prefix-caching")
	case load.PrefixHits > 0 && load.PrefixQueries > 0:
		e.notef("prefix caching", "on, %.0f%% of prompt tokens hit so far", 100*load.PrefixHits/load.PrefixQueries)
	case load.Engine == probe.SGLang:
		e.notef("prefix caching", "no hits so far; it is on unless the engine has --disable-radix-cache")
	default:
		e.notef("prefix caching", "no hits so far; the engine does not report it as off")
	}
}
