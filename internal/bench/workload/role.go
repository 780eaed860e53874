package workload

import "github.com/inferrail/inferrail/internal/kv"

// Role says who speaks a segment when a request is written out as a chat.
type Role uint8

// The roles, of which a segment made without one has the first.
const (
	User Role = iota
	System
	Assistant
)

// An ID's top two bits hold its role, so equal segments always have equal roles and a trace's millions stay small.
const roleShift = 62

// Role is who speaks the segment.
func (s Segment) Role() Role { return Role(s.ID>>roleShift) % (Assistant + 1) }

// newSegment returns the segment that a role and a key stand for.
func newSegment(role Role, key uint64, tokens int) Segment {
	return Segment{ID: uint64(role)<<roleShift | kv.Mix(key)>>(64-roleShift), Tokens: tokens}
}
