package gateway

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"golang.org/x/sync/errgroup"

	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/gateway/upstream"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
	"github.com/inferrail/inferrail/internal/tenant"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// ownersKept is how many of the latest responses are sure to be remembered. Up to twice as many are.
	ownersKept = 1 << 17
	// A search asks searchWidth replicas at a time and ends after searchTimeout. At most maxSearches run at once.
	searchWidth   = 16
	searchTimeout = 5 * time.Second
	maxSearches   = 8
)

// Owners knows which replica holds each stored response. An engine keeps those in its own memory, so no other can fetch,
// cancel or continue one. It is safe for concurrent use.
type Owners struct {
	roster   *roster.Roster
	searches chan struct{}
	share    func(key kv.Hash, replicaID, tenant string)

	mu           sync.Mutex // guards the two generations
	newer, older map[kv.Hash]holding
}

// holding is where a response is, and whose. One that another gateway has told of has only its replica's id.
type holding struct {
	replica           *fleet.Replica
	replicaID, tenant unique.Handle[string]
}

// NewOwners returns a table that knows no response.
func NewOwners(r *roster.Roster) *Owners {
	return &Owners{roster: r, searches: make(chan struct{}, maxSearches), newer: map[kv.Hash]holding{}}
}

// Share has tell hear of every response that is made from now on, by the digest of its id. It must not block. Call Share
// before any request is served.
func (o *Owners) Share(tell func(key kv.Hash, replicaID, tenant string)) { o.share = tell }

// Learn takes another gateway's word for a response.
func (o *Owners) Learn(key kv.Hash, replicaID, tenant string) {
	o.put(key, holding{replicaID: unique.Make(replicaID), tenant: unique.Make(tenant)})
}

func (o *Owners) remember(id string, replica *fleet.Replica, tenant string) {
	key := kv.Root(id)
	if o.put(key, holding{replica: replica, tenant: unique.Make(tenant)}); o.share != nil {
		o.share(key, replica.ID, tenant)
	}
}

func (o *Owners) put(key kv.Hash, h holding) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.newer) >= ownersKept {
		o.newer, o.older = map[kv.Hash]holding{}, o.newer
	}
	o.newer[key] = h
}

// recall returns the member that holds a response, if it is still there, and the tenant that made it, if that is known.
func (o *Owners) recall(id string) (owner *roster.Member, tenant string) {
	key := kv.Root(id)
	o.mu.Lock()
	h := cmp.Or(o.newer[key], o.older[key])
	o.mu.Unlock()
	if h == (holding{}) {
		return nil, ""
	} else if h.replica != nil {
		return o.roster.Member(h.replica), h.tenant.Value()
	}
	for _, m := range o.roster.Members() {
		if m.Replica.ID == h.replicaID.Value() {
			owner = m
		}
	}
	return owner, h.tenant.Value()
}

// find returns a response's owner. One that this gateway did not see made, or has forgotten, is asked for among the
// replicas of the model, or among all if that is "". To a tenant, another's response is one that does not exist.
func (o *Owners) find(r *http.Request, id, model string, t *tenant.Tenant) (*roster.Member, *openai.Error) {
	owner, maker := o.recall(id)
	if t != nil && t.Made(id) {
		maker = t.Name
	}
	if t != nil && maker != t.Name {
		return nil, notHeld(id)
	} else if owner != nil {
		return owner, nil
	}
	members := slices.DeleteFunc(o.roster.Members(), func(m *roster.Member) bool {
		return model != "" && !slices.Contains(m.Entry.Serves(), model)
	})
	if len(members) == 1 {
		return members[0], nil
	}
	unanswered := 0
	if openai.ValidResponseID(id) {
		owner, unanswered = o.search(r, id, members)
	}
	switch {
	case owner != nil:
		o.remember(id, owner.Replica, maker)
		return owner, nil
	case unanswered > 0:
		return nil, openai.Errorf(http.StatusServiceUnavailable,
			"The response `%.200s` was not found, but %d of the %d replicas could not be asked.", id, unanswered, len(members))
	}
	return nil, notHeld(id)
}

func notHeld(id string) *openai.Error {
	return openai.Errorf(http.StatusNotFound, "No replica holds the response `%.200s`. An engine keeps responses only "+
		"until it restarts, and vLLM only with VLLM_ENABLE_RESPONSES_API_STORE=1.", id)
}

// search returns the member that has the response, or else how many of those that are up did not say.
func (o *Owners) search(r *http.Request, id string, members []*roster.Member) (owner *roster.Member, unanswered int) {
	ctx, stop := context.WithTimeout(r.Context(), searchTimeout)
	defer stop()
	select {
	case o.searches <- struct{}{}:
		defer func() { <-o.searches }()
	case <-ctx.Done():
		return nil, len(members)
	}
	question := &upstream.Request{Method: http.MethodGet, Path: openai.Responses.Path() + "/" + id, Header: http.Header{}}
	for _, name := range [...]string{"Authorization", "X-Api-Key"} {
		if values := r.Header[name]; values != nil {
			question.Header[name] = values
		}
	}
	var found atomic.Pointer[roster.Member]
	var failed atomic.Int64
	var asking errgroup.Group
	asking.SetLimit(searchWidth)
	for _, m := range members {
		if !m.Up() {
			continue
		}
		asking.Go(func() error {
			resp, err := m.Traffic.Do(ctx, question)
			if err != nil {
				failed.Add(1)
				return nil
			}
			defer resp.Body.Close()
			if resp.StatusCode == http.StatusOK {
				found.CompareAndSwap(nil, m)
				stop()
			} else if resp.StatusCode >= http.StatusInternalServerError {
				failed.Add(1)
			}
			_, _ = io.CopyN(io.Discard, resp.Body, maxHeldBytes) // only to keep the connection
			return nil
		})
	}
	_ = asking.Wait() // none of them returns an error
	return found.Load(), int(failed.Load())
}
