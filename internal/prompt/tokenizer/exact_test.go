package tokenizer

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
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
				t.Fatalf("line %d, pass %d: %+.300q\n got %.80v, %v\nwant %.80v", count, pass, c.Text, got, err, c.IDs)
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

// FuzzEncode checks what holds for any text: a cut that the pattern allows changes no id, both ways of merging agree,
// and NFC is that of package norm wherever the two are meant to agree.
func FuzzEncode(f *testing.F) {
	f.Add("It's 12345  \n\nx. e\u0323\u0301 \u1100\u1161\u11a8 \r\n \xff'LL <think>\u0338")
	var all []*Tokenizer
	for _, name := range fixtureNames() {
		all = append(all, load(f, fixtures+name))
	}
	old := rangetable.Assigned("9.0.0")
	f.Fuzz(func(t *testing.T, input string) {
		text := []byte(input[:min(len(input), 200)])
		for _, tok := range all {
			whole, _ := tok.encodePiece(nil, text)
			for i := 1; i < len(text) && len(tok.addedLate.spaced) == 0; i++ {
				if !tok.pattern.cutsAt(text, i) {
					continue
				}
				left, _ := tok.encodePiece(nil, text[:i])
				if got, _ := tok.encodePiece(left, text[i:]); !slices.Equal(got, whole) {
					t.Fatalf("cut at %d: %v, whole: %v", i, got, whole)
				}
			}
			if _, err := tok.Encode(nil, text); err != nil {
				t.Fatal(err)
			}
			var s scratch
			tok.bpe.spell(&s, text)
			if short, long := tok.bpe.mergeShort(nil, slices.Clone(s.symbols)), tok.bpe.mergeLong(nil, &s); !slices.Equal(short, long) {
				t.Fatalf("by search: %v, by queue: %v", short, long)
			}
		}
		got, want := loadNormalizer().normalize(new(scratch), text), norm.NFC.Bytes(text)
		differs := func(r rune) bool { return r >= utf8.RuneError || r == 0x34F || !unicode.Is(old, r) }
		if !bytes.ContainsFunc(text, differs) && !bytes.ContainsFunc(want, differs) && !bytes.Equal(got, want) {
			t.Fatalf("NFC gave %+q, want %+q", got, want)
		}
	})
}
