package catalog

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router"
)

// Share is one policy's part of a model's requests.
type Share struct {
	*router.Arm
	Percent int
}

// shares returns the arms of a split, in the order of their names, so that conversations move as little as they can when
// the percents change. Those that previous has too keep their memory.
func (m *Model) shares(split []config.Arm, previous *Model) []Share {
	shares := make([]Share, len(split))
	for i, s := range split {
		arm, err := router.NewArm(s.Policy, m.Settings, previous.Arm(s.Policy))
		if err != nil {
			panic(fmt.Errorf("a config that was not validated: %w", err))
		}
		shares[i] = Share{arm, s.Percent}
	}
	slices.SortFunc(shares, func(a, b Share) int { return cmp.Compare(a.Policy(), b.Policy()) })
	return shares
}

// Arm returns the model's arm for a policy, or nil. The model may be nil too.
func (m *Model) Arm(policy string) *router.Arm {
	if m != nil {
		for _, s := range m.Shares {
			if s.Policy() == policy {
				return s.Arm
			}
		}
	}
	return nil
}

// ArmFor returns the arm of a conversation, or of a request that names none.
func (m *Model) ArmFor(session uint64, requestID string) *router.Arm {
	if len(m.Shares) == 1 {
		return m.Shares[0].Arm
	} else if session == 0 {
		session = kv.Root(requestID).Lo
	}
	lot := int(kv.Mix(session) % 100)
	for _, s := range m.Shares[1:] {
		if lot -= s.Percent; lot < 0 {
			return s.Arm
		}
	}
	return m.Shares[0].Arm
}

// Policies describes the model's split, or names its one policy.
func (m *Model) Policies() (text string) {
	if len(m.Shares) == 1 {
		return m.Shares[0].Policy()
	}
	for _, s := range m.Shares {
		text += fmt.Sprintf(", %s %d%%", s.Policy(), s.Percent)
	}
	return text[2:]
}
