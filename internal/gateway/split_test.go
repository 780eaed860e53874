package gateway

import (
	"bytes"
	"encoding/json"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/config"
)

func TestARoomBelongsToItsRank(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranks := rapid.IntRange(1, 1024).Draw(t, "ranks")
		rank := rapid.IntRange(-1, ranks-1).Draw(t, "rank")
		if room := newRoom(rank, ranks); room <= 0 || rank >= 0 && room%int64(ranks) != int64(rank) || room == newRoom(rank, ranks) {
			t.Fatalf("got the room %d", room)
		}
	})
}

func TestTheBootstrapHostIsTheReplicasOwn(t *testing.T) {
	for want, replica := range map[string]config.Replica{
		"gpu-0":         {URL: "https://gpu-0/base"},
		"[::1]":         {URL: "http://[::1]:8000"},
		"192.0.2.7":     {URL: "http://pool:8000", Address: "192.0.2.7:8000"},
		"[2001:db8::7]": {URL: "http://pool:8000", Address: "[2001:db8::7]:8000"},
	} {
		if got := bootstrapHost(&replica); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzPrefillAnswer(f *testing.F) {
	f.Add([]byte(`{"choices":[{"text":"\"kv_transfer_params\":{}"}],"kv_transfer_params":{"a": [1.50]}}`))
	f.Add([]byte(`{"kv_transfer_params":{},"kv_transfer_params":null}`))
	f.Add([]byte(`{"kv_transfer_params":"},\"prompt\":\"x"}`))
	f.Add([]byte("data: {}\n\ndata: {\"error\":{\"code\":503}}\n\nevent: response.failed\r\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		if status := failureWithin(body); status != 0 && (status < 400 || status > 599) {
			t.Errorf("a failure has the status %d", status)
		}
		params, err := transferParams(body)
		var fields map[string]json.RawMessage
		if err != nil || json.Unmarshal(body, &fields) != nil {
			return
		}
		want := fields[transferField]
		if string(want) == "null" {
			want = nil
		}
		if !bytes.Equal(params, want) || params != nil && params[0] != '{' {
			t.Errorf("got %s, want %s", params, want)
		}
	})
}
