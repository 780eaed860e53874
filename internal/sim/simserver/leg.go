package simserver

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const maxTransferIDBytes = 256

// leg is a request's part in a transfer of KV: it either computes a prompt for another engine, or decodes one.
type leg struct {
	sends   bool
	id      string // vLLM's remote_request_id, or SGLang's room
	host    string // of the sender's side channel
	port    int
	prompt  kv.Hash // of its tokens, so that a receiver can tell that it is offered another prompt's KV
	started bool    // it has reached the engine

	retired            context.Context // ends when it leaves the engine
	retire             context.CancelFunc
	allocated, arrived chan struct{} // each holds a signal once a receiver has got that far
	senderCached       int           // guarded by the driver's lock
}

// readLeg sets c.leg if the request is one. For SGLang's prefill, that also decides the rank.
func (s *Server) readLeg(c *call) (err *openai.Error) {
	switch {
	case s.config.Disaggregation.Role == Unified || !c.req.Kind.Generates():
	case s.config.Manner == SGLang:
		if c.leg, err = readBootstrap(c.req.Root, s.config.Disaggregation.Role); err == nil && c.leg.sends {
			err = s.followRoom(c)
		}
	default:
		if c.leg, err = readTransferParams(c.req.Root); c.leg != nil && c.leg.sends {
			c.leg.id, c.leg.host, c.leg.port = randomID(), s.config.Disaggregation.Host, s.SideChannelPort()
			if local, ok := c.http.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
				c.leg.host = local.IP.String()
			}
		}
	}
	return err
}

func readTransferParams(body jsonview.Value) (*leg, *openai.Error) {
	params := &fields{body: body.Get("kv_transfer_params")}
	switch kind := params.body.Kind(); {
	case kind == jsonview.Missing || kind == jsonview.Null:
		return nil, nil
	case kind != jsonview.Object:
		return nil, wrongType("kv_transfer_params", "an object")
	case params.body.Get("do_remote_decode").Bool():
		return &leg{sends: true}, nil
	case !params.body.Get("do_remote_prefill").Bool():
		return nil, nil
	}
	l := &leg{id: params.text("remote_request_id"), host: params.text("remote_host"), port: params.integer("remote_port", 0)}
	if params.err != nil || !l.namesSender() || len(l.id) > maxTransferIDBytes || params.body.Get("remote_block_ids").Len() == 0 {
		return nil, badRequest("kv_transfer_params", "`kv_transfer_params` must be the object that the prefill engine answered with.")
	}
	return l, nil
}

func (l *leg) namesSender() bool { return l.id != "" && l.host != "" && l.port > 0 && l.port < 1<<16 }

func readBootstrap(body jsonview.Value, role Role) (*leg, *openai.Error) {
	f := &fields{body: body}
	room, isInteger := body.Get("bootstrap_room").Int()
	switch {
	case !f.isSet("bootstrap_room"):
		return nil, badRequest("bootstrap_room", "This engine runs with --disaggregation-mode %s, so a request needs a `bootstrap_room`.", role)
	case body.Get("bootstrap_room").Kind() == jsonview.Array:
		return nil, notSimulated("bootstrap_room")
	case !isInteger || room < 0:
		return nil, wrongType("bootstrap_room", "an integer from 0 to 2^63-1")
	}
	l := &leg{
		sends: role == Prefill, id: strconv.FormatInt(room, 10),
		host: strings.Trim(f.text("bootstrap_host"), "[]"), port: f.integer("bootstrap_port", DefaultBootstrapPort),
	}
	if !l.namesSender() {
		f.fail(badRequest("bootstrap_host", "`bootstrap_host` and `bootstrap_port` must name the prefill engine."))
	}
	return l, f.err
}

// followRoom picks the rank on which the decode engine will look for the room.
func (s *Server) followRoom(c *call) *openai.Error {
	room, _ := c.req.Root.Get("bootstrap_room").Int()
	owner := s.ranks[room%int64(len(s.ranks))]
	if c.http.Header.Get(rankHeader) != "" && c.driver != owner {
		return transferFailed("room %d belongs to rank %d, and the request was sent to rank %d", room, owner.rank, c.driver.rank)
	}
	c.driver = owner
	return nil
}

// join makes g the leg's generation. tokens are its prompt's.
func (l *leg) join(g *generation, tokens []uint32) {
	g.leg, l.prompt = l, kv.Hash{}.NextTokens(tokens)
	if g.request.Hold = l.sends; !l.sends {
		g.request.Remote, l.allocated, l.arrived = engine.Awaited, make(chan struct{}, 1), make(chan struct{}, 1)
	}
}

// start puts g in the engine, and begins its part in a transfer if it has one.
func (s *Server) start(ctx context.Context, g *generation) (err *openai.Error) {
	l := g.leg
	if l == nil {
		return g.driver.submit(g)
	}
	life := lifeOf(ctx)
	l.retired, l.retire = context.WithCancel(life.alive)
	defer func() {
		if !l.started {
			l.retire()
		}
	}()
	if l.sends {
		return s.startSending(ctx, life, g)
	}
	if err = g.driver.submit(g); err == nil {
		l.started = true
		life.work.Go(func() { s.receive(life.alive, g) })
	}
	return err
}

// appendTransferParams appends the kv_transfer_params of a whole answer.
func (g *generation) appendTransferParams(b []byte) []byte {
	b = append(b, `,"kv_transfer_params":`...)
	if !g.offersParams || !g.finished() {
		return append(b, "null"...)
	}
	b = append(b, `{"do_remote_prefill":true,"do_remote_decode":false,"remote_block_ids":[[1`...)
	for id := 2; (id-1)*g.driver.blockSize < g.request.PromptTokens; id++ {
		b = appendCount(b, ",", id)
	}
	l := g.leg
	return fmt.Appendf(b, `]],"remote_engine_id":"sim-%d_dp%d","remote_request_id":"%s","remote_host":%s,"remote_port":%[1]d,"tp_size":1,`+
		`"dcp_size":1,"pp_size":1,"remote_num_tokens":%[5]d,"remote_blocks_expiry_time":null,"transfer_mode":"pull","remote_prefill_cached_tokens":%d}`,
		l.port, g.driver.rank, l.id, quote(l.host), g.request.PromptTokens, g.cached)
}
