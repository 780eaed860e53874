package probe

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const vllmPage = `# TYPE vllm:num_requests_running gauge
process_start_time_seconds 1.7e+09
vllm:num_requests_running{engine="0",model_name="m"} 3.0
vllm:num_requests_waiting{engine="0",model_name="m"} 2.0
vllm:num_requests_waiting_by_reason{engine="0",model_name="m",reason="capacity"} 2.0
vllm:kv_cache_usage_perc{engine="0",model_name="m"} 0.25
vllm:prefix_cache_queries_total{engine="0",model_name="m"} 1000.0
vllm:prefix_cache_hits_total{engine="0",model_name="m"} 600.0
vllm:external_prefix_cache_hits_total{engine="0",model_name="m"} 50.0
vllm:cache_config_info{block_size="16",enable_prefix_caching="True",engine="0",mamba_block_size="None",num_gpu_blocks="101"} 1.0
`

const sglangPage = `sglang:num_running_reqs{dp_rank="0",pp_rank="0",priority="",tp_rank="0"} 4.0
sglang:num_running_reqs{dp_rank="0",pp_rank="0",priority="1",tp_rank="0"} 9.0
sglang:num_running_reqs{dp_rank="0",pp_rank="1",priority="",tp_rank="0"} 4.0
sglang:num_running_reqs{dp_rank="1",pp_rank="0",priority="",tp_rank="2"} 0.0
sglang:num_running_reqs{dp_rank="1",pp_rank="0",priority="",tp_rank="1"} 1.0
sglang:num_queue_reqs{dp_rank="0",pp_rank="0"} 7.0
sglang:num_queue_reqs{dp_rank="0",pp_rank="1"} 7.0
sglang:num_queue_reqs{dp_rank="1",pp_rank="0"} 1.0
sglang:token_usage{dp_rank="0",pp_rank="0"} 0.5
sglang:token_usage{dp_rank="0",pp_rank="1"} 0.5
sglang:token_usage{dp_rank="1",pp_rank="0"} 0.25
sglang:max_total_num_tokens{dp_rank="0",pp_rank="0"} 1000.0
sglang:max_total_num_tokens{dp_rank="0",pp_rank="1"} 1000.0
sglang:max_total_num_tokens{dp_rank="1",pp_rank="0"} 1000.0
sglang:page_size{dp_rank="0"} 64.0
sglang:page_size{dp_rank="1"} 64.0
sglang:prompt_tokens_total{is_streaming="true"} 700.0
sglang:prompt_tokens_total{is_streaming="false"} 300.0
sglang:cached_tokens_total{cache_source="device"} 400.0
sglang:cached_tokens_total{cache_source="host"} 100.0
`

func TestLoadIsFoldedFromThePage(t *testing.T) {
	edit := func(page string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(page) }
	vllm := func(change func(*Load)) Load {
		load := Load{
			Engine: VLLM, Ranks: 1, Running: 3, Waiting: 2, KVUsage: 0.25, BlockSize: 16, CapacityTokens: 1600,
			PrefixQueries: 1000, PrefixHits: 600, StartTime: 1.7e9,
		}
		change(&load)
		return load
	}
	same := vllm(func(*Load) {})
	oldNames := edit(vllmPage, "vllm:kv_cache", "vllm:gpu_cache", "vllm:prefix", "vllm:gpu_prefix")
	twoRanks := edit(vllmPage+edit(vllmPage, `engine="0"`, `engine="1"`, "0.25", "0.75"), `"101"`, `"202"`)
	doubled := func(capacity int) Load {
		return vllm(func(l *Load) {
			l.Ranks, l.Running, l.Waiting, l.KVUsage, l.PrefixQueries, l.PrefixHits = 2, 6, 4, 0.5, 2000, 1200
			l.CapacityTokens = capacity
		})
	}
	sleepStates := func(awake, offloaded int) string {
		return fmt.Sprintf("vllm:engine_sleep_state{sleep_state=\"awake\"} %d\n"+
			"vllm:engine_sleep_state{sleep_state=\"weights_offloaded\"} %d\n", awake, offloaded)
	}
	for name, c := range map[string]struct {
		page string
		want Load
	}{
		"vLLM":           {vllmPage, same},
		"old names":      {oldNames, same},
		"both names":     {vllmPage + "vllm:gpu_cache_usage_perc 0.9\nvllm:gpu_prefix_cache_hits_total 600\n", same},
		"two ranks":      {twoRanks, doubled(3200)},
		"hybrid ranks":   {edit(twoRanks, "num_gpu", `kv_cache_size_tokens="416",num_gpu`), doubled(800)},
		"size is None":   {edit(vllmPage, "num_gpu", `kv_cache_size_tokens="None",num_gpu`), same},
		"blocks is None": {edit(vllmPage, `"101"`, `"None"`), vllm(func(l *Load) { l.CapacityTokens = 0 })},
		"caching off":    {edit(vllmPage, "True", "False"), vllm(func(l *Load) { l.PrefixCachingOff = true })},
		"the cache labels that vLLM 0.32 gave for 728 blocks of 32": {
			edit(vllmPage, `block_size="16"`, `_block_size_resolved="True",block_size="32",hash_block_size="None"`,
				`num_gpu_blocks="101"`, `kv_cache_size_tokens="23296",num_gpu_blocks="728",num_gpu_blocks_override="None"`),
			vllm(func(l *Load) { l.BlockSize, l.CapacityTokens = 32, 727*32 }),
		},
		"awake":  {vllmPage + sleepStates(1, 0), same},
		"asleep": {vllmPage + sleepStates(0, 1), vllm(func(l *Load) { l.Asleep = true })},
		"SGLang with a rank that has yet to report": {
			"sglang:num_running_reqs{dp_rank=\"0\"} 1\nsglang:num_queue_reqs{dp_rank=\"0\"} 0\nsglang:token_usage{dp_rank=\"0\"} 0.5\n" +
				"sglang:max_total_num_tokens{dp_rank=\"0\"} 10\nsglang:max_total_num_tokens{dp_rank=\"1\"} 10\n",
			Load{Engine: SGLang, Ranks: 2, Running: 1, KVUsage: 0.25, CapacityTokens: 20},
		},
		"gauges alone": {
			"vllm:num_requests_running 1\nvllm:num_requests_waiting 0\nvllm:gpu_cache_usage_perc 1.01\n",
			Load{Engine: VLLM, Ranks: 1, Running: 1, KVUsage: 1},
		},
		"SGLang with ranks, stages and priorities": {sglangPage, Load{
			Engine: SGLang, Ranks: 2, Running: 5, Waiting: 8, KVUsage: 0.375, BlockSize: 64, CapacityTokens: 2000,
			PrefixQueries: 1000, PrefixHits: 500, Progress: 1000,
		}},
		"SGLang with its page size in a label": {
			"sglang:num_running_reqs 1\nsglang:num_queue_reqs 2\nsglang:token_usage 0\nsglang:cache_config_info{page_size=\"1\"} 1\n",
			Load{Engine: SGLang, Ranks: 1, Running: 1, Waiting: 2, BlockSize: 1},
		},
	} {
		c.want.PageBytes = len(c.page)
		if got, err := parseLoad([]byte(c.page)); got != c.want || err != nil {
			t.Errorf("%s: %v\ngot  %+v\nwant %+v", name, err, got, c.want)
		}
	}
}

func TestProgressIsLiveOnlyWhereTokensCountAsTheyAreMade(t *testing.T) {
	const finished = "sglang:generation_tokens_total 20\n"
	for page, want := range map[string]Load{
		vllmPage: {},
		vllmPage + "vllm:prompt_tokens_total 0\nvllm:generation_tokens_total 0\n": {ProgressIsLive: true},
		vllmPage + `vllm:prompt_tokens_total{engine="0"} 100
vllm:prompt_tokens_total{engine="1"} 200
vllm:prompt_tokens_created{engine="1"} 1.7e9
vllm:generation_tokens_total{engine="0"} 7
`: {Progress: 307, ProgressIsLive: true},
		vllmPage + "vllm:generation_tokens_total NaN\n": {},
		sglangPage + finished:                           {Progress: 1020},
		sglangPage + finished + `sglang:realtime_tokens_total{mode="decode"} 30
sglang:realtime_tokens_total{mode="prefill_compute"} 600
`: {Progress: 630, ProgressIsLive: true},
	} {
		if got, err := parseLoad([]byte(page)); err != nil || got.Progress != want.Progress || got.ProgressIsLive != want.ProgressIsLive {
			t.Errorf("got %+v, %v; want %v and %v from\n%s", got, err, want.Progress, want.ProgressIsLive, page)
		}
	}
}

func TestAnUnreadablePageIsNeverAnIdleEngine(t *testing.T) {
	for page, want := range map[string]string{
		"":                               "--disable-log-stats",
		"<html>welcome</html>":           "no load metrics",
		"process_start_time_seconds 1\n": "no load metrics",
		strings.Replace(vllmPage, "kv_cache_usage_perc", "kv_usage", 1):   "lacks vllm:kv_cache_usage_perc",
		strings.Replace(vllmPage, "requests_waiting{", "queued{", 1):      "lacks vllm:num_requests_waiting",
		strings.ReplaceAll(sglangPage, "num_running_reqs", "running"):     "lacks sglang:num_running_reqs",
		strings.Replace(vllmPage, "3.0", "NaN", 1):                        "vllm:num_requests_running an impossible value",
		strings.Replace(sglangPage, "7.0", "-7.0", 1):                     "sglang:num_queue_reqs an impossible value",
		vllmPage[:strings.Index(vllmPage, "enable_prefix_caching=\"T")+3]: "line 10: vllm:cache_config_info has malformed labels",
	} {
		if got, err := parseLoad([]byte(page)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %+v, %v; want %q", got, err, want)
		}
	}
}

func TestSGLangsRepeatsAndPartsCountOnceInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Load{Engine: SGLang, Ranks: rapid.IntRange(1, 8).Draw(t, "ranks"), KVUsage: 0.5}
		stages := rapid.IntRange(1, 4).Draw(t, "stages")
		var lines []string
		for rank := range want.Ranks {
			running, waiting := rapid.IntRange(0, 300).Draw(t, "running"), rapid.IntRange(0, 300).Draw(t, "waiting")
			want.Running, want.Waiting = want.Running+running, want.Waiting+waiting
			for stage := range stages {
				add := func(name, priority string, value any) {
					lines = append(lines, fmt.Sprintf(`sglang:%s{dp_rank="%d",pp_rank="%d",priority="%s"} %v`, name, rank, stage, priority, value))
				}
				add("num_running_reqs", "", running)
				add("num_running_reqs", "5", running/2)
				add("num_queue_reqs", "", waiting)
				add("token_usage", "", 0.5)
			}
		}
		page := strings.Join(rapid.Permutation(lines).Draw(t, "order"), "\n")
		want.PageBytes = len(page)
		if got, err := parseLoad([]byte(page)); got != want || err != nil {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

func FuzzPages(f *testing.F) {
	f.Add([]byte(vllmPage))
	f.Add([]byte(sglangPage))
	f.Add([]byte(modelList))
	f.Fuzz(func(t *testing.T, page []byte) {
		if l, err := parseLoad(page); err == nil {
			sum := l.PrefixHits + l.PrefixQueries + l.StartTime + l.KVUsage + l.Progress
			if l.Ranks < 1 || min(l.Running, l.Waiting, l.BlockSize, l.CapacityTokens) < 0 || l.KVUsage < 0 || l.KVUsage > 1 ||
				math.IsNaN(sum) || math.IsInf(sum, 0) {
				t.Fatalf("%q gave %+v", page, l)
			}
		}
		cards, _ := parseModels(page)
		for _, card := range cards {
			if card.ID == "" || card.MaxModelLen < 0 || card.Raw[0] != '{' {
				t.Fatalf("%q gave %+v", page, card)
			}
		}
	})
}
