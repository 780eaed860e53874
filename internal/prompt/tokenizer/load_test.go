package tokenizer

import (
	"bytes"
	"compress/gzip"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const smallFile = `{"added_tokens":[{"id":4,"content":"<s>","lstrip":false}],"normalizer":null,
"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false},"post_processor":null,
"model":{"type":"BPE","dropout":null,"unk_token":null,"ignore_merges":false,
"vocab":{"a":0,"b":1,"ab":2,"ba":3},"merges":["a b"]}}`

func modelDir(file, config string) fstest.MapFS {
	return fstest.MapFS{"tokenizer.json": {Data: []byte(file)}, "tokenizer_config.json": {Data: []byte(config)}}
}

func TestLoadNamesWhatItRefuses(t *testing.T) {
	const byteLevel = `{"type":"ByteLevel","add_prefix_space":false}`
	for _, c := range []struct {
		old, new, config, want string
		declined               bool
	}{
		{`"BPE"`, `"Unigram"`, `{}`, "Unigram", true},
		{`"normalizer":null`, `"normalizer":{"type":"NFKC"}`, `{}`, "NFKC", true},
		{`"ByteLevel"`, `"Metaspace"`, `{}`, "Metaspace", true},
		{`"add_prefix_space":false`, `"add_prefix_space":true`, `{}`, "add_prefix_space", true},
		{byteLevel, `{"type":"Sequence","pretokenizers":[{"type":"Split","behavior":"Isolated","pattern":{"Regex":"\\w+"}},
			{"type":"ByteLevel","use_regex":false}]}`, `{}`, `\w+`, true},
		{`"post_processor":null`, `"post_processor":{"type":"RobertaProcessing"}`, `{}`, "RobertaProcessing", true},
		{`"dropout":null`, `"dropout":0.1`, `{}`, "dropout", true},
		{`"unk_token":null`, `"unk_token":"a"`, `{}`, "unk_token", true},
		{`"lstrip":false`, `"lstrip":true`, `{}`, "lstrip", true},
		{``, ``, `{"tokenizer_class":"LlamaTokenizerFast"}`, "LlamaTokenizer", true},
		{``, ``, `{"auto_map":{"AutoTokenizer":["a.B",null]}}`, "auto_map", true},
		{``, ``, `{"split_special_tokens":true}`, "split_special_tokens", true},
		{`"a b"`, `"a c"`, `{}`, "model.merges[0] needs a token", false},
		{`"a b"`, `["a"]`, `{}`, "model.merges[0] is not a pair", false},
		{`"ba":3`, `"ba":2`, `{}`, "repeats", false},
		{`"ba":3`, `"ba":-1`, `{}`, "no valid id", false},
		{`]}}`, ``, `{}`, "tokenizer.json is not valid JSON", false},
		{smallFile, "version https://git-lfs.github.com/spec/v1\n", `{}`, "git lfs pull", false},
		{``, ``, `[]`, "tokenizer_config.json does not hold", false},
	} {
		_, err := Load(modelDir(strings.Replace(smallFile, c.old, c.new, 1), c.config))
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, ErrDeclined) != c.declined {
			t.Errorf("got %v, want %q (declined: %t)", err, c.want, c.declined)
		}
	}
}

func TestOnlyIgnoreMergesReachesATokenWithoutAMerge(t *testing.T) {
	for option, want := range map[string][]uint32{"false": {1, 0, 4, 2}, "true": {3, 4, 2}} {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write([]byte(strings.Replace(smallFile, `"ignore_merges":false`, `"ignore_merges":`+option, 1)))
		if err := errors.Join(err, w.Close()); err != nil {
			t.Fatal(err)
		}
		tok, err := Load(fstest.MapFS{"tokenizer.json.gz": {Data: packed.Bytes()}})
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := tok.Encode(nil, []byte("ba<s>ab")); !slices.Equal(got, want) {
			t.Errorf("ignore_merges %s: %v, want %v", option, got, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(smallFile, `{"tokenizer_class":"Qwen2Tokenizer","added_tokens_decoder":{"9":{"content":"a b"}},"x_token":"b"}`)
	f.Add(strings.Replace(smallFile, `"post_processor":null`, `"post_processor":{"type":"TemplateProcessing",
		"single":[{"SpecialToken":{"id":"s"}},{"Sequence":{}}],"special_tokens":{"s":{"ids":[4]}}}`, 1), `{}`)
	f.Fuzz(func(t *testing.T, file, config string) {
		tok, err := Load(modelDir(file, config))
		if err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Fatalf("the error is not one line: %q", err)
			}
			return
		}
		text := []byte(strings.Repeat("ab a b<s> ", 9) + strings.Repeat("ba b ", 500) + strings.Repeat("ab", 40))
		want, _ := tok.Encode(nil, text)
		if got, err := NewCache(tok, 1000).Encode(nil, text); err != nil || !slices.Equal(got, want) {
			t.Fatalf("the cache changed the ids (%v)", err)
		}
	})
}
