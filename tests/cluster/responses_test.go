//go:build outside

package cluster_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inferrail/inferrail/tests/rig"
)

func TestAResponseIsFetchedThroughAnyGatewayByItsTenantAlone(t *testing.T) {
	t.Parallel()
	f, settings := newFleet(t, 4, quick), startStore(t).config()+tenants("weight: 1")
	all := f.startCluster(2, settings)
	respond := func(g *gateway, key, more string) rig.Response {
		return g.Post(g.URL+"/v1/responses", `{"model":"m","input":"Hello","max_output_tokens":2`+more+`}`, as(key)...)
	}
	check := func(g *gateway, id, replica string) {
		t.Helper()
		previous := fmt.Sprintf(`,"previous_response_id":%q`, id)
		for _, r := range []rig.Response{g.Get(g.URL+"/v1/responses/"+id, as("chat")...), respond(g, "chat", previous)} {
			if r.Status != http.StatusNotFound {
				t.Errorf("another tenant got %+v", r)
			}
		}
		for _, r := range []rig.Response{g.Get(g.URL+"/v1/responses/"+id, as("search")...), respond(g, "search", previous)} {
			if r.Status != http.StatusOK || r.Replica() != replica {
				t.Errorf("its own tenant got %+v, and it is on %s", r, replica)
			}
		}
	}
	var made struct{ ID string }
	first := respond(all[0], "search", "")
	first.Into(t, &made)
	check(all[1], made.ID, first.Replica()) // at once, before the news can have come

	all[0].Stop()
	all[1].Stop()
	check(f.start(settings), made.ID, first.Replica())
}

// A gateway can also find a response by asking every engine. That it was told shows in that only the owner is asked.
func TestAResponsesReplicaIsKnownWithoutAskingTheEngines(t *testing.T) {
	t.Parallel()
	f, store := newFleet(t, 4, quick), startStore(t)
	asked := f.countFetches()
	first := f.start(store.config())
	var made struct{ ID string }
	answer := first.Post(first.URL+"/v1/responses", `{"model":"m","input":"Hello","max_output_tokens":2}`)
	answer.Into(t, &made)
	stored := func() bool { return store.do("xlen", "inferrail:{inferrail}:owners").Val() != int64(0) }
	rig.Eventually(t, "the store has it", stored)
	store.kill()
	store.start()
	rig.Eventually(t, "the emptied store has it again", stored)

	r := f.client.Get(f.start(store.config()).URL + "/v1/responses/" + made.ID)
	if r.Status != http.StatusOK || r.Replica() != answer.Replica() || asked.Load() != 1 {
		t.Errorf("the engines were asked %d times, and the answer is %+v", asked.Load(), r)
	}
}

// countFetches gives each engine the URL of a proxy, which counts the requests for stored responses.
func (f *fleet) countFetches() *atomic.Int64 {
	var count atomic.Int64
	for _, e := range f.engines {
		target, err := url.Parse(e.URL)
		rig.Must(f.t, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport, proxy.ErrorLog = f.client.Transport, log.New(io.Discard, "", 0)
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/v1/responses/") {
				count.Add(1)
			}
			proxy.ServeHTTP(w, r)
		}))
		f.t.Cleanup(front.Close)
		e.URL = front.URL
	}
	return &count
}
