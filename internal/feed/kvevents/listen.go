package kvevents

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

// Listeners holds the ports that engines connect to with their events. Replicas may share one, and are then told apart
// by their addresses. The zero value has none open, and is safe for concurrent use.
type Listeners struct {
	mu    sync.Mutex // guards ports, and their doors
	ports map[zmtp.Endpoint]*port
}

type port struct {
	doors    []*door
	listener net.Listener // nil until it could be bound
	closed   chan struct{}
}

// door is one follower's place at a port.
type door struct {
	owner    *Listeners
	endpoint zmtp.Endpoint
	host     string
	trusting bool // while it has the port to itself, it takes a peer from any address
	addrs    []netip.Addr
	arrivals chan net.Conn
}

func (l *Listeners) register(endpoint zmtp.Endpoint, host string, trusting bool) *door {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ports == nil {
		l.ports = map[zmtp.Endpoint]*port{}
	}
	if l.ports[endpoint] == nil {
		l.ports[endpoint] = new(port)
	}
	d := &door{owner: l, endpoint: endpoint, host: host, trusting: trusting, arrivals: make(chan net.Conn, 1)}
	l.ports[endpoint].doors = append(l.ports[endpoint].doors, d)
	return d
}

// await returns the engine's next connection.
func (d *door) await(ctx context.Context) (*zmtp.Conn, error) {
	for {
		lookup, cancel := context.WithTimeout(ctx, dialTimeout)
		addrs, _ := net.DefaultResolver.LookupNetIP(lookup, "ip", d.host) // without them it can only be trusting
		cancel()
		if err := d.open(addrs); err != nil {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(askAgainAfter): // the host may have a new address
		case raw := <-d.arrivals:
			handshake, cancel := context.WithTimeout(ctx, dialTimeout)
			conn, err := zmtp.Handshake(handshake, raw, zmtp.Sub, zmtp.Options{})
			if cancel(); err != nil {
				raw.Close()
			}
			return conn, err
		}
	}
}

func (d *door) open(addrs []netip.Addr) (err error) {
	l := d.owner
	l.mu.Lock()
	defer l.mu.Unlock()
	d.addrs = addrs
	p := l.ports[d.endpoint]
	if p.listener == nil {
		if p.listener, err = zmtp.Listen(d.endpoint); err == nil {
			p.closed = make(chan struct{})
			go l.accept(p, p.listener)
		}
	}
	return err
}

func (l *Listeners) accept(p *port, listener net.Listener) {
	defer close(p.closed)
	for {
		conn, err := listener.Accept()
		l.mu.Lock()
		open := len(p.doors) > 0
		if err == nil && !p.admit(conn) {
			conn.Close()
		}
		l.mu.Unlock()
		if !open {
			return
		} else if err != nil {
			time.Sleep(minRedial) // as when file descriptors have run out
		}
	}
}

func (p *port) admit(conn net.Conn) bool {
	peer, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
	for _, d := range p.doors {
		if len(p.doors) == 1 && d.trusting || slices.ContainsFunc(d.addrs, func(a netip.Addr) bool { return a.Unmap() == peer.Addr().Unmap() }) {
			d.turnAway()
			d.arrivals <- conn
			return true
		}
	}
	return false
}

// turnAway closes the connection that waits at the door, if there is one.
func (d *door) turnAway() {
	select {
	case conn := <-d.arrivals:
		conn.Close()
	default:
	}
}

// close gives up the door, and the port with its last one.
func (d *door) close() {
	l := d.owner
	l.mu.Lock()
	p := l.ports[d.endpoint]
	p.doors = slices.DeleteFunc(p.doors, func(other *door) bool { return other == d })
	d.turnAway()
	if len(p.doors) > 0 {
		l.mu.Unlock()
		return
	}
	delete(l.ports, d.endpoint)
	bound := p.listener != nil
	if bound {
		p.listener.Close() // under the lock, so that the next door can bind it
	}
	l.mu.Unlock()
	if bound {
		<-p.closed
	}
}
