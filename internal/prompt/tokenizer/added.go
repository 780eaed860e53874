package tokenizer

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// maxAddedBytes bounds an added token, and so the work of looking for one at each position of a text.
const maxAddedBytes = 256

// addedToken is a token that is found in the text before the text is split.
type addedToken struct {
	text       string
	id         uint32
	special    bool
	normalized bool
	flags      tokenFlags
}

type tokenFlags uint8

const (
	stripLeft tokenFlags = 1 << iota
	stripRight
	singleWord
)

// readAdded reads a token written as its text or as an object. Unless it says otherwise, a special token is not
// normalised and any other is.
func readAdded(v jsonview.Value, special bool) addedToken {
	if v.Kind() == jsonview.String {
		return addedToken{text: v.Text(), special: special, normalized: !special}
	}
	token := addedToken{text: v.Get("content").Text(), special: special || v.Get("special").Bool()}
	token.normalized = !token.special
	if normalized := v.Get("normalized"); isSet(normalized) {
		token.normalized = normalized.Bool()
	}
	for i, flag := range [...]string{"lstrip", "rstrip", "single_word"} {
		if v.Get(flag).Bool() {
			token.flags |= 1 << i
		}
	}
	return token
}

// addTokens adds tokens in the order that transformers does. The order gives them their ids: those written in the
// files only sort them.
func (t *Tokenizer) addTokens(f files, p pipeline, vocab vocabulary) error {
	var special []addedToken
	t.special, special = specialTokens(f, p)
	listed, err := listedTokens(f, special)
	if err != nil {
		return err
	}
	var all []addedToken
	if !p.fromClass {
		for v := range f.tokenizer.Get("added_tokens").Items() {
			all = append(all, readAdded(v, false))
		}
	}
	all = append(all, listed...)
	latest := map[string]addedToken{}
	for _, token := range all {
		latest[token.text] = token
	}
	for _, token := range special {
		if p.resetsSpecial {
			token = addedToken{text: token.text, special: true}
		}
		if _, known := latest[token.text]; !known || p.resetsSpecial {
			all, latest[token.text] = append(all, token), token
		}
	}

	early, late := map[string]*addedToken{}, map[string]*addedToken{}
	next := uint32(len(vocab))
	for _, first := range all {
		token := latest[first.text]
		delete(latest, first.text)
		switch {
		case token.text == "":
			continue
		case len(token.text) > maxAddedBytes:
			return declined("added token %.60q, of more than %d bytes,", token.text, maxAddedBytes)
		case !utf8.ValidString(token.text):
			return fmt.Errorf("added token %.60q is not UTF-8", token.text)
		}
		var known bool
		if token.id, known = vocab[token.text]; !known {
			token.id = next
		}
		if next = max(next, token.id+1); !token.normalized {
			early[token.text] = &token
			continue
		}
		text := string(t.normalize(new(scratch), []byte(token.text), afterToken))
		if late[text] != nil {
			return declined("added token %.60q, which is normalised to the same text as another,", token.text)
		}
		late[text] = &token
	}
	t.outer, t.inner = nestMatchers(early)
	t.breaks = !slices.ContainsFunc(t.outer.tokens, func(text string) bool { return early[text].flags != 0 || t.outer.startsWithin(text, 1) })
	t.late = newMatcher(late)
	t.late.keepsSpaces = p.spacesEarly
	t.cuts = newCutRule(t, late)
	return nil
}

// nestMatchers sets the special tokens, which frame a chat's messages, apart from the others, so that a Cache can keep
// a message whole. Gemma has added tokens for line breaks and HTML tags. If looking for the two kinds in turn could
// find other tokens than looking for them at once, all are outer.
func nestMatchers(tokens map[string]*addedToken) (outer, inner matcher) {
	special, plain := maps.Clone(tokens), maps.Clone(tokens)
	maps.DeleteFunc(special, func(_ string, token *addedToken) bool { return !token.special })
	maps.DeleteFunc(plain, func(_ string, token *addedToken) bool { return token.special })
	outer = newMatcher(special)
	for text, token := range tokens {
		if token.flags != 0 || !token.special && outer.startsWithin(text, 0) {
			return newMatcher(tokens), matcher{}
		}
	}
	return outer, newMatcher(plain)
}

// listedTokens returns the tokens that transformers adds to a tokenizer once it has built it.
func listedTokens(f files, special []addedToken) ([]addedToken, error) {
	byID := map[int64]addedToken{}
	decoder := f.config.Get("added_tokens_decoder")
	for key, v := range decoder.Members() {
		id, err := strconv.ParseInt(key.Text(), 10, 64)
		if err != nil || v.Get("content").Kind() != jsonview.String {
			return nil, fmt.Errorf("tokenizer_config.json: added_tokens_decoder[%.40q] is not an id with a token", key.Text())
		}
		byID[id] = readAdded(v, false)
	}
	isSpecial := map[string]bool{}
	for _, token := range special {
		isSpecial[token.text] = true
	}
	for text, v := range f.addedTokens.Members() {
		id, _ := v.Int()
		byID[id] = readAdded(text, isSpecial[text.Text()])
	}
	for v := range f.tokenizer.Get("added_tokens").Items() {
		id, ok := v.Get("id").Int()
		if !ok || v.Get("content").Kind() != jsonview.String {
			return nil, fmt.Errorf("tokenizer.json: added token %.60q lacks its id or content", v.Raw())
		}
		if decoder.Kind() == jsonview.Missing {
			byID[id] = readAdded(v, false)
		}
	}
	var tokens []addedToken
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		tokens = append(tokens, byID[id])
	}
	return tokens, nil
}

// specialTokens returns the special tokens that have a name, and all of them in the order that they are added.
func specialTokens(f files, p pipeline) (named map[string]string, all []addedToken) {
	names := []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}
	standard := len(names)
	tokens := map[string]addedToken{}
	for name, text := range p.defaultTokens {
		tokens[name] = addedToken{text: text, special: true}
	}
	set := func(name string, v jsonview.Value) {
		if _, known := tokens[name]; !known && !slices.Contains(names[:standard], name) {
			names = append(names, name)
		}
		tokens[name] = readAdded(v, true)
	}
	var unnamed jsonview.Value
	for _, file := range [...]jsonview.Value{f.config, f.specialMap} {
		for key, v := range file.Members() {
			if name := key.Text(); strings.HasSuffix(name, "_token") {
				set(name, v)
			}
		}
		extra := file.Get("extra_special_tokens")
		for key, v := range extra.Members() {
			set(key.Text(), v)
		}
		if extra.Kind() == jsonview.Missing {
			extra = file.Get("additional_special_tokens")
		}
		if extra.Kind() == jsonview.Array && unnamed.Len() == 0 {
			unnamed = extra
		}
	}

	named = map[string]string{}
	for _, name := range names {
		if token := tokens[name]; token.text != "" {
			named[name], all = token.text, append(all, token)
		}
	}
	for v := range unnamed.Items() {
		all = append(all, readAdded(v, true))
	}
	return named, all
}
