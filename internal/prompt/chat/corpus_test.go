//go:build corpus

package chat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/prompt/jinja"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

func corpusPath(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("INFERRAIL_CORPUS")
	if dir == "" {
		t.Fatal("set INFERRAIL_CORPUS to the corpus folder")
	}
	return filepath.Join(dir, name)
}

func TestCorpusContinuedMessages(t *testing.T) {
	paths, _ := filepath.Glob(corpusPath(t, "templates/*.jinja"))
	total := 0
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".jinja")
		r := newRenderer(t, string(readFile(t, path)), Options{Now: func() time.Time { return time.Date(2026, 3, 7, 9, 5, 4, 0, time.UTC) }})
		for line := range strings.Lines(string(readGzip(t, corpusPath(t, "render/"+name+".jsonl.gz")))) {
			c := parse(t, line)
			if !strings.HasPrefix(c.Get("id").Text(), "continue") {
				continue
			}
			got, err := continueCase(t, r, c.Get("vars"))
			if want := c.Get("continued_text"); string(got) != want.Text() || (err == nil) != isSet(want) {
				t.Errorf("%s %s:\ngot  %q, %v\nwant %q", name, c.Get("id").Text(), got, err, want.Text())
			}
			total++
		}
	}
	if t.Logf("%d cases", total); total == 0 {
		t.Error("no cases")
	}
}

// continueCase takes the tag off a case's last message, and has it continued.
func continueCase(t *testing.T, r *Renderer, vars jsonview.Value) ([]byte, error) {
	var in reader
	var messages []jinja.Value
	kwargs := jinja.NewDict(0)
	for name, v := range in.value(parse(t, strings.ReplaceAll(string(vars.Raw()), continueTag+" ", ""))).Dict().All() {
		if name == "messages" {
			messages = v.Items()
		} else {
			kwargs.Set(name, v)
		}
	}
	kwargs.Set("continue_final_message", jinja.Bool(true))
	return r.apply(nil, new(reader), r.plain, messages, kwargs)
}

func BenchmarkCorpusRender(b *testing.B) {
	for _, name := range []string{"Qwen-Qwen3-0.6B", "meta-llama-Llama-3.1-8B-Instruct"} {
		b.Run(name, func(b *testing.B) {
			benchmarkTemplate(b, string(readFile(b, corpusPath(b, "templates/"+name+".jinja"))))
		})
	}
}
