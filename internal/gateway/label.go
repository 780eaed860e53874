package gateway

import (
	"net/http"
	"strconv"

	"github.com/inferrail/inferrail/internal/router"
)

// label is what we add to an engine's head. The token counts are empty unless they are true counts.
type label struct {
	id, replica, rank, policy, promptTokens, cachedTokens string
	prefillReplica, prefillRank                           string
}

// label returns the headers that tell the client how its request was routed.
func (a *attempt) label() label {
	l, computing := label{id: a.id, replica: a.lease.Replica.ID, rank: rankOf(a.lease), policy: a.story.Policy}, a.lease
	if p := a.lease.Prefill; p != nil && (a.prefill == nil || !a.prefill.unused) {
		l.prefillReplica, l.prefillRank, computing = p.Replica.ID, rankOf(p), p
	}
	if keys := a.call.Keys; keys.Exact {
		l.promptTokens, l.cachedTokens = strconv.Itoa(keys.Tokens), strconv.Itoa(computing.CachedTokens)
	}
	if a.tenant != nil && a.tenant.IsolateCache {
		l.cachedTokens = "" // it would show how fast the others evict
	}
	return l
}

func rankOf(lease *router.Lease) string {
	if lease.Rank < 0 {
		return ""
	}
	return strconv.Itoa(lease.Rank)
}

// stamp writes the label over whatever an engine has sent under its names.
func (l *label) stamp(h http.Header) {
	values := []string{l.id, l.replica, l.rank, l.policy, l.promptTokens, l.cachedTokens, l.prefillReplica, l.prefillRank}
	for i, name := range [...]string{
		headerRequestID, headerReplica, headerRank, headerPolicy, headerPromptTokens, headerCachedTokens, headerPrefillReplica, headerPrefillRank,
	} {
		if values[i] == "" {
			delete(h, name)
		} else {
			h[name] = values[i : i+1 : i+1]
		}
	}
}
