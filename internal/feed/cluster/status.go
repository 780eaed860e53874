package cluster

import (
	"maps"
	"slices"
	"time"
)

// Status is a gateway's view of its cluster, as of its last exchange.
type Status struct {
	// State is "joined" or "alone", and Error the reason for the latter.
	State string    `json:"state"`
	Since time.Time `json:"since,omitzero"`
	Error string    `json:"error,omitempty"`

	Name    string `json:"name"`
	Store   string `json:"store"`
	Gateway string `json:"gateway"`
	// Share is the part of each tenant's limits that this gateway and its live peers have among them.
	Share float64      `json:"share"`
	Peers []PeerStatus `json:"peers"`
}

// PeerStatus describes another gateway.
type PeerStatus struct {
	Gateway string `json:"gateway"`
	// State is "live" or "silent".
	State     string  `json:"state"`
	HeardSecs float64 `json:"heard_secs_ago"`
	InFlight  int     `json:"in_flight"`
}

const (
	stateJoined, stateAlone = "joined", "alone"
	stateLive, stateSilent  = "live", "silent"
)

// Status returns the latest view. It must not be changed.
func (c *Cluster) Status() *Status { return c.status.Load() }

func (c *Cluster) publish(now time.Time) {
	s := &Status{State: stateAlone, Since: c.since, Error: c.failure, Name: c.settings.Name, Store: c.settings.RedisURL, Gateway: c.self, Share: c.share}
	if c.joined {
		s.State = stateJoined
	}
	for _, name := range slices.Sorted(maps.Keys(c.peers)) {
		p := c.peers[name]
		shown := PeerStatus{Gateway: name, State: stateSilent, HeardSecs: now.Sub(p.heard).Round(time.Millisecond).Seconds()}
		if p.live {
			shown.State = stateLive
			for _, l := range p.last.loads {
				shown.InFlight += l.InFlight
			}
		}
		s.Peers = append(s.Peers, shown)
	}
	c.status.Store(s)
}

func (s *Status) count(state string) (n float64) {
	for _, p := range s.Peers {
		if p.State == state {
			n++
		}
	}
	return n
}
