package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
)

func load(tb testing.TB, dir string) *Tokenizer {
	tb.Helper()
	t, err := Load(os.DirFS(dir))
	if err != nil {
		tb.Fatal(err)
	}
	return t
}

func read(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := ReadFile(os.DirFS(filepath.Dir(path)), filepath.Base(path))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func readInto(tb testing.TB, path string, v any) {
	tb.Helper()
	if err := json.Unmarshal(read(tb, path), v); err != nil {
		tb.Fatal(err)
	}
}

// checkCases compares tok with what transformers made of some texts: without a cache, then with it cold and warm.
func checkCases(t *testing.T, tok *Tokenizer, path string) {
	t.Helper()
	cache, count := NewCache(tok, 1<<20), 0
	before, after := tok.Frame()
	for line := range bytes.Lines(read(t, path)) {
		var c struct {
			Text    string   `json:"text"`
			IDs     []uint32 `json:"ids"`
			Special []uint32 `json:"ids_special"`
		}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		count++
		for pass, encode := range []func([]uint32, []byte) ([]uint32, error){tok.Encode, cache.Encode, cache.Encode} {
			if got, err := encode(nil, []byte(c.Text)); err != nil || !slices.Equal(got, c.IDs) {
				t.Fatalf("line %d, pass %d: %+.300q\n got %.300s, %v\nwant %.300s", count, pass, c.Text, fmt.Sprint(got), err, fmt.Sprint(c.IDs))
			}
		}
		if c.Special != nil && !slices.Equal(slices.Concat(before, c.IDs, after), c.Special) {
			t.Fatalf("line %d: the frame is %v and %v, want %v", count, before, after, c.Special)
		}
	}
	if count == 0 {
		t.Fatalf("%s has no cases", path)
	}
}

const fixtures = "../testdata/models/"

func fixtureNames() []string { return []string{"qwen3", "llama", "gpt2"} }

func TestTextsGiveTheIDsOfTransformers(t *testing.T) {
	for _, name := range fixtureNames() {
		t.Run(name, func(t *testing.T) { checkCases(t, load(t, fixtures+name), fixtures+name+"/texts.jsonl.gz") })
	}
}

func TestWordsStayThemselvesWhenJoined(t *testing.T) {
	for _, name := range fixtureNames() {
		tok := load(t, fixtures+name)
		var text []byte
		var want []uint32
		for _, a := range tok.Words() {
			for _, b := range tok.Words() {
				text, want = append(text, a.Text+b.Text...), append(want, a.ID, b.ID)
			}
		}
		if got, _ := tok.Encode(nil, text); len(want) < 100 || !slices.Equal(got, want) {
			t.Errorf("%s: %d words gave %d ids, or other ones", name, len(want), len(got))
		}
	}
}

func TestAWordOverTheLimitIsRefused(t *testing.T) {
	tok := load(t, fixtures+"llama")
	text := append([]byte("a few words<|im_end|>"), bytes.Repeat([]byte("z"), MaxWordBytes+1)...)
	for _, encode := range []func([]uint32, []byte) ([]uint32, error){tok.Encode, NewCache(tok, 100).Encode} {
		if got, err := encode([]uint32{7}, text); !errors.Is(err, ErrLongWord) || !slices.Equal(got, []uint32{7}) {
			t.Errorf("got %d ids and %v", len(got), err)
		}
	}
}
