package tokenizer

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// class is a set of the kinds of character that split patterns tell apart. A character is of exactly one kind.
type class uint8

const (
	classOther class = 1 << iota
	classSpace
	classUpper
	classLower
	classCaseless
	classMark
	classNumber

	classLetter = classUpper | classLower | classCaseless
)

// Package unicode follows the Go release, while ids must follow the Unicode 16.0 of Hugging Face's regex engine.
//
//go:embed classes.txt
var classRuns string

type classTable [unicode.MaxRune + 1]class

var loadClasses = sync.OnceValue(func() *classTable {
	const names = "._UlLMN" // in the order of the constants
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
			start, _ := strconv.ParseInt(run[:len(run)-1], 16, 32) // the file is generated, and tested
			fill(int(start))
			current = 1 << strings.IndexByte(names, run[len(run)-1])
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
	r, size := utf8.DecodeRune(text[i:])
	return t[r], size
}

// skip returns where the run of characters in set that starts at text[i] ends.
func (t *classTable) skip(text []byte, i int, set class) int {
	for i < len(text) {
		r, size := rune(text[i]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeRune(text[i:])
		}
		if t[r]&set == 0 {
			break
		}
		i += size
	}
	return i
}
