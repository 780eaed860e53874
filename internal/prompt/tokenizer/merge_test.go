package tokenizer

import (
	"bytes"
	"slices"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
	"pgregory.net/rapid"
)

// mergeNaively is BPE by its definition.
func mergeNaively(b *bpe, spelled []uint32) []uint32 {
	ids := slices.Clone(spelled)
	for {
		at, best := -1, merge{rank: noRank}
		for i := 1; i < len(ids); i++ {
			if m := b.merges.get(ids[i-1], ids[i]); m.rank < best.rank {
				at, best = i, m
			}
		}
		if at < 0 {
			return ids
		}
		ids = slices.Replace(ids, at-1, at+1, best.id)
	}
}

// The ranks are in any order, and the windows so narrow that they often fail to fit together.
func TestEveryWayOfMergingAgrees(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const letters = 3
		ranks := rapid.Permutation([]uint32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}).Draw(t, "ranks")
		b := &bpe{merges: newMergeTable(len(ranks))}
		for i, rank := range ranks {
			older := rapid.Uint32Range(0, letters+uint32(i)-1)
			b.merges.set(older.Draw(t, "left"), older.Draw(t, "right"), merge{rank, letters + uint32(i)})
		}
		for _, length := range []int{2, 9, maxShortWord, maxShortWord + 1, 300} {
			spelled := rapid.SliceOfN(rapid.Uint32Range(0, letters-1), length, length).Draw(t, "word")
			want := append([]uint32{99}, mergeNaively(b, spelled)...)
			if got := b.merge([]uint32{99}, spelled, new(scratch)); !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
			for window := 2; window < 20; window++ {
				if got := b.mergeLong([]uint32{99}, spelled, window, new(scratch)); !slices.Equal(got, want) {
					t.Fatalf("window %d: got %v, want %v", window, got, want)
				}
			}
		}
	})
}

// FuzzEncode checks what holds for any text: no cut changes an id, the short cuts give what plain merging does, and
// NFC is that of package norm wherever the two are meant to agree.
func FuzzEncode(f *testing.F) {
	r := readRecording(f)
	var all []*Tokenizer
	for i, v := range r.Variants {
		all = append(all, r.load(f, v.Name))
		f.Add(uint(i), "It's 12345  \n\nx. e\u0323\u0301 \u1100\u1161\u11a8 \r\n \xff'LL <b>\u0338 ▁ <s>\n/你好")
	}
	old := rangetable.Assigned("9.0.0")
	f.Fuzz(func(t *testing.T, which uint, input string) {
		text, tok := []byte(input[:min(len(input), 200)]), all[which%uint(len(all))]
		if _, err := tok.Encode(nil, text); err != nil && tok.stages[0].regex == nil {
			t.Fatal(err)
		}
		checkCuts(t, tok, text)
		var stages []stage
		if tok.bpe.chars != nil && !tok.bpe.chars.splitsAtSpace {
			stages = tok.stages
		}
		if spaced := appendWithSpaces(nil, text); len(text) > 0 {
			got, _ := tok.encodeWords(new(scratch), nil, spaced, stages)
			if want := mergeNaively(tok.bpe, tok.bpe.spell(nil, spaced)); !slices.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
		got, want := loadNormalizer().normalize(new(scratch), text), norm.NFC.Bytes(text)
		differs := func(r rune) bool { return r >= utf8.RuneError || r == 0x34F || !unicode.Is(old, r) }
		if !bytes.ContainsFunc(text, differs) && !bytes.ContainsFunc(want, differs) && !bytes.Equal(got, want) {
			t.Fatalf("NFC gave %+q, want %+q", got, want)
		}
	})
}
