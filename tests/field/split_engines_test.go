package field_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

// pools are prefill and decode engines that keep to one exchange.
type pools struct {
	t               rig.TB
	sglang          bool
	prefill, decode fleet
	transfers       atomic.Int64
	rooms           sync.Map // of a room's number to its *room
}

// room is where SGLang's legs meet: prefill waits until decode has allocated, and decode until prefill has computed.
type room struct{ allocated, computed gate }

func overBothExchanges(t *testing.T, test func(t *testing.T, sglang bool)) {
	each(t, map[string]bool{"vllm": false, "sglang": true}, test)
}

func newPools(t rig.TB, sglang bool, prefills, decodes int) *pools {
	f := newFleet(t, prefills+decodes)
	p := &pools{t: t, sglang: sglang, prefill: f[:prefills], decode: f[prefills:]}
	p.play("prefill", p.compute)
	p.play("decode", p.generate)
	for _, e := range f {
		if sglang {
			e.server.Handler = asSGLang(e)
		}
	}
	return p
}

func asSGLang(e *engine) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/models" {
			e.ServeHTTP(w, r)
			return
		}
		fmt.Fprint(w, `{"object":"list","data":[{"id":"m","object":"model","owned_by":"sglang"}]}`)
	}
}

func (p *pools) start(options ...option) *gateway {
	return start(p.t, append(p.prefill[:len(p.prefill):len(p.prefill)], p.decode...), append(options, func(c *config.Config) {
		for i := range c.Replicas {
			if c.Replicas[i].Role = "decode"; i < len(p.prefill) {
				c.Replicas[i].Role = "prefill"
			}
		}
	})...)
}

// leg returns a role's engines, what they do when they are well, and the other role's engines.
func (p *pools) leg(role string) (own fleet, well func(*call), other fleet) {
	if role == "prefill" {
		return p.prefill, p.compute, p.decode
	}
	return p.decode, p.generate, p.prefill
}

func (p *pools) play(role string, do func(*call)) {
	own, _, _ := p.leg(role)
	own.set(doing(func(c *call) {
		if c.isRelease() {
			c.refuse(http.StatusNotFound)
		} else {
			do(c)
		}
	}))
}

// spoil has the next request of a role misbehave, on whichever engine it lands. Under SGLang it first waits for the other
// leg to arrive, so that there is one to cancel.
func (p *pools) spoil(role string, fault func(*call)) (spoiled func() *visit) {
	_, well, other := p.leg(role)
	var first atomic.Pointer[visit]
	p.play(role, func(c *call) {
		if !first.CompareAndSwap(nil, c.visit) {
			well(c)
			return
		}
		if p.sglang {
			other.await(c.name, 1)
		}
		fault(c)
	})
	return first.Load
}

func (p *pools) roomOf(c *call) *room {
	r, _ := p.rooms.LoadOrStore(c.transfer(), &room{newGate(), newGate()})
	return r.(*room)
}

// transferObject has what re-encoding would change: spaces, a number's spelling, and one that no float holds.
func transferObject(id string) string {
	return `{"do_remote_prefill":true, "remote_request_id":"` + id + `","remote_block_ids":[[9007199254740993]],"new_key":1.50}`
}

func (p *pools) compute(c *call) {
	if !p.sglang {
		c.reply(http.StatusOK, `{"choices":[],"usage":{"prompt_tokens":1000,"prompt_tokens_details":{"cached_tokens":32}},`+
			`"kv_transfer_params":`+transferObject(named("transfer", p.transfers.Add(1)))+`}`)
		return
	}
	c.waitFor(p.roomOf(c).allocated.opened)
	p.roomOf(c).computed.open()
	c.answer()
}

func (p *pools) generate(c *call) {
	if p.sglang {
		p.roomOf(c).allocated.open()
		c.waitFor(p.roomOf(c).computed.opened)
	}
	c.answer()
}

func (v *visit) isRelease() bool { return strings.Contains(v.body, `"model":"inferrail-release`) }

// transfer returns the id or the room that a request names, if any.
func (v *visit) transfer() string {
	var body struct {
		Room   json.RawMessage `json:"bootstrap_room"`
		Params struct {
			ID string `json:"remote_request_id"`
		} `json:"kv_transfer_params"`
	}
	_ = json.Unmarshal([]byte(v.body), &body) // one that is not JSON names none
	return body.Params.ID + string(body.Room)
}

// legsOf returns the visits that a request made to do its work, and those that only freed its blocks.
func (f fleet) legsOf(name string) (legs, releases []*visit) {
	for _, v := range f.attempts(name) {
		if v.isRelease() {
			releases = append(releases, v)
		} else {
			legs = append(legs, v)
		}
	}
	return legs, releases
}

// long is a chat that is worth splitting.
func long(name string, stream bool) request {
	return chat(name, stream, rig.Message("user", text(name, 1000)))
}
