package config

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// suggestKey says how to fix an unknown key in a section, and which of the section's keys was meant, if one was.
func suggestKey(fields []field, key string) (meant, fix string) {
	var keys []string
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	if before, _, ok := strings.Cut(key, ":"); ok && slices.Contains(keys, before) {
		return before, "put a space after the colon"
	}
	if before, _, ok := strings.Cut(key, "."); ok && slices.Contains(keys, before) {
		return "", "write it indented under " + before + ", without the dot"
	}
	if meant = nearest(key, keys); meant != "" {
		return meant, "did you mean " + meant + "?"
	}
	var longer []string // Such as api_key_file for api_key.
	for _, k := range keys {
		if strings.Contains("_"+k+"_", "_"+key+"_") {
			longer = append(longer, k)
		}
	}
	if len(longer) > 0 {
		return "", "did you mean " + either(longer) + "?"
	}
	if places := homes()[key]; len(places) > 0 {
		return "", "it belongs " + either(places) + ", so check its indentation"
	}
	return "", "the keys here are " + strings.Join(keys, ", ")
}

// homes gives, for each key, the sections that have it.
var homes = sync.OnceValue(func() map[string][]string {
	places := map[string][]string{}
	addHomes(places, reflect.TypeFor[Config](), "")
	return places
})

func addHomes(places map[string][]string, section reflect.Type, path string) {
	place := "under " + path
	if path == "" {
		place = "at the top level"
	}
	for _, f := range fieldsOf(section) {
		places[f.key] = append(places[f.key], place)
		inner := f.Type
		if inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct {
			addHomes(places, inner, child(path, f.key))
		}
	}
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// nearest returns the choice that word is a slip of the hand away from, or "".
func nearest(word string, choices []string) string {
	const longest = 64
	if len(word) > longest {
		return ""
	}
	word = withoutSeparators.Replace(strings.ToLower(word))
	best, bound := "", min(3, max(1, len(word)/3))
	for _, choice := range choices {
		bare := withoutSeparators.Replace(choice)
		if max(len(word)-len(bare), len(bare)-len(word)) > bound {
			continue
		}
		if d := editDistance(word, bare); d <= bound {
			best, bound = choice, d-1
		}
	}
	return best
}

// editDistance counts the bytes to add, drop, change, or swap with a neighbour to turn a into b.
func editDistance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = min(old[j], row[j-1], old[j-1]) + 1
			if a[i-1] == b[j-1] {
				row[j] = min(row[j], old[j-1])
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}

// either gives "a, b or c".
func either(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
