package field_test

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/inferrail/inferrail/tests/rig"
)

const groupHost = "engines.inferrail.test"

// group is a name server for one host, and the maker of engines that share its port.
type group struct {
	t      testing.TB
	socket net.PacketConn
	port   string

	mu     sync.Mutex // guards the rest
	listed fleet
	broken bool
}

func newGroup(t testing.TB) *group {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(err)
	d := &group{t: t, socket: socket, port: "0"}
	var serving sync.WaitGroup
	serving.Go(d.serve)
	t.Cleanup(func() {
		socket.Close()
		serving.Wait()
	})
	return d
}

// engines starts engines that the group does not list yet.
func (d *group) engines(n int, changes ...habit) (f fleet) {
	for range n {
		host := rig.OwnHost()
		if host == rig.Loopback && d.port != "0" {
			d.t.Skip("this system has only one loopback address")
		}
		e := newEngine(d.t, "", net.JoinHostPort(host, d.port), changes...)
		_, d.port, _ = net.SplitHostPort(e.addr)
		e.id = fmt.Sprint("pods-", host, "-", d.port)
		f = append(f, e)
	}
	return f
}

func (d *group) list(f ...*engine) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.listed = slices.Clone(f)
}

func (d *group) fail(on bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.broken = on
}

func (d *group) yaml(scheme string) string {
	return fmt.Sprintf("discovery:\n  dns:\n    - {name: pods, url: '%s://%s:%s', resolver: '%s'}\n", scheme, groupHost, d.port, d.socket.LocalAddr())
}

// start lists the engines, and returns a gateway that knows of them only through the group.
func (d *group) start(f fleet, options ...option) *gateway {
	d.list(f...)
	g := launch(d.t, nil, append([]option{fromFile(d.t, d.yaml("http"), nil)}, options...)...)
	g.awaitHealthy(len(f))
	return g
}

func (d *group) serve() {
	packet := make([]byte, 1500)
	for {
		n, from, err := d.socket.ReadFrom(packet)
		if err != nil {
			return
		}
		var m dnsmessage.Message
		if m.Unpack(packet[:n]) != nil || len(m.Questions) != 1 {
			continue
		}
		d.answer(&m)
		reply, err := m.Pack()
		must(err)
		_, _ = d.socket.WriteTo(reply, from) // a resolver asks again
	}
}

func (d *group) answer(m *dnsmessage.Message) {
	d.mu.Lock()
	defer d.mu.Unlock()
	question := m.Questions[0]
	m.Response, m.Authoritative, m.RecursionAvailable, m.Additionals = true, true, true, nil
	switch {
	case d.broken:
		m.RCode = dnsmessage.RCodeServerFailure
	case question.Name.String() != groupHost+"." || len(d.listed) == 0:
		m.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		for _, e := range d.listed {
			m.Answers = append(m.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
				Body:   &dnsmessage.AResource{A: netip.MustParseAddrPort(e.addr).Addr().As4()},
			})
		}
	}
}

// awaitMembers returns once the gateway lists these engines as healthy, and no others.
func (g *gateway) awaitMembers(f ...*engine) {
	g.T.Helper()
	rig.Eventually(g.T, "membership converges", func() bool {
		replicas := g.Replicas()
		return len(replicas) == len(f) && !slices.ContainsFunc(replicas, func(r rig.Replica) bool {
			return !r.Healthy || len(r.Models) == 0 || r.Leaving || !slices.ContainsFunc(f, func(e *engine) bool { return e.id == r.ID })
		})
	})
}
