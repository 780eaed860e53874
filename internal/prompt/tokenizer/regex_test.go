package tokenizer

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
)

func TestAPatternWithoutAScannerGivesUpRatherThanGuess(t *testing.T) {
	cases := []struct{ regex, text, want string }{
		{`(a|aa)+[bc]`, strings.Repeat("a", 100), "takes too long"},
		{`a*`, "ab", "empty string"},
	}
	if unicode.Version != "16.0.0" {
		// A letter that is new in Unicode 16.0, and one that is new in 17.0.
		cases = append(cases, struct{ regex, text, want string }{`\p{L}+`, "\u1c89\ua7ce", "class differs"})
	}
	for _, c := range cases {
		tok, err := Load(modelDir(strings.Replace(smallFile, byteLevel, splitBy(c.regex), 1), `{}`))
		if err != nil {
			t.Fatal(err)
		}
		got, err := tok.Encode([]uint32{7}, []byte(c.text))
		if !errors.Is(err, ErrPattern) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), c.text) {
			t.Errorf("%s: got %v, want %q and no word of the text", c.regex, err, c.want)
		}
		if !slices.Equal(got, []uint32{7}) {
			t.Errorf("%s: dst became %v", c.regex, got)
		}
	}
}

// FuzzScanners holds each scanner to a regex engine's reading of its pattern.
func FuzzScanners(f *testing.F) {
	sources := []string{
		regexGPT2, regexLlama3, regexQwen2, regexQwen35, regexO200k, regexTekken,
		regexDeepSeekDigits, regexDeepSeekCJK, regexDeepSeekWords,
	}
	var splits []*regexSplit
	for _, source := range sources {
		split, err := newRegexSplit(source, false)
		if err != nil {
			f.Fatal(err)
		}
		split.regex.MatchTimeout = time.Hour
		splits = append(splits, split)
	}
	f.Add("It'S 12345  \n\n/x.y HTTPʰAb'ſ \u0301A\u0301B \x00\x01a 你好かな \r\n \xff!?\n/ ǅ²")
	f.Fuzz(func(t *testing.T, input string) {
		for i, source := range sources {
			scanner, _ := patternFor(source)
			rest, never := []byte(input), time.Now().Add(time.Hour)
			err := splits[i].each(rest, &never, func(word []byte) error {
				if n := scanner.wordLen(rest); n != len(word) {
					t.Fatalf("%#q: the first word of %+q is %+q, want %+q", source, rest, rest[:n], word)
				}
				rest = rest[len(word):]
				return nil
			})
			if err == nil && len(rest) > 0 {
				t.Fatalf("%#q: the regex left %+q", source, rest)
			}
		}
	})
}
