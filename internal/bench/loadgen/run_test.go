package loadgen

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/bench/measure"
	"github.com/inferrail/inferrail/internal/bench/workload"
)

func wantEqual(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestTimesOfAServerWithKnownTiming(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			// Neither the head nor the role is a token, and each chunk here carries two.
			event(w, `{"choices":[{"delta":{"role":"assistant","content":""}}]}`)
			for _, gap := range []time.Duration{300 * ms, 20 * ms, 20 * ms, 100 * ms} {
				time.Sleep(gap)
				event(w, wordChunk)
			}
			event(w, `{"choices":[],"usage":{"prompt_tokens":20,"completion_tokens":8}}`)
			event(w, "[DONE]")
		})
		calls := 0
		o.Warmup, o.OnSample = 0.2, func(measure.Sample) { calls++ }
		result := mustRun(t, evenly(10, 100*ms), o)
		s := result.Summary
		wantEqual(t, "counts", []int{calls, len(result.Samples), s.Requests, s.Errors}, []int{10, 10, 8, 0})
		wantEqual(t, "TTFT, TPOT and end to end", []float64{s.TTFT.MeanSecs, s.TPOT.MeanSecs, s.E2E.MeanSecs}, []float64{0.3, 0.02, 0.44})
		wantEqual(t, "ITL", []float64{s.ITL.P50Secs, s.ITL.P90Secs}, []float64{0.02, 0.1})
		wantEqual(t, "send lag", s.SendLag, measure.Latency{})
		wantEqual(t, "last due time", result.Samples[9].Scheduled, 900*ms)
	})
}

// A server that takes 300 ms a request, one at a time, is offered one every 100 ms. Whether the queue forms there or
// behind our own limit, the n-th request has waited 200 ms longer than the one before.
func TestFallingBehindShowsAsQueueing(t *testing.T) {
	for limit, wantLag := range map[int]float64{0: 0, 1: 3.8} {
		synctest.Test(t, func(t *testing.T) {
			turn := make(chan struct{}, 1)
			o := serve(t, func(w http.ResponseWriter, r *http.Request) {
				turn <- struct{}{}
				answerAfter(w, r, 300*ms)
				<-turn
			})
			o.MaxInFlight = limit
			result := mustRun(t, evenly(20, 100*ms), o)
			for i, s := range result.Samples {
				wantEqual(t, "TTFT", s.TTFT(), 300*ms+time.Duration(i)*200*ms)
			}
			wantEqual(t, "longest send lag", result.Summary.SendLag.MaxSecs, wantLag)
			wantEqual(t, "attainment", result.Summary.Attainment, 9.0/20)
		})
	}
}

func TestPredictionsAndReplicasComeFromHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n atomic.Int32
		o := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			i := n.Add(1) - 1
			w.Header().Set("x-inferrail-replica", []string{"a", "a", "a", "b"}[i])
			w.Header().Set("x-inferrail-policy", []string{"p2c", "random", "p2c", "random"}[i])
			w.Header().Set("x-inferrail-prompt-tokens", "100")
			w.Header().Set("x-inferrail-cached-tokens", []string{"0", "48", "64", "16"}[i])
			// As from SGLang, a miss has no details.
			details := []string{"null", `{"cached_tokens":48}`, "null", `{"cached_tokens":32}`}[i]
			fmt.Fprintf(w, `{"choices":[{"text":"x"}],"usage":{"prompt_tokens":100,"completion_tokens":4,"prompt_tokens_details":%s}}`, details)
		})
		o.NonStreamed = true
		result := mustRun(t, evenly(4, ms), o)
		s := result.Summary
		wantEqual(t, "length ratio", result.LengthRatio, 5.0)
		wantEqual(t, "prediction", *s.Prediction, measure.Prediction{
			Requests: 4, PromptExact: 1, CachedRequests: 4, Exact: 0.5, Over: 0.25, Under: 0.25, MeanErrorTokens: 20, PredictedHitRate: 0.32,
		})
		wantEqual(t, "arms", s.Policies, map[string]measure.Arm{
			"p2c": {Requests: 2, Attainment: 1, HitRate: new(0.0)}, "random": {Requests: 2, Attainment: 1, HitRate: new(0.4)},
		})
		wantEqual(t, "hit rate and busiest share", []float64{s.HitRate, s.BusiestShare}, []float64{0.2, 0.75})
		wantEqual(t, "ITL", s.ITL, (*measure.Latency)(nil))
	})
}

// conversation has turns due at 0, 1 s and 5 s, which the server takes 2 s to answer.
func conversation(t *testing.T, wait bool) (bodies []string, result *Result) {
	received := make(chan string, 3)
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received <- string(body)
		wantEqual(t, "session", r.Header.Get("x-session-id"), "bench-0-1")
		answerAfter(w, r, 2*time.Second)
	})
	o.WaitForAnswers = wait
	var requests []workload.Request
	var history []workload.Segment
	for i, at := range []time.Duration{0, time.Second, 5 * time.Second} {
		history = append(history, workload.Segment{ID: uint64(2 * i), Tokens: 20}, workload.Segment{ID: uint64(2*i + 1), Tokens: 4})
		requests = append(requests, workload.Request{At: at, Prompt: history[:2*i+1], Output: history[2*i+1], Session: 1, Think: 500 * ms})
	}
	result = mustRun(t, requests, o)
	bodies = []string{<-received, <-received, <-received}
	for i := 1; i < len(bodies); i++ {
		if !strings.HasPrefix(bodies[i], strings.TrimSuffix(bodies[i-1], "]}")) {
			t.Errorf("turn %d does not extend the one before:\n%s\n%s", i+1, bodies[i-1], bodies[i])
		}
	}
	return bodies, result
}

func TestLaterTurnsRepeatTheRepliesThatCameInTime(t *testing.T) {
	const reply = `{"role":"assistant","content":" real"}`
	synctest.Test(t, func(t *testing.T) {
		bodies, _ := conversation(t, false)
		wantEqual(t, "real replies", []int{strings.Count(bodies[1], reply), strings.Count(bodies[2], reply)}, []int{0, 1})
	})
	synctest.Test(t, func(t *testing.T) {
		bodies, result := conversation(t, true)
		wantEqual(t, "real replies", []int{strings.Count(bodies[1], reply), strings.Count(bodies[2], reply)}, []int{1, 2})
		wantEqual(t, "second turn's due time", result.Samples[1].Scheduled, 2500*ms)
	})
}

func TestFailuresAreSamplesOfTheirKind(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"http 401: bad key [key] [2J": func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":{"message":"bad key %s\u001b[2J"}}`, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		},
		"http 307: Temporary Redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"timeout: no whole answer within 10m0s": func(w http.ResponseWriter, r *http.Request) { answerAfter(w, r, time.Hour) },
		"connection: EOF":                       func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"cut short: unexpected EOF": func(w http.ResponseWriter, _ *http.Request) {
			event(w, wordChunk)
			panic(http.ErrAbortHandler)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			o := serve(t, handler)
			o.APIKey = "secret"
			result := mustRun(t, evenly(1, 0), o)
			wantEqual(t, "error", result.Samples[0].Error, want)
			wantEqual(t, "attainment", result.Summary.Attainment, 0.0)
		})
	}
}

func TestCancelledRunKeepsWhatFinished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := serve(t, func(w http.ResponseWriter, r *http.Request) { answerAfter(w, r, 1500*ms) })
		o.Warmup = 0.2
		ctx, cancel := context.WithTimeout(t.Context(), 5200*ms)
		defer cancel()
		result, err := Run(ctx, evenly(10, time.Second), o)
		if err != nil || !result.Interrupted {
			t.Fatalf("got %+v, %v", result, err)
		}
		wantEqual(t, "finished, measured and failed", []int{len(result.Samples), result.Summary.Requests, result.Summary.Errors}, []int{4, 2, 0})
	})
}

func TestEngineCounters(t *testing.T) {
	// Of ten requests, the first two find nothing and the rest find three quarters.
	run := func(t *testing.T, restart bool) *Result {
		var served atomic.Int64
		o := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/metrics" {
				served.Add(1)
				answerAfter(w, r, ms)
				return
			}
			wantEqual(t, "key sent to an engine", r.Header.Get("Authorization"), "")
			n := served.Load()
			if restart && n == 10 {
				n = 1
			}
			fmt.Fprintf(w, "vllm:num_requests_running 0\nvllm:num_requests_waiting 0\nvllm:kv_cache_usage_perc 0\n"+
				"vllm:prefix_cache_queries_total %d\nvllm:prefix_cache_hits_total %d\n", 100*n, 75*max(n-2, 0))
		})
		o.Engines, o.Warmup, o.APIKey = []string{o.BaseURL}, 0.2, "secret"
		return mustRun(t, evenly(10, time.Second), o)
	}
	synctest.Test(t, func(t *testing.T) { wantEqual(t, "hit rate", run(t, false).Summary.EngineHitRate, new(0.75)) })
	synctest.Test(t, func(t *testing.T) {
		if result := run(t, true); result.Summary.EngineHitRate != nil || !strings.Contains(fmt.Sprint(result.CountersErr), "restarted") {
			t.Errorf("got %+v", result)
		}
	})
}

func TestMistakesStopARunBeforeItSends(t *testing.T) {
	for want, change := range map[string]func(*Options){
		`choose one with --model, such as "a", "b"`: func(o *Options) { o.Model, o.BaseURL = "", o.BaseURL+"/v1/" },
		"cannot read the counters of":               func(o *Options) { o.Engines = []string{o.BaseURL} },
		"must look like http://":                    func(o *Options) { o.BaseURL = "localhost:8000" },
		"must have no user":                         func(o *Options) { o.BaseURL = "http://me:secret@127.0.0.1" },
		"the warm-up is a share":                    func(o *Options) { o.Warmup = 20 },
		"has 0 whole words":                         func(o *Options) { o.Words = []string{} },
		"one line of ASCII":                         func(o *Options) { o.APIKey = "secret\nmore" },
	} {
		synctest.Test(t, func(t *testing.T) {
			o := serve(t, func(w http.ResponseWriter, r *http.Request) {
				wantEqual(t, "method", r.Method, http.MethodGet)
				if r.URL.Path == "/v1/models" {
					fmt.Fprint(w, `{"data":[{"id":"a"},{"id":"b"}]}`)
				}
			})
			change(&o)
			if _, err := Run(t.Context(), evenly(1, 0), o); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
}
