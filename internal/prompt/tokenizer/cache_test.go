package tokenizer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestCacheNeverChangesIDs(t *testing.T) {
	atoms := []string{" ", " ", "\n", "\r\n", ".", "the", "'s", "123", "e\u0301", "\u0338", "\u00a0", "世界。", "in to", "<think>", "\xff"}
	for _, name := range fixtureNames() {
		tok := load(t, fixtures+name)
		const limit = 20_000
		cache := NewCache(tok, limit)
		var users sync.WaitGroup
		for seed := range uint64(4) {
			users.Go(func() {
				random := rand.New(rand.NewPCG(seed%2, 0))
				var text []byte
				for range 40 {
					text = text[:random.IntN(len(text)+1)]
					for range random.IntN(2000) {
						text = append(text, atoms[random.IntN(len(atoms))]...)
					}
					want, _ := tok.Encode(nil, text)
					if got, err := cache.Encode(nil, text); err != nil || !slices.Equal(got, want) {
						t.Errorf("%s, seed %d: the ids differ (%v) for %q", name, seed, err, text)
						return
					}
				}
			})
		}
		users.Wait()
		if held := cache.pieces.Size(); held == 0 || held > limit {
			t.Errorf("%s: holds %d tokens, and may hold %d", name, held, limit)
		}
	}
}

// missesOf encodes text and returns how many of its pieces were not in the cache.
func missesOf(t *testing.T, c *Cache, text []byte) uint64 {
	t.Helper()
	_, before := c.Stats()
	if _, err := c.Encode(nil, text); err != nil {
		t.Fatal(err)
	}
	_, after := c.Stats()
	return after - before
}

func TestCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	tok := load(t, fixtures+"qwen3")
	piece := func(i int) []byte { return fmt.Appendf(nil, "the router reads request %d and counts its tokens", i) }
	ids, _ := tok.Encode(nil, piece(0))
	cache := NewCache(tok, 2*(len(ids)+entryTokens))
	var got []uint64
	for _, i := range []int{0, 1, 0, 2, 0, 1} {
		got = append(got, missesOf(t, cache, piece(i)))
	}
	if want := []uint64{1, 1, 0, 1, 0, 1}; !slices.Equal(got, want) {
		t.Errorf("misses: %v, want %v", got, want)
	}
}

func TestAnEditedTextMostlyHits(t *testing.T) {
	r, words := readRecording(t), load(t, fixtures+"qwen3").Words()
	text := prose(words, 1, 64<<10)
	for _, name := range []string{"Qwen2Tokenizer", "o200k", "deepseek", "Llama-legacy", "prepend", "replace"} {
		tok := r.load(t, name)
		cache := NewCache(tok, 1<<20)
		pieces := missesOf(t, cache, text)
		for place, edited := range map[string][]byte{
			"end":   slices.Concat(text, []byte(" It is noon.")),
			"start": slices.Concat(prose(words, 2, 700), text),
		} {
			if misses := missesOf(t, cache, edited); misses == 0 || misses > pieces/3 {
				t.Errorf("%s: an edit at the %s missed %d of %d pieces", name, place, misses, pieces)
			}
		}
	}
}

func TestPlainAddedTokensDoNotBreakUpAMessage(t *testing.T) {
	tok, err := Load(modelDir(smallFile, `{"added_tokens_decoder":{"4":{"content":"<s>","special":true},
		"5":{"content":"\n","normalized":false},"6":{"content":"<b>","normalized":false}}}`))
	if err != nil {
		t.Fatal(err)
	}
	message := strings.Repeat("ab ab ab ab ab ab ab ab ab<b>ab\n", 20)
	cache := NewCache(tok, 1000)
	missesOf(t, cache, []byte(message+"<s>"+message))
	if hits, misses := cache.Stats(); hits != 1 || misses != 1 {
		t.Errorf("%d hits and %d misses, want one of each", hits, misses)
	}
}

func TestASeenTextAllocatesNothing(t *testing.T) {
	tok := load(t, fixtures+"qwen3")
	cache, text := NewCache(tok, 1<<20), slices.Concat([]byte("<|im_start|>"), prose(tok.Words(), 1, 32<<10), []byte("<|im_end|>\n"))
	ids, _ := cache.Encode(nil, text)
	if n := testing.AllocsPerRun(200, func() { ids, _ = cache.Encode(ids[:0], text) }); n != 0 {
		t.Errorf("%v allocations a call", n)
	}
}
