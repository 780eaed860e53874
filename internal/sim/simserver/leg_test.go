package simserver

import (
	"testing"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// Only the rule is asked; nothing is contacted.
func TestALoopbackSimulatorKeepsToLoopback(t *testing.T) {
	for _, c := range []struct {
		own, peer string
		want      bool
	}{
		{"127.0.0.1", "127.8.0.1", true}, {"localhost", "::1", true}, {"::1", "localhost", true}, {"0.0.0.0", "prefill.example", true},
		{"127.0.0.1", "192.0.2.1", false}, {"localhost", "prefill.example", false}, {"::1", "127.0.0.1.example", false},
	} {
		if got := mayContact(c.own, c.peer); got != c.want {
			t.Errorf("from %s to %s: %v", c.own, c.peer, got)
		}
	}
}

func FuzzReadLeg(f *testing.F) {
	f.Add(`{"kv_transfer_params":{"do_remote_prefill":true,"remote_request_id":"a","remote_host":"::1","remote_port":1,"remote_block_ids":[[1]]}}`)
	f.Add(`{"bootstrap_host":"[::1]","bootstrap_port":"70000","bootstrap_room":9223372036854775807}`)
	f.Fuzz(func(t *testing.T, body string) {
		root, invalid := jsonview.Parse([]byte(body))
		if invalid != nil {
			return
		}
		if l, err := readTransferParams(root); err == nil && l != nil && !l.sends && !l.namesSender() {
			t.Errorf("vLLM's leg has no sender: %+v", l)
		}
		if l, err := readBootstrap(root, Decode); err == nil && (!l.namesSender() || l.id[0] == '-') {
			t.Errorf("SGLang's leg has no sender or no room: %+v", l)
		}
	})
}
