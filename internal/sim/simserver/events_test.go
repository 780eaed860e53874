package simserver_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/sim/simserver"
	"github.com/inferrail/inferrail/internal/wire/kvevent"
	"github.com/inferrail/inferrail/internal/wire/zmtp"
)

const rankHeader = "X-data-parallel-rank"

// publishing is instant with events and replays on free ports.
func publishing() simserver.Config {
	config, free := instant(), zmtp.Endpoint{Network: "tcp", Host: "127.0.0.1"}
	config.KVEvents.Endpoint, config.KVEvents.ReplayEndpoint = free, free
	return config
}

// replayed returns all of a rank's events so far.
func (s *sim) replayed(rank int) (events []kvevent.Event) {
	s.t.Helper()
	err := kvevent.Replay(s.t.Context(), s.Publisher(rank).Config().ReplayEndpoint, 0, func(_ uint64, payload []byte) error {
		batch, err := new(kvevent.Decoder).Decode(payload)
		if err == nil {
			equal(s.t, "a batch's rank", batch.Rank, rank)
			events = append(events, batch.Events...)
		}
		return err
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return events
}

func TestEventsAddUpToEachTier(t *testing.T) {
	for _, described := range []bool{false, true} {
		config := publishing()
		config.Engine.NumBlocks, config.Engine.MaxModelLen, config.KVEvents.SelfDescribing = 20, 256, described
		config.Engine.Offload.CPUBlocks, config.Engine.Offload.DiskBlocks = 30, 50
		s := start(t, config)
		for i := range 40 {
			equal(t, "status", s.post(completionPath, completion(1000*(i*i%17), 96+i%2*20, `,"max_tokens":20`)).status, 200)
		}
		held := map[string][]uint64{}
		for _, e := range s.replayed(0) {
			if e.Type == kvevent.Stored {
				held[e.Medium] = append(held[e.Medium], e.Hashes...)
				equal(t, "tokens in a store", len(e.Tokens) > 0, described || e.Medium == "GPU")
				continue
			}
			for _, id := range e.Hashes {
				i := slices.Index(held[e.Medium], id)
				held[e.Medium] = slices.Delete(held[e.Medium], i, i+1)
			}
		}
		for tier, medium := range []string{"GPU", "CPU", "STORAGE"} {
			if got, want := slices.Sorted(slices.Values(held[medium])), s.Held(0, kv.Tier(tier)); len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("%s: the events leave %x, and the engine holds %x", medium, got, want)
			}
		}
		matches(t, s.attempt(http.MethodGet, "/metrics", ""), `by_source_total\{[^}]*source="disk"\} [1-9]`)
	}
}

func TestEventsShowSaltsAdaptersAndImages(t *testing.T) {
	config := publishing()
	config.Adapters = []simserver.Adapter{{Name: "sql", Path: "/sql"}}
	s := start(t, config)
	s.post(completionPath, completion(1, 33, `,"max_tokens":1,"model":"sql","cache_salt":"pepper"`))
	for _, url := range []string{"a", "b"} {
		s.post(chatPath, `{"max_tokens":1,"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"`+url+`"}}]}]}`)
	}
	events := s.replayed(0)
	equal(t, "stores", len(events), 3)
	text, a, b := events[0], events[1], events[2]
	equal(t, "salt and adapter", text.Salt+" "+text.LoRAName, "pepper sql")
	equal(t, "hashes", slices.Equal(text.Hashes, s.BlockIDs("sql", "pepper", text.Tokens)), true)
	equal(t, "two images have the same tokens", slices.Equal(a.Tokens, b.Tokens), true)
	equal(t, "blocks of an image", len(a.Extra), simserver.ImageTokens/16)
	for i := range a.Extra {
		equal(t, "two images have the same extra key", a.Extra[i] == b.Extra[i], false)
	}
}

func TestRanksHaveTheirOwnCachesAndTakeTurns(t *testing.T) {
	config := publishing()
	config.DataParallelSize = 3
	s := start(t, config)
	body := completion(1, 33, `,"max_tokens":1`)
	for _, rank := range []string{"2", "2", "", "x", ""} {
		s.post(completionPath, body, rankHeader, rank)
	}
	var served []string
	for _, sequence := range s.History() {
		served = append(served, fmt.Sprint(sequence.Rank, ":", sequence.CachedTokens))
	}
	equal(t, "ranks and hits", strings.Join(served, " "), "2:0 2:32 0:0 1:0 2:32")
	equal(t, "a rank that is not there", s.post(completionPath, body, rankHeader, "3").status, 400)
	metrics, sources := s.attempt(http.MethodGet, "/metrics", ""), s.attempt(http.MethodGet, "/kv_event_sources", "")
	equal(t, "headers of a family", strings.Count(metrics, "# TYPE vllm:prefix_cache_hits_total"), 1)
	for rank, hits := range []int{0, 0, 64} {
		equal(t, "stores", len(s.replayed(rank)), 1)
		matches(t, metrics, fmt.Sprintf(`vllm:prefix_cache_hits_total\{engine="%d",model_name="m"\} %d\.0`, rank, hits))
		matches(t, metrics, fmt.Sprintf(`engine="%d",kv_cache_size_tokens="65536".*num_gpu_blocks="12288"`, rank))
		matches(t, sources, fmt.Sprintf(`"%d":\{[^}]*"endpoint":"%s"`, rank, s.Publisher(rank).Config().Endpoint))
	}
}

func TestSGLangTellsOfItsFirstPortAndAnnouncesFlushesAtOnce(t *testing.T) {
	config := publishing()
	config.Manner, config.DataParallelSize = simserver.SGLang, 2
	s := start(t, config)
	port := s.Publisher(0).Config().Endpoint.Port
	equal(t, "the second rank's port", s.Publisher(1).Config().Endpoint.Port, port+1)
	s.post(completionPath, completion(1, 33, `,"max_tokens":1`), rankHeader, "1")
	s.script(
		exchange{"GET /server_info", "", fmt.Sprintf(`"dp_size":2,"endpoint_host":"127.0.0.1","endpoint_port_base":%d`, port)},
		exchange{"GET /metrics", "", `sglang:num_running_reqs\{dp_rank="1"`},
		exchange{"POST /flush_cache", "", `^200`},
	)
	var types []string
	for _, e := range s.replayed(1) {
		types = append(types, e.Type.String())
	}
	equal(t, "events", fmt.Sprint(types), "[AllBlocksCleared BlockStored AllBlocksCleared]")
}

func TestFaultsLoseOrSpoilBatches(t *testing.T) {
	s := start(t, publishing())
	conn, err := zmtp.Dial(t.Context(), s.Publisher(0).Config().Endpoint, zmtp.Sub, zmtp.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	equal(t, "subscribing", conn.Subscribe(""), nil)
	equal(t, "being heard", s.Publisher(0).AwaitSubscribers(t.Context(), 1), nil)
	for i, fault := range []simserver.Fault{simserver.DropEvents, simserver.SilentEvents, simserver.CorruptEvents, 0} {
		s.Enable(fault)
		s.post(completionPath, completion(100*i, 33, `,"max_tokens":1`))
		s.Disable(fault)
	}
	for _, want := range []string{"1 false", "2 true"} {
		frames, err := conn.Recv()
		equal(t, "receiving", err, nil)
		seq, payload, _ := kvevent.ParseMessage(frames)
		_, err = new(kvevent.Decoder).Decode(payload)
		equal(t, "number and soundness", fmt.Sprint(seq, " ", err == nil), want)
	}
	s.Enable(simserver.NoEventSources)
	s.script(exchange{"GET /kv_event_sources", "", `^404`})
}
