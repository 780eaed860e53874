package tokenizer

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// maxAddedBytes bounds an added token, and so the work of looking for one at each position of a text.
const maxAddedBytes = 256

// addedToken is a token that is found in the text before the text is split.
type addedToken struct {
	text       string
	normalized bool
	flag       string // one of lstrip, rstrip and single_word, if any is set
}

// readAdded reads a token written as its text or as an object. Unless it says otherwise, a special token is not
// normalised and any other is.
func readAdded(v jsonview.Value, special bool) addedToken {
	if v.Kind() == jsonview.String {
		return addedToken{text: v.Text(), normalized: !special}
	}
	token := addedToken{text: v.Get("content").Text(), normalized: !special && !v.Get("special").Bool()}
	if normalized := v.Get("normalized"); isSet(normalized) {
		token.normalized = normalized.Bool()
	}
	for _, flag := range [...]string{"lstrip", "rstrip", "single_word"} {
		if v.Get(flag).Bool() {
			token.flag = flag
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
			token = addedToken{text: token.text}
		}
		if _, known := latest[token.text]; !known || p.resetsSpecial {
			all, latest[token.text] = append(all, token), token
		}
	}

	early, late := map[string]uint32{}, map[string]uint32{}
	next := uint32(len(vocab))
	for _, first := range all {
		token := latest[first.text]
		delete(latest, first.text)
		switch {
		case token.text == "":
			continue
		case token.flag != "":
			return declined("the flag %s on added token %.60q", token.flag, token.text)
		case len(token.text) > maxAddedBytes:
			return declined("added token %.60q, of more than %d bytes,", token.text, maxAddedBytes)
		}
		id, known := vocab[token.text]
		if !known {
			id = next
		}
		next = max(next, id+1)
		switch {
		case !token.normalized:
			early[token.text] = id
		case t.nfc != nil && string(t.nfc.normalize(new(scratch), []byte(token.text))) != token.text:
			return declined("added token %.60q, which NFC changes,", token.text)
		default:
			late[token.text] = id
		}
	}
	t.added, t.addedLate = newMatcher(early), newMatcher(late)
	return nil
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
	for _, name := range p.endOfTextFor {
		tokens[name] = addedToken{text: "<|endoftext|>"}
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
