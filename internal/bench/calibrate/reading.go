package calibrate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/inferrail/inferrail/internal/feed/probe"
	"github.com/inferrail/inferrail/internal/wire/promtext"
)

const (
	// settleTimeout is how long counters may lag an answer, and gauges the last request. SGLang's lag by a second.
	settleTimeout = 5 * time.Second
	pollInterval  = 50 * time.Millisecond
)

// histogramOf names the closest thing to prefill time that an engine publishes. vLLM has a TTFT histogram too, but its
// API server stamps that one, so it includes tokenizing and two hops between processes.
func histogramOf(engine string) string {
	if engine == probe.SGLang {
		return "sglang:time_to_first_token_seconds"
	}
	return "vllm:request_prefill_time_seconds"
}

// A reading is the engine's counters at one time. Two that differ by one request give that request's exact time.
type reading struct {
	probe.Load
	requests, secs float64 // the histogram's count and sum
}

func (r *reading) busy() bool { return r.Running+r.Waiting > 0 }

func (c *client) read(ctx context.Context) (reading, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	// The histogram is read first, so that the counters read after it cover every request that it counts.
	page, pageErr := c.fetch(ctx, "/metrics", nil)
	load, err := c.Load(ctx)
	if err = cmp.Or(err, pageErr); err != nil {
		return reading{}, err
	}
	r := reading{Load: load}
	r.requests, r.secs, err = histogramTotals(page, histogramOf(load.Engine))
	return r, err
}

// histogramTotals adds up a histogram's series. SGLang has none until its first request.
func histogramTotals(page []byte, name string) (count, sum float64, err error) {
	var totals [2]float64
	err = promtext.NewScanner(name+"_count", name+"_sum").Scan(page, func(s promtext.Sample) { totals[s.Name] += s.Value })
	if err != nil {
		return 0, 0, fmt.Errorf("/metrics is malformed (%w): check what stands between here and the engine", err)
	}
	for _, total := range totals {
		if !(total >= 0) || math.IsInf(total, 0) {
			return 0, 0, fmt.Errorf("/metrics gives %s an impossible value: see the engine's log", name)
		}
	}
	return totals[0], totals[1], nil
}

// settle returns the first reading in which the engine is idle and has timed that many requests.
func (c *client) settle(ctx context.Context, requests float64) (reading, error) {
	for deadline := time.Now().Add(settleTimeout); ; {
		r, err := c.read(ctx)
		switch late := time.Now().After(deadline); {
		case err != nil || !r.busy() && r.requests >= requests:
			return r, err
		case late && r.busy():
			return r, fmt.Errorf("%w: it has %d requests running and %d waiting; take it out of service, then calibrate",
				ErrBusy, r.Running, r.Waiting)
		case late:
			return r, fmt.Errorf("the engine answered a probe, but %s did not count it: check that the URL names one "+
				"engine, not a load balancer, and that the engine did not restart", histogramOf(r.Engine))
		}
		if err := pause(ctx, pollInterval); err != nil {
			return r, err
		}
	}
}
