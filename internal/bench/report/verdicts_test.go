package report_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/bench/report"
	"github.com/inferrail/inferrail/internal/bench/sweep"
)

func TestVerdictsFollowTheData(t *testing.T) {
	pair := func(name, tags string, ours float64, other string, theirs float64) []sweep.Result {
		return slices.Concat(capacities(name, tags, "fleet_cost", ours), capacities(name, tags, other, theirs))
	}
	shared := func(ours sweep.Figures) []sweep.Result {
		return slices.Concat(atRate("a", "shared_prompts", "fleet_cost", 6, ours), atRate("a", "shared_prompts", "round_robin", 6, sweep.Figures{TTFTP99Secs: 5}))
	}
	twins := func(virtual sweep.Figures) []sweep.Result {
		return slices.Concat(atRate("a", "", "p2c", 4, virtual), live(atRate("a", "", "p2c", 4, sweep.Figures{TTFTMeanSecs: 1, HitRate: 0.5})))
	}
	for _, tt := range []struct {
		name    string
		results []sweep.Result
		target  string
		want    string // "" is no verdict
	}{
		{"the mean is geometric", slices.Concat(pair("a", "capacity", 40, "cost_model", 10), pair("b", "capacity", 10, "cost_model", 40)),
			"1.25 times cost_model", "missed: 1.000 over 2 cases"},
		{"the target itself is enough", pair("a", "capacity", 12.5, "cost_model", 10), "1.25 times cost_model", "met: 1.250 over 1 case"},
		{"a near miss reads as a miss", pair("a", "capacity", 10.499, "lmetric", 10), "1.05 times lmetric", "missed: 1.049 over 1 case"},
		{"a rival without a rate gives no ratio", slices.Concat(pair("a", "capacity", 11, "lmetric", 10), pair("b", "capacity", 9, "lmetric", none)),
			"1.05 times lmetric", "met: 1.100 over 1 case; no ratio in 1 more"},
		{"nor does a search without an end", slices.Concat(pair("a", "capacity", 10, "lmetric", 10), pair("b", "capacity", unbounded, "lmetric", 5)),
			"1.05 times lmetric", "missed: 1.000 over 1 case; no ratio in 1 more"},
		{"having no rate is not made up for", slices.Concat(pair("a", "capacity", 20, "lmetric", 10), pair("b", "capacity", none, "lmetric", 5)),
			"1.05 times lmetric", "missed: 2.000 over 1 case; b: no rate, against 5 for lmetric"},
		{"one seed without a rate is no rate", slices.Concat(capacities("a", "capacity", "fleet_cost", 30, none), capacities("a", "capacity", "lmetric", 5, 7)),
			"1.05 times lmetric", "missed: a: no rate on 1 of 2 seeds, against 6 for lmetric"},
		{"only shared seeds are compared", slices.Concat(capacities("a", "capacity", "fleet_cost", 10, 90), capacities("a", "capacity", "lmetric", 10)),
			"1.05 times lmetric", "missed: 1.000 over 1 case"},
		{"nobody has a rate", pair("a", "capacity", none, "lmetric", none), "lmetric", ""},
		{"untagged cases are not judged", pair("a", "", 20, "lmetric", 10), "", ""},
		{"the worst case against its best rule", slices.Concat(pair("a", "capacity", 20, "lmetric", 10), pair("b", "capacity", 9.6, "lmetric", 9), capacities("b", "capacity", "dynamo_kv", 10)),
			"0.97 times the best", "missed: reached in 1 of 2 cases; the lowest is b: 0.960 times dynamo_kv"},
		{"agents", pair("a", "agents", 11.5, "lmetric", 10), "agents: at least 1.15", "met: reached in 1 of 1 case; the lowest is a: 1.150 times lmetric"},
		{"conversations", pair("a", "conversation", 12, "least_request", 10), "1.25 times least_request", "missed: reached in 0 of 1 case; the lowest is a: 1.200 times least_request"},
		{"nothing shared", pair("a", "no_sharing", 9.7, "least_request", 10), "nothing shared", "met: reached in 1 of 1 case; the lowest is a: 0.970 times least_request"},
		{"one replica in four", slices.Concat(fleets("fleet_cost", 15), fleets("least_request", 20)), "one replica", "met: chat at 30 req/s: 15 against 20"},
		{"the largest fleet of any seed counts", slices.Concat(fleets("fleet_cost", 14, 16), fleets("least_request", 20, 20)), "one replica", "missed: chat at 30 req/s: 16 against 20"},
		{"no fleet saves nothing", slices.Concat(fleets("fleet_cost", none), fleets("least_request", 20)), "one replica", "missed: chat at 30 req/s: no fleet against 20"},
		{"a high hit rate", shared(sweep.Figures{HitRate: 0.8}), "hit rate", "met: a at 6 req/s: 0.800"},
		{"a low hit rate", shared(sweep.Figures{HitRate: 0.7999}), "hit rate", "missed: a at 6 req/s: 0.799"},
		{"a short tail", shared(sweep.Figures{TTFTP99Secs: 3}), "p99", "met: a at 6 req/s: 3 s against 5 s"},
		{"a long tail", shared(sweep.Figures{TTFTP99Secs: 3.1}), "p99", "missed: a at 6 req/s: 3.1 s against 5 s"},
		{"a tail cut by refusals", shared(sweep.Figures{TTFTP99Secs: 1, Errors: 9}), "p99", "missed: a at 6 req/s: 1 s against 5 s, but with 9 failed requests"},
		{"the modes agree", twins(sweep.Figures{TTFTMeanSecs: 0.9, HitRate: 0.52}), "sockets", "met: a at 4 req/s, p2c: 900 ms against 1 s, and 0.520 against 0.500"},
		{"they differ in latency", twins(sweep.Figures{TTFTMeanSecs: 1.11, HitRate: 0.5}), "sockets", "missed: a at 4 req/s, p2c: 1.11 s against 1 s, and 0.500 against 0.500"},
		{"they differ in hits", twins(sweep.Figures{TTFTMeanSecs: 1, HitRate: 0.47}), "sockets", "missed: a at 4 req/s, p2c: 1 s against 1 s, and 0.470 against 0.500"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var got []string
			for _, v := range report.New(tt.results, nil).Verdicts {
				if strings.Contains(v.Target, tt.target) {
					got = append(got, v.Word()+": "+v.Measured)
				}
			}
			if strings.Join(got, "\n") != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestLossesAreListed(t *testing.T) {
	good := sweep.Figures{Attainment: 1, GoodputRPS: 4, TTFTP99Secs: 1}
	page := files(t, slices.Concat(
		capacities("behind", "", "fleet_cost", 9), capacities("behind", "", "lmetric", 10),
		capacities("ahead", "", "fleet_cost", 11), capacities("ahead", "", "lmetric", 10),
		capacities("stuck", "", "fleet_cost", none), capacities("stuck", "", "lmetric", 2),
		fleets("fleet_cost", 16), fleets("p2c", none), fleets("lmetric", 15),
		atRate("slow", "", "fleet_cost", 2, good), atRate("slow", "", "p2c", 2, good),
		atRate("slow", "", "fleet_cost", 4, sweep.Figures{GoodputRPS: 3, TTFTP99Secs: 2.5}), atRate("slow", "", "p2c", 4, good),
	))["report.md"]
	wantText(t, page,
		"| behind | virtual time | capacity of 9 against 10 for lmetric, or 0.900 times |",
		"| stuck | virtual time | capacity of no rate against 2 for lmetric |",
		"| replicas for 30 req/s: 16 against 15 for lmetric |",
		"| lower goodput at 4 req/s; at 4, 3 against 4 for p2c |",
		"| higher p99 TTFT at 4 req/s; at 4, 2.5 s against 1 s for p2c |",
		"| stuck | no rate | 2 |  |",
		"The rival rules (lmetric) are re-implementations",
	)
	if strings.Contains(string(page), "| test | ahead") {
		t.Errorf("a win is listed as a loss:\n%s", page)
	}
}
