package admin

import (
	"cmp"

	"github.com/inferrail/inferrail/internal/feed/roster"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/router/fleet"
)

// indexStatus is the body of /admin/index. Its names are public; docs/kv-events.md gives their meaning.
type indexStatus struct {
	Entries       int            `json:"entries"`
	Bytes         int            `json:"bytes"`
	BytesPerEntry int            `json:"bytes_per_entry"`
	Replicas      []targetStatus `json:"replicas"`
}

type targetStatus struct {
	Replica        string        `json:"replica"`
	Rank           int           `json:"rank"`
	Mode           string        `json:"mode"`
	Reason         string        `json:"reason,omitzero"`
	BlockSize      int           `json:"block_size"`
	Blocks         int           `json:"blocks"`
	CapacityBlocks int           `json:"capacity_blocks"`
	CPUBlocks      int           `json:"cpu_blocks"`
	DiskBlocks     int           `json:"disk_blocks"`
	Resets         int           `json:"resets"`
	Events         *eventsStatus `json:"events,omitzero"`
}

type eventsStatus struct {
	Endpoint string `json:"endpoint"`
	Batches  uint64 `json:"batches"`
	Gaps     uint64 `json:"gaps"`
	Replays  uint64 `json:"replays"`
	Restarts uint64 `json:"restarts"`
	Faults   uint64 `json:"faults"`
	Skipped  uint64 `json:"skipped"`
	Orphans  uint64 `json:"orphans"`
}

func (a *Admin) indexStatus() indexStatus {
	out := indexStatus{Bytes: a.Dispatcher.SharedIndexBytes()}
	for _, m := range a.Roster.Members() {
		for _, h := range a.Dispatcher.Status(m.Replica).Holdings {
			out.Entries += h.Entries()
			out.Bytes += h.MirrorBytes
			out.Replicas = append(out.Replicas, describeTarget(m, h))
		}
	}
	out.BytesPerEntry = out.Bytes / max(out.Entries, 1)
	return out
}

func describeTarget(m *roster.Member, h fleet.Holdings) targetStatus {
	t := targetStatus{
		Replica: m.Config.ID, Rank: h.Rank, Mode: modeName(h.View == fleet.Exact), BlockSize: h.BlockSize, Resets: h.Resets,
		Blocks: h.RecordedTokens / h.BlockSize, CapacityBlocks: h.CapacityTokens / h.BlockSize,
		CPUBlocks: h.MirroredTokens[kv.CPU] / h.BlockSize, DiskBlocks: h.MirroredTokens[kv.Disk] / h.BlockSize,
	}
	s := m.Events.Status(h.Rank)
	switch h.View {
	case fleet.Exact:
		t.Blocks = h.MirroredTokens[kv.GPU] / h.BlockSize
	case fleet.Learning:
		t.Reason = "its events were joined midway or some were lost, and its cache has not turned over since"
	case fleet.Unconfirmed:
		t.Reason = "the prompts sent there do not turn up in its events: check the endpoint, and the tokenizer with 'inferrail check'"
	default:
		t.Reason = cmp.Or(s.Trouble, "waiting for its events")
	}
	if s.Endpoint != "" {
		t.Events = &eventsStatus{
			s.Endpoint, s.Batches.Load(), s.Gaps.Load(), s.Replays.Load(), s.Restarts.Load(), s.Faults.Load(), s.Skipped.Load(), h.Orphans,
		}
	}
	return t
}

func modeName(exact bool) string {
	if exact {
		return "exact"
	}
	return "approximate"
}
