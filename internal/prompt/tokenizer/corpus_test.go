//go:build corpus

package tokenizer

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

func corpusDir(tb testing.TB, below ...string) string {
	tb.Helper()
	dir := os.Getenv("INFERRAIL_CORPUS")
	if dir == "" {
		tb.Fatal("set INFERRAIL_CORPUS to the corpus folder")
	}
	return filepath.Join(dir, filepath.Join(below...))
}

func corpusNames() []string {
	return []string{"qwen3", "llama3_1", "deepseek_v3", "gptoss", "gemma3", "llama2"}
}

func TestCorpusTextsGiveTheIDsOfTransformers(t *testing.T) {
	for _, name := range corpusNames() {
		t.Run(name, func(t *testing.T) {
			tok := load(t, corpusDir(t, "tokenizers", name))
			checkCases(t, tok, corpusDir(t, "encode", name+".jsonl.gz"))
		})
	}
}

func TestCorpusUnicodeTables(t *testing.T) {
	var want struct {
		Classes map[string][][2]rune `json:"classes"`
		Inert   [][2]rune            `json:"nfc_inert"`
	}
	readInto(t, corpusDir(t, "unicode.json.gz"), &want)
	expected := new(classTable)
	for name, c := range map[string]class{
		`\s`: classSpace, `\p{Lu}`: classUpper, `\p{Lt}`: classTitle, `\p{Ll}`: classLower,
		`\p{Lm}`: classModifier, `\p{Lo}`: classOtherLetter, `\p{M}`: classMark, `\p{N}`: classNumber,
		`\p{P}`: classPunct, `\p{S}`: classSymbol,
	} {
		for _, span := range want.Classes[name] {
			for r := span[0]; r <= span[1]; r++ {
				expected[r] = c
			}
		}
	}
	nfc := loadNormalizer()
	for r := range rune(unicode.MaxRune + 1) {
		if got := loadClasses()[r]; got&max(expected[r], classOther) == 0 {
			t.Fatalf("%U is of class %b, want %b", r, got, expected[r])
		}
		if !utf8.ValidRune(r) || norm.Version != "15.0.0" {
			continue
		}
		props := norm.NFD.PropertiesString(string(r))
		inert := slices.ContainsFunc(want.Inert, func(span [2]rune) bool { return span[0] <= r && r <= span[1] })
		known := nfc.order[r] != 0 || nfc.parts[r] != nil
		if known != ((props.CCC() != 0 || props.Decomposition() != nil) && !inert) {
			t.Fatalf("%U: known to NFC is %t, and inert is %t", r, known, inert)
		}
	}
}

func BenchmarkCorpus(b *testing.B) {
	for _, name := range corpusNames() {
		b.Run(name, func(b *testing.B) { benchmarkTokenizer(b, corpusDir(b, "tokenizers", name)) })
	}
}
