//go:build outside

package cluster_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/tests/rig"
)

// The engines' speeds: an answer of a few tokens takes some tens of milliseconds, or a long one outlasts any test.
var (
	quick = engine.Latency{PrefillToken: 10 * time.Microsecond, DecodeToken: 10 * time.Millisecond}
	slow  = engine.Latency{PrefillToken: 10 * time.Microsecond, DecodeToken: 300 * time.Millisecond}
)

func chat(maxTokens int, texts ...string) string {
	messages := make([]string, len(texts))
	for i, text := range texts {
		messages[i] = rig.Message([]string{"user", "assistant"}[i%2], text)
	}
	return fmt.Sprintf(`{"model":"m","stream":true,"stream_options":{"include_usage":true},"max_tokens":%d,"messages":[%s]}`,
		maxTokens, strings.Join(messages, ","))
}

func served(r rig.Response) bool { return r.OK() && strings.HasSuffix(r.Body, "data: [DONE]\n\n") }

// as is the header of a tenant, whose key is its name.
func as(tenant string) []string { return []string{"Authorization", "Bearer " + tenant} }

// serve makes a request that must succeed, and returns the replica that ran it.
func (g *gateway) serve(body string) string {
	g.T.Helper()
	r := g.Chat(body)
	if !served(r) {
		g.T.Errorf("a request failed: %+v", r)
	}
	return r.Replica()
}

// hold starts a stream that lasts until the test ends. Any goroutine may call it.
func (f *fleet) hold(url, text string, header ...string) (status int) {
	resp, err := f.client.Open(context.Background(), http.MethodPost, url+rig.ChatPath, chat(2000, text), header...)
	if err != nil {
		f.t.Errorf("starting a stream: %v", err)
		return 0
	}
	f.t.Cleanup(func() { resp.Body.Close() })
	return resp.StatusCode
}

// running returns the requests on each engine.
func (f *fleet) running() (counts []int) {
	for _, e := range f.engines {
		counts = append(counts, e.Record().Running+e.Record().Waiting)
	}
	return counts
}

// splitter sends each request to a gateway at random, as a load balancer without affinity does.
type splitter struct {
	*fleet
	mu       sync.RWMutex // guards gateways, and is held from a pick until the answer begins
	gateways []*gateway
}

// swap puts a new gateway in an old one's place, and stops that one with its streams still running.
func (s *splitter) swap(i int, next *gateway) {
	s.mu.Lock()
	old := s.gateways[i]
	s.gateways[i] = next
	s.mu.Unlock()
	old.Stop()
}

func (s *splitter) send(random *rand.Rand, body string) rig.Response {
	s.mu.RLock()
	resp, err := s.client.Open(context.Background(), http.MethodPost, s.gateways[random.IntN(len(s.gateways))].URL+rig.ChatPath, body)
	s.mu.RUnlock()
	return rig.Read(resp, err)
}

const (
	conversations, turns = 36, 7
	// thinkTime is a client's pause between turns.
	thinkTime = 300 * time.Millisecond
)

// converse runs conversations that share nothing but their own history, and every request must succeed. Each of events
// happens when the conversations have reached the turn that is its key, while they run that turn.
func (s *splitter) converse(events map[int]func()) {
	randoms, histories := make([]*rand.Rand, conversations), make([][]string, conversations)
	for i := range conversations {
		randoms[i], histories[i] = rand.New(rand.NewPCG(uint64(i), 2)), []string{rig.Words(i, 800)}
	}
	for turn := range turns {
		func() {
			var all sync.WaitGroup
			defer all.Wait()
			for i := range conversations {
				all.Go(func() {
					time.Sleep(time.Duration(i) * thinkTime / conversations)
					if r := s.send(randoms[i], chat(4, histories[i]...)); !served(r) {
						s.t.Errorf("turn %d of conversation %d failed: %+v", turn, i, r)
					}
					histories[i] = append(histories[i], "Yes.", rig.Words(1000*(turn+1)+i, 100))
					time.Sleep(thinkTime - time.Duration(i)*thinkTime/conversations)
				})
			}
			if event := events[turn]; event != nil {
				time.Sleep(thinkTime / 3) // into the thick of it
				event()
			}
		}()
	}
	if finished := s.total(func(r simserver.Record) int64 { return r.Finished }); finished != conversations*turns {
		s.t.Errorf("the engines finished %d requests of %d", finished, conversations*turns)
	}
}

// hitPercent is the share of all prompt tokens that the engines found cached.
func (f *fleet) hitPercent() float64 {
	return 100 * float64(f.total(func(r simserver.Record) int64 { return r.CachedTokens })) /
		float64(f.total(func(r simserver.Record) int64 { return r.PromptTokens }))
}
