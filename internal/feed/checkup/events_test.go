package checkup_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

func publish(t *testing.T) (live, replay int) {
	free := zmtp.Endpoint{Network: "tcp", Host: "127.0.0.1"}
	p, err := kvevent.NewPublisher(kvevent.PublisherConfig{Endpoint: free, ReplayEndpoint: free})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	running.Go(func() { p.Run(ctx) })
	t.Cleanup(running.Wait)
	t.Cleanup(cancel)
	return p.Config().Endpoint.Port, p.Config().ReplayEndpoint.Port
}

func TestTheEventsRowSaysWhetherTheyWouldBeFollowed(t *testing.T) {
	live, replay := publish(t)
	other := start(t, pages{}).Listener.Addr().(*net.TCPAddr).Port // it speaks HTTP
	telling := func(endpoint, replayEndpoint any) pages {
		return vllm().with("/kv_event_sources", fmt.Sprintf(
			`{"0":{"enable_kv_cache_events":true,"publisher":"zmq","endpoint":%q,"replay_endpoint":%q}}`, endpoint, replayEndpoint))
	}
	at := func(port int) string { return fmt.Sprint("tcp://*:", port) }
	sglangTelling := sglang().edit("/server_info", `"kv_events":null`, fmt.Sprintf(`"kv_events":{"endpoint_port_base":%d}`, live))
	followed := fmt.Sprintf("followed at tcp://127.0.0.1:%d, ", live)
	for name, c := range map[string]struct {
		pages           pages
		replica, config string
		want            []string
	}{
		"vLLM without":    {pages: vllm(), want: []string{`not published`, `'{"enable_kv_cache_events":true,"replay_endpoint":"tcp://*:5567"}'`}},
		"SGLang without":  {pages: sglang(), want: []string{`not published`, `'{"publisher":"zmq","replay_endpoint":"tcp://*:5567"}'`}},
		"both sockets":    {pages: telling(at(live), at(replay)), want: []string{followed + "with replay"}},
		"no replay":       {pages: sglangTelling, want: []string{followed + "without replay", "give a replay_endpoint"}},
		"a wrong replay":  {pages: telling(at(live), at(live)), want: []string{followed + "but its replay socket does not answer"}},
		"a wrong socket":  {pages: telling(at(replay), ""), want: []string{"not followed", "kv_events.endpoint", "kv_events.listen"}},
		"a file":          {pages: telling("ipc:///tmp/events", ""), want: []string{"not followed", "not a TCP port: set kv_events"}},
		"an older engine": {pages: vllm().with("/kv_event_sources", 404), want: []string{"not followed", "set kv_events for the replica"}},
		"configured": {
			pages: telling(at(other), ""), replica: fmt.Sprintf("kv_events: {endpoint: %q, replay_endpoint: %q}", at(live), at(replay)),
			want: []string{followed + "with replay"},
		},
		"connecting out": {pages: vllm(), replica: `kv_events: {listen: "tcp://127.0.0.1:5557"}`, want: []string{"once the engine connects to tcp://127.0.0.1:5557"}},
		"switched off":   {pages: telling(at(live), at(replay)), config: "index: {kv_events: false}", want: []string{"index.kv_events is off"}},
		"SGLang's adapters": {
			pages: sglangTelling.edit("/v1/models", "}]", `},{"id":"sql","parent":"m"}]`), want: []string{"not followed", "LoRA"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := examine(t, load(t, "replicas: [{url: %q, %s}]\n%s", start(t, c.pages).URL, c.replica, c.config))
			if err != nil {
				t.Error(err)
			}
			want(t, out, append([]string{"KV events       ", "!warning"}, c.want...)...)
		})
	}
}
