package rig

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The types here repeat the admin port's JSON rather than import it, so that a renamed key fails a test.

// Replica is a row of /admin/replicas.
type Replica struct {
	ID, State        string
	Models           []string
	Healthy, Leaving bool
	SlowStart        bool `json:"slow_start"`
	InFlight         int  `json:"in_flight"`
	Waiting          int
	QueuedSecs       float64 `json:"queued_secs"`
	Load             struct {
		Fresh            bool
		Running, Outside int
		KVUsage          float64 `json:"kv_usage"`
	}
}

// Busy reports whether any request is booked on it.
func (r Replica) Busy() bool { return r.InFlight != 0 || r.Waiting != 0 || r.QueuedSecs != 0 }

// Replicas returns the gateway's account of its fleet.
func (g *Gateway) Replicas() []Replica {
	g.T.Helper()
	var list struct{ Replicas []Replica }
	g.Get(g.Admin+"/admin/replicas").Into(g.T, &list)
	return list.Replicas
}

// AwaitIdle is for after an answer, which a client may have a moment before the gateway has closed its books.
func (g *Gateway) AwaitIdle() {
	g.T.Helper()
	Await(g.T, "every count is zero", g.Replicas, func(all []Replica) bool { return !slices.ContainsFunc(all, Replica.Busy) })
}

// Explanation is the answer of /admin/explain.
type Explanation struct {
	Policy, Keys string
	PromptTokens int `json:"prompt_tokens"`
	Replicas     []struct {
		Replica, State string
		CachedTokens   int `json:"cached_tokens"`
		Estimate       struct {
			PrefillSecs float64 `json:"prefill_secs"`
		}
	}
}

// Explain asks how a chat would be routed. Each of query is a name=value.
func (g *Gateway) Explain(body string, query ...string) (e Explanation) {
	g.T.Helper()
	g.Post(g.Admin+"/admin/explain"+ChatPath+"?"+strings.Join(query, "&"), body).Into(g.T, &e)
	return e
}

// ConfigStatus is the answer of /admin/config and /admin/reload.
type ConfigStatus struct {
	Result     string
	Warnings   []string
	Generation int
	Config     json.RawMessage
}

// Patch sends a change of config that must be accepted.
func (g *Gateway) Patch(patch string) (s ConfigStatus) {
	g.T.Helper()
	g.Do(http.MethodPatch, g.Admin+"/admin/config", patch).Into(g.T, &s)
	return s
}

// Metrics returns the metrics page.
func (g *Gateway) Metrics() string {
	g.T.Helper()
	page := g.Get(g.Admin + "/metrics")
	if !page.OK() {
		g.T.Fatalf("the metrics page: got %v", page)
	}
	return page.Body
}

// Series returns the lines of the metrics page that start with prefix.
func (g *Gateway) Series(prefix string) []string {
	return slices.DeleteFunc(strings.Split(g.Metrics(), "\n"), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

// Sum adds up the series that start with a regular expression, and counts them.
func (g *Gateway) Sum(pattern string) (sum float64, series int) {
	g.T.Helper()
	for _, line := range regexp.MustCompile(`(?m)^`+pattern+`.*`).FindAllString(g.Metrics(), -1) {
		value, err := strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64)
		Must(g.T, err)
		sum, series = sum+value, series+1
	}
	return sum, series
}

// Value returns that of one series, which must exist.
func (g *Gateway) Value(series string) float64 {
	g.T.Helper()
	value, found := g.Sum(regexp.QuoteMeta(series + " "))
	if found != 1 {
		g.T.Fatalf("there are %d series %s", found, series)
	}
	return value
}
