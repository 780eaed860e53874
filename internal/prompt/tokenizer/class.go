package tokenizer

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// class is a set of the kinds of character that split patterns tell apart. A character is of exactly one kind, and
// may have flags besides.
type class uint16

const (
	classOther class = 1 << iota
	classSpace
	classUpper
	classTitle
	classLower
	classModifier
	classOtherLetter
	classMark
	classDecimal
	classOtherNumber
	classPunct
	classSymbol

	flagWord    // beside it, an added token is not a single word
	flagNumeric // the Digits pre-tokenizer splits it off; its tables are not those of the regex engine

	classCaseless = classModifier | classOtherLetter
	classLetter   = classUpper | classTitle | classLower | classCaseless
	classNumber   = classDecimal | classOtherNumber
	classSign     = classOther | classMark | classPunct | classSymbol // [^\s\p{L}\p{N}]
)

// Package unicode follows the Go release, while ids must follow the Unicode 16.0 of Hugging Face's regex engine.
//
//go:embed classes.txt
var classRuns string

type classTable [unicode.MaxRune + 1]class

var loadClasses = sync.OnceValue(func() *classTable {
	const names = "._UTlmLMDNPSwn" // in the order of the constants
	table := new(classTable)
	from, current := 0, classOther
	fill := func(to int) {
		for ; from < to; from++ {
			table[from] = current
		}
	}
	for line := range strings.Lines(classRuns) {
		if line[0] == '#' {
			continue
		}
		for run := range strings.FieldsSeq(line) {
			hex := strings.TrimRight(run, names)
			start, _ := strconv.ParseInt(hex, 16, 32) // the file is generated, and tested
			fill(int(start))
			current = 0
			for _, name := range run[len(hex):] {
				current |= 1 << strings.IndexRune(names, name)
			}
		}
	}
	fill(len(table))
	return table
})

// at returns the class and the length of the character at text[i], or zeros at the end of text.
func (t *classTable) at(text []byte, i int) (class, int) {
	if i >= len(text) {
		return 0, 0
	}
	if c := text[i]; c < utf8.RuneSelf {
		return t[c], 1
	}
	r, size := utf8.DecodeRune(text[i:])
	return t[r], size
}

// before returns the class and the length of the character that ends at text[i], or zeros at the start of text.
func (t *classTable) before(text []byte, i int) (class, int) {
	if i == 0 {
		return 0, 0
	}
	r, size := utf8.DecodeLastRune(text[:i])
	return t[r], size
}

// skip returns where the run of characters in set that starts at text[i] ends.
func (t *classTable) skip(text []byte, i int, set class) int {
	for i < len(text) {
		if c := text[i]; c < utf8.RuneSelf {
			if t[c]&set == 0 {
				break
			}
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if t[r]&set == 0 {
			break
		}
		i += size
	}
	return i
}

// skipUpTo is skip for at most limit characters.
func (t *classTable) skipUpTo(text []byte, i int, set class, limit int) int {
	for range limit {
		c, size := t.at(text, i)
		if c&set == 0 {
			break
		}
		i += size
	}
	return i
}
