package loadgen

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/inferrail/inferrail/internal/feed/probe"
)

// counters is one reading of every engine's metrics.
type counters struct {
	urls  []string
	loads []probe.Load
	err   error
}

func readCounters(ctx context.Context, client *http.Client, urls []string) counters {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	c := counters{urls: urls, loads: make([]probe.Load, len(urls))}
	errs := make([]error, len(urls))
	var readers sync.WaitGroup
	for i, url := range urls {
		readers.Go(func() {
			var err error
			if c.loads[i], err = (&probe.Client{URL: url, HTTP: client}).Load(ctx); err != nil {
				errs[i] = fmt.Errorf("cannot read the counters of %s: %w", url, err)
			}
		})
	}
	readers.Wait()
	c.err = errors.Join(errs...)
	return c
}

// hitRateSince is the share of the tokens looked up between two readings that were found.
func (c counters) hitRateSince(before counters) (float64, error) {
	if err := errors.Join(before.err, c.err); err != nil {
		return 0, err
	}
	var queries, hits float64
	for i, now := range c.loads {
		then := before.loads[i]
		if now.PrefixQueries < then.PrefixQueries || now.PrefixHits < then.PrefixHits || now.StartTime != then.StartTime {
			return 0, fmt.Errorf("%s restarted during the run", c.urls[i])
		}
		queries, hits = queries+now.PrefixQueries-then.PrefixQueries, hits+now.PrefixHits-then.PrefixHits
	}
	if queries == 0 {
		return 0, errors.New("the engines counted no lookups: check that they served this run, with prefix caching on")
	}
	return hits / queries, nil
}
