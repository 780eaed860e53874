package tokenizer

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
)

// prose makes sentences and paragraphs from a tokenizer's own words, favouring the common ones.
func prose(words []Word, seed uint64, size int) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	var text []byte
	for len(text) < size {
		text = append(text, words[random.IntN(1+random.IntN(min(len(words), 8000)))].Text...)
		switch n := random.IntN(100); {
		case n < 2:
			text = append(text, ".\n\nNext"...)
		case n < 7:
			text = append(text, '.')
		case n < 12:
			text = append(text, ',')
		}
	}
	return text
}

// conversation makes a chat of about the given number of tokens, in messages of 1 KB, and starts one more message.
func conversation(t *Tokenizer, words []Word, code bool, tokens int) (text []byte) {
	for seed := uint64(0); tokens > 0; seed++ {
		message := prose(words, seed, 1<<10)
		if code {
			message = bytes.ReplaceAll(message, []byte(" s"), []byte("[i] < n;\n\t\t<b>s"))
		}
		ids, _ := t.Encode(nil, message)
		text, tokens = fmt.Appendf(text, "user\n%s%s\n", message, t.SpecialTokens()["eos_token"]), tokens-len(ids)
	}
	return append(text, prose(words, 1<<32, 400)...)
}

func benchmarkTokenizer(b *testing.B, dir string) {
	b.Helper()
	tok := load(b, dir)
	words := tok.Words()
	system := prose(words, 1, 32<<10)
	open, end := tok.SpecialTokens()["bos_token"], tok.SpecialTokens()["eos_token"]
	chat := fmt.Appendf(nil, "%ssystem\n%s%s\nuser\nWhat does the second rule say about this?%s\nassistant\n", open, system, end, end)
	run := func(name string, encode func([]uint32, []byte) ([]uint32, error), text func(i int) []byte) {
		b.Run(name, func(b *testing.B) {
			ids, err := encode(nil, text(0))
			b.SetBytes(int64(len(text(0))))
			b.ReportAllocs()
			for i := 1; b.Loop() && err == nil; i++ {
				ids, err = encode(ids[:0], text(i))
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
	same := func(text []byte) func(int) []byte { return func(int) []byte { return text } }

	run("chat/uncached", tok.Encode, same(chat))
	run("chat/seen", NewCache(tok, 1<<20).Encode, same(chat))
	question := append(bytes.Clone(chat), "What does the rule with this number say? "...)
	question = append(question, make([]byte, 20)...)[:len(question)]
	run("chat/new_question", NewCache(tok, 1<<20).Encode, func(i int) []byte { return strconv.AppendInt(question, int64(i), 10) })
	tail := append(bytes.Clone(system), make([]byte, 20)...)[:len(system)]
	run("text/new_tail", NewCache(tok, 1<<20).Encode, func(i int) []byte { return strconv.AppendInt(tail, int64(i), 10) })

	for _, kind := range []string{"prose", "code"} {
		talk := append(conversation(tok, words, kind == "code", 100_000), make([]byte, 20)...)
		talk = talk[:len(talk)-20]
		cache := NewCache(tok, 1<<22)
		run("next_turn/"+kind, cache.Encode, func(i int) []byte { return strconv.AppendInt(talk, int64(i), 10) })
	}

	letters := bytes.Map(func(r rune) rune {
		if r < 'a' {
			return -1
		}
		return r
	}, prose(words, 2, 2<<20))
	for _, size := range []int{1 << 16, 1 << 20} {
		run(fmt.Sprintf("word/%dKiB", size>>10), tok.Encode, same(letters[:size]))
	}
	for _, c := range [][2]string{
		{"one_letter", "a"}, {"spaces", " "}, {"lines", "\n"}, {"dashes", "-"}, {"digits", "7"}, {"emoji", "🙂"},
		{"marks", "\u0301\u0323"}, {"chinese", "中国"}, {"token_starts", "<|"},
	} {
		run("1MiB/"+c[0], tok.Encode, same(bytes.Repeat([]byte(c[1]), 1<<20/len(c[1]))))
	}
	run("4MiB/prose", tok.Encode, same(prose(words, 3, 4<<20)))
	run("4MiB/long_words", tok.Encode, same(bytes.Repeat(append(letters[:1<<20-1:1<<20-1], ' '), 4)))
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			load(b, dir)
		}
	})
}

func BenchmarkFixture(b *testing.B) { benchmarkTokenizer(b, fixtures+"qwen3") }
