package kvevents

import (
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

func TestReplicasThatShareAPortAreToldApartByAddress(t *testing.T) {
	var listeners Listeners
	endpoint, doors := zmtp.Endpoint{Network: "tcp", Host: "127.0.0.1"}, map[string]*door{}
	for _, host := range []string{"127.0.0.2", "127.0.0.3"} {
		doors[host] = listeners.register(endpoint, host, true)
		defer doors[host].close()
		if err := doors[host].open([]netip.Addr{netip.MustParseAddr(host)}); err != nil {
			t.Fatal(err)
		}
	}
	connect := func(from string) net.Conn {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
		conn, err := dialer.DialContext(t.Context(), "tcp", listeners.ports[endpoint].listener.Addr().String())
		if err != nil {
			t.Skip("this system has one loopback address:", err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	for host, door := range doors {
		sent, arrived := connect(host), <-door.arrivals
		if arrived.Close(); arrived.RemoteAddr().String() != sent.LocalAddr().String() {
			t.Errorf("%s got the connection from %s", host, arrived.RemoteAddr())
		}
	}
	stranger := connect("127.0.0.4")
	_ = stranger.SetDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(stranger); err != nil {
		t.Errorf("a stranger was not turned away: %v", err)
	}
}
