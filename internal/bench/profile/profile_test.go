package profile_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/sim/engine"
)

// sample is a file that calibrate wrote in the first version of the format. Every release must go on reading it.
const sample = "testdata/v1.yaml"

func sampleText(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile(sample)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func withoutRecord(text string) string {
	kept, _, _ := strings.Cut(text, "measurement:")
	return kept
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "engine.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryPresetIsAnEngineThatRuns(t *testing.T) {
	for _, name := range profile.Presets() {
		p, err := profile.Load(name)
		if err != nil || p.Name != name || p.Engine.Validate() != nil || p.SLO.TTFT <= 0 || p.SLO.TPOT <= 0 {
			t.Errorf("%s: got %+v, %v", name, p, err)
		}
	}
}

func TestOpensTheFirstFormat(t *testing.T) {
	p, err := profile.Load(sample)
	if err != nil {
		t.Fatal(err)
	}
	want := engine.Config{
		BlockSize: 16, NumBlocks: 4096, MaxNumSeqs: 256, MaxNumBatchedTokens: 2048, MaxModelLen: 32768, PrefixCaching: true,
		Latency: engine.Latency{
			PrefillToken: 25 * time.Microsecond, PrefillPairNanos: 0.8, PrefillFixed: 5 * time.Millisecond,
			DecodeToken: 9999200 * time.Nanosecond, DecodeSeq: 200132 * time.Nanosecond,
		},
	}
	if p.Engine != want {
		t.Errorf("got  %+v\nwant %+v", p.Engine, want)
	}
	if len(p.Notes) != 1 || !strings.Contains(p.Notes[0], "max_num_seqs, max_num_batched_tokens") {
		t.Errorf("the notes do not name what was assumed: %q", p.Notes)
	}
}

func TestAnEngineLikeSGLangIsMadeFitToSimulate(t *testing.T) {
	edit := strings.NewReplacer("block_size: 16", "block_size: 1", "kv_cache_tokens: 65520", "kv_cache_tokens: 20001")
	p, err := profile.Load(write(t, edit.Replace(sampleText(t))))
	if err != nil {
		t.Fatal(err)
	}
	if e := p.Engine; e.BlockSize != 16 || e.NumBlocks != 1251 || e.MaxModelLen != 20000 || len(p.Notes) != 3 {
		t.Errorf("got %+v with notes %q", e, p.Notes)
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	text := sampleText(t)
	want, _ := profile.Parse([]byte(text))
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for name, variant := range map[string]string{
		"a BOM and CRLF":     "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":             utf16,
		"document markers":   "---\n" + text + "---\n",
		"no-break spaces":    strings.ReplaceAll(text, " ", "\u00a0"),
		"a quoted number":    strings.Replace(text, "block_size: 16", `block_size: "16"`, 1),
		"no record":          withoutRecord(text),
		"a record that grew": text + "  later_key: 1\n",
	} {
		if got, err := profile.Parse([]byte(variant)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAMistakeIsNamedByFileLineAndKey(t *testing.T) {
	text := sampleText(t)
	for _, tc := range []struct{ old, new, want string }{
		{"calibration/1", "calibration/2", `line 1: the format is "inferrail-calibration/2"`},
		{"format: inferrail-calibration/1", "", `no line says "format:`},
		{text, "", `no line says "format:`},
		{"max_num_seqs: 256", "max_seqs: 256", `line 17: unknown key "engine.max_seqs"`},
		{"max_num_seqs: 256", "max_num_seqs: 256\n  max_num_seqs: 64", "line 18: engine.max_num_seqs is given twice"},
		{"  max_num_seqs: 256\n", "", "engine.max_num_seqs is missing"},
		{"max_num_seqs: 256", "max_num_seqs: 0", `line 17: engine.max_num_seqs is "0", but must be a plain whole number`},
		{"kv_cache_tokens: 65520", "kv_cache_tokens: 65,520", `line 15: engine.kv_cache_tokens is "65,520"`},
		{"kv_cache_tokens: 65520", "kv_cache_tokens: 8", "less than one block"},
		{"fixed_secs: 0.005", "fixed_secs: 5ms", `line 7: cost_model.prefill_fixed_secs is "5ms", but must be a plain number of seconds`},
		{"fixed_secs: 0.005", "fixed_secs: NaN", "line 7: cost_model.prefill_fixed_secs"},
		{"fixed_secs: 0.005", "fixed_secs: -1", "line 7: cost_model.prefill_fixed_secs"},
		{"caching: true", "caching: maybe", "must be true or false"},
		{"  block_size", "\tblock_size", "line 14: not valid YAML"},
		{"assumed: [", "assumed: [colour, ", `assumed lists "colour"`},
		{text, "```yaml\n" + text + "```\n", "line 1: remove the Markdown fence"},
		{text, text + "---\n" + text, "a second document"},
		{text, text + strings.Repeat("#", 1<<20), "over the limit of 1024 KiB"},
	} {
		path := write(t, strings.Replace(text, tc.old, tc.new, 1))
		if _, err := profile.Load(path); err == nil || !strings.HasPrefix(err.Error(), path+": ") || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("with %.40q: got error %v, want one with %q", tc.new, err, tc.want)
		}
	}
}
