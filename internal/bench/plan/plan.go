// Package plan answers a planning question for several policies, and words the answer for people and as JSON. The
// searches are capacity's. Of this module it may import the other bench packages, config and the two cores.
package plan

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/bench/capacity"
	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/router/policy"
)

// Baseline is the policy that the others are compared with: what a load balancer that knows nothing of caches does.
const Baseline = policy.LeastRequest

// heartbeat is the longest silence on the progress stream.
const heartbeat = 15 * time.Second

// Question is traffic, an engine with its SLO, and the policies to compare.
type Question struct {
	Source   *workload.Source
	Profile  profile.Profile
	Policies []string
	// Replicas asks for the capacity of a fleet of that size. Zero asks for the smallest fleet that carries Rate.
	Replicas int
	// Rate is the traffic in requests a second. Zero is a trace's own. With Replicas it is only compared with the answers.
	Rate float64
	Seed uint64
	// Split also asks for the best pools of prefill and decode replicas. Replicas must not be 1.
	Split bool
}

// A Report is a Question with its answers.
type Report struct {
	Question
	// Results are in the order of Policies.
	Results []Result
	survey  survey
}

// A Result is one policy's answer.
type Result struct {
	Policy string
	capacity.Answer
	// Reason says in words why the SLO was not met.
	Reason string
	Split  capacity.Split // if the question asks for it
}

// Run searches for each policy's answer, one policy to a core, and writes a line to progress as each one ends.
func Run(ctx context.Context, q Question, progress io.Writer) (*Report, error) {
	r := &Report{Question: q, Results: make([]Result, len(q.Policies)), survey: takeSurvey(q)}
	for i, name := range q.Policies {
		r.Results[i].Policy = name
	}
	// A search that cannot succeed is the slowest kind, since it goes on to the largest fleet.
	if r.survey.hopeless() {
		for i := range r.Results {
			r.Results[i].Reason = r.survey.obstacles(q.Profile)
		}
		return r, nil
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	cores, ended := make(chan struct{}, runtime.GOMAXPROCS(0)), make(chan string, len(r.Results))
	var group sync.WaitGroup
	for i := range r.Results {
		result := &r.Results[i]
		group.Go(func() {
			cores <- struct{}{}
			defer func() { <-cores }()
			if err := r.search(ctx, result); err != nil {
				cancel(fmt.Errorf("simulating %s: %w", result.Policy, err))
				return
			}
			ended <- result.Policy
		})
	}
	follow(ctx, progress, ended, len(r.Results))
	group.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return r, nil
}

// follow reports on the searches until all have ended or ctx is done.
func follow(ctx context.Context, progress io.Writer, ended <-chan string, searches int) {
	start, ticker := time.Now(), time.NewTicker(heartbeat)
	defer ticker.Stop()
	fmt.Fprintln(progress, "Simulating...")
	for done := 0; done < searches; {
		select {
		case name := <-ended:
			done++
			fmt.Fprintf(progress, "[%d/%d] %s answered after %.0f s\n", done, searches, name, time.Since(start).Seconds())
		case <-ticker.C:
			fmt.Fprintf(progress, "[%d/%d] still searching after %.0f s\n", done, searches, time.Since(start).Seconds())
		case <-ctx.Done():
			return
		}
	}
}

func (r *Report) search(ctx context.Context, result *Result) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	q := capacity.Question{Source: r.Source, Engine: r.Profile.Engine, SLO: r.Profile.SLO, Policy: result.Policy, Seed: r.Seed}
	if r.Replicas > 0 {
		result.Answer, err = capacity.HighestRate(ctx, q, r.Replicas)
	} else {
		result.Answer, err = capacity.FewestReplicas(ctx, q, r.demand())
	}
	if err == nil && !result.Met {
		result.Reason = r.shortfall(result.Answer)
	}
	if err == nil && r.Split {
		err = r.searchSplit(ctx, q, result)
	}
	return err
}

// demand is the rate that the fleet must carry, or 0 if the question names none.
func (q *Question) demand() float64 {
	if _, recorded, ok := q.Source.Recorded(); ok && q.Rate == 0 && q.Replicas == 0 {
		return recorded
	}
	return q.Rate
}

// shortfall explains a search that failed even at the lightest load that it tried.
func (r *Report) shortfall(lightest capacity.Answer) string {
	s, slo := &lightest.Summary, r.Profile.SLO
	text := fmt.Sprintf("Even with %s at %s requests a second, only %s of requests meet the SLO.",
		counted(lightest.Replicas, "replica"), figure(lightest.Rate), percent(s.Attainment))
	switch {
	case r.survey.coldTooSlow > 0:
		text += fmt.Sprintf(" An idle engine needs more than %v for %s of these prompts unless it has them cached, and the hit rate was %s.",
			slo.TTFT, percent(r.survey.share(r.survey.coldTooSlow)), percent(s.HitRate))
	case s.TPOT.P90Secs > slo.TPOT.Seconds():
		text += fmt.Sprintf(" One in ten takes %s or more for each output token.", seconds(s.TPOT.P90Secs))
	case s.TTFT.P90Secs > slo.TTFT.Seconds():
		text += fmt.Sprintf(" One in ten waits %s or more for its first token.", seconds(s.TTFT.P90Secs))
	}
	return text
}

// against returns how a result compares with the baseline's: the replicas saved, or else the ratio of capacities.
// There is no comparison unless both found a limit.
func (r *Report) against(result *Result) (saved int, ratio float64, ok bool) {
	base := r.baseline()
	if base == nil || !base.Met || !result.Met || base.Unbounded || result.Unbounded {
		return 0, 0, false
	}
	return base.Replicas - result.Replicas, result.Rate / base.Rate, true
}

func (r *Report) baseline() *Result {
	for i := range r.Results {
		if r.Results[i].Policy == Baseline {
			return &r.Results[i]
		}
	}
	return nil
}
