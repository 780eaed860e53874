package gateway

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/catalog"
	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// maxRooms bounds the prompts of a batch, each of which adds a host, a port and a room to the body.
const maxRooms = 4096

var errTooManyRooms = fmt.Errorf("a request to prefill and decode replicas may have at most %d prompts", maxRooms)

// runBootstrapped is SGLang's exchange. Both engines get the same body at once, and meet in the room that it names. Either
// would wait minutes for the other, so the first to fail cancels it.
func (a *attempt) runBootstrapped(ctx context.Context) (*answer, error) {
	p, prompts := a.prefill, a.call.req.Prompts()
	if prompts > maxRooms {
		return nil, errTooManyRooms
	}
	body := a.call.req.With(a.call.Model.WireName, bootstrapEdits(&p.member.Config, p.lease.Rank, p.member.Ranks(), prompts)...)
	p.out.Body = body
	beside, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if p.run(beside, func([]byte) error { return nil }); p.atFault() {
			a.cancel(errPrefillFailed)
		}
	}()
	defer func() {
		p.decide(byDecode)
		cancel()
		<-ended
	}()
	return a.run(ctx, body)
}

// bootstrapEdits name the prefill engine and a new room for each prompt. rank is -1 if the engine is to choose.
func bootstrapEdits(prefill *config.Replica, rank, ranks, prompts int) []openai.Edit {
	field := func(name string, value func([]byte) []byte) openai.Edit {
		if prompts == 1 {
			return openai.Edit{Name: name, Value: value(nil)}
		}
		var list []byte
		for range prompts {
			list = value(append(list, ','))
		}
		list[0] = '['
		return openai.Edit{Name: name, Value: append(list, ']')}
	}
	host, port := bootstrapHost(prefill), cmp.Or(prefill.BootstrapPort, catalog.DefaultBootstrapPort)
	return []openai.Edit{
		field("bootstrap_host", func(b []byte) []byte { return openai.AppendString(b, host) }),
		field("bootstrap_port", func(b []byte) []byte { return strconv.AppendInt(b, int64(port), 10) }),
		field("bootstrap_room", func(b []byte) []byte { return strconv.AppendInt(b, newRoom(rank, ranks), 10) }),
	}
}

// newRoom fits the rank, since the decode engine looks for a room on the rank that is its remainder. It is never 0, which
// SGLang takes for none.
func newRoom(rank, ranks int) int64 {
	if rank < 0 {
		rank, ranks = 0, 1
	}
	n := int64(max(ranks, rank+1))
	return int64(rank) + n*(1+rand.Int64N(math.MaxInt64/n-1))
}

// bootstrapHost is the replica's own address if it has one: the name in a group's URL stands for all its members.
func bootstrapHost(replica *config.Replica) string {
	host, _, err := net.SplitHostPort(replica.Address)
	if u, invalid := url.Parse(replica.URL); err != nil && invalid == nil {
		host = u.Hostname()
	}
	if strings.Contains(host, ":") {
		return "[" + host + "]"
	}
	return host
}
