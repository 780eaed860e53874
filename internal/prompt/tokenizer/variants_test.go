package tokenizer

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/go-json-experiment/json/jsontext"
)

// recording is the output of tests/tokenizers/variants.py.
type recording struct {
	Texts        []string                             `json:"texts"`
	Vocabularies map[string]map[string]jsontext.Value `json:"vocabularies"`
	Variants     []variant                            `json:"variants"`
}

type variant struct {
	Name       string            `json:"name"`
	Vocabulary string            `json:"vocabulary"`
	Files      map[string]string `json:"files"`
	Sums       []uint32          `json:"sums"`
}

func readRecording(tb testing.TB) (r recording) {
	tb.Helper()
	readInto(tb, cmp.Or(os.Getenv("INFERRAIL_TOKENIZER_VARIANTS"), "testdata/variants.json.gz"), &r)
	if len(r.Variants) == 0 || len(r.Texts) == 0 {
		tb.Fatal("the recording is empty")
	}
	return r
}

func (r recording) load(tb testing.TB, name string) *Tokenizer {
	tb.Helper()
	v := r.Variants[slices.IndexFunc(r.Variants, func(v variant) bool { return v.Name == name })]
	dir := fstest.MapFS{}
	for file, content := range v.Files {
		for key, value := range r.Vocabularies[v.Vocabulary] {
			content = strings.Replace(content, `"@`+key+`"`, string(value), 1)
		}
		dir[file] = &fstest.MapFile{Data: []byte(content)}
	}
	t, err := Load(dir)
	if err != nil {
		tb.Fatalf("%s: %v", name, err)
	}
	return t
}

func TestVariantsGiveTheIDsOfTransformers(t *testing.T) {
	r := readRecording(t)
	for _, v := range r.Variants {
		t.Run(v.Name, func(t *testing.T) {
			tok, refused := r.load(t, v.Name), 0
			cache := NewCache(tok, 1<<20)
			before, after := tok.Frame()
			for i, text := range r.Texts {
				for pass, encode := range []func([]uint32, []byte) ([]uint32, error){tok.Encode, cache.Encode, cache.Encode} {
					ids, err := encode(slices.Clone(before), []byte(text))
					if errors.Is(err, ErrPattern) && strings.HasPrefix(v.Name, "regex") {
						refused++
						break
					}
					data, _ := binary.Append(nil, binary.LittleEndian, append(ids, after...))
					if err != nil || crc32.ChecksumIEEE(data) != v.Sums[i] {
						t.Fatalf("text %d, pass %d: %+.300q gave %v, %v", i, pass, text, ids[:min(len(ids), 80)], err)
					}
				}
				if len(text) < 100 {
					checkCuts(t, tok, []byte(text))
					checkBreaks(t, tok, []byte(text))
				}
			}
			if refused > len(r.Texts)/20 {
				t.Errorf("%d of %d texts were refused", refused, len(r.Texts))
			}
		})
	}
}

func checkBreaks(t *testing.T, tok *Tokenizer, text []byte) {
	t.Helper()
	for at := tok.NextBreak(text, 1); at < len(text); at = tok.NextBreak(text, at+1) {
		whole, _ := tok.Encode(nil, text)
		left, _ := tok.Encode(nil, text[:at])
		if got, _ := tok.Encode(left, text[at:]); !slices.Equal(got, whole) {
			t.Fatalf("%+q broken at %d: %v, whole: %v", text, at, got, whole)
		}
	}
}

// checkCuts makes each cut that a Cache could make in a piece.
func checkCuts(t *testing.T, tok *Tokenizer, text []byte) {
	t.Helper()
	s := new(scratch)
	whole, _ := tok.encodePiece(s, nil, text, textStart)
	for i := 1; i < len(text); i++ {
		if !tok.cuts.allows(text, i) {
			continue
		}
		left, _ := tok.encodePiece(s, nil, text[:i], textStart)
		if got, _ := tok.encodePiece(s, left, text[i:], afterCut); !slices.Equal(got, whole) {
			t.Fatalf("%+q cut at %d: %v, whole: %v", text, i, got, whole)
		}
	}
}
