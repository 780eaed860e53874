package tokenizer

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/go-json-experiment/json/jsontext"
)

const smallFile = `{"added_tokens":[{"id":4,"content":"<s>","lstrip":false}],"normalizer":null,
"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false},"post_processor":null,
"model":{"type":"BPE","dropout":null,"unk_token":null,"ignore_merges":false,
"vocab":{"a":0,"b":1,"ab":2,"ba":3},"merges":["a b"]}}`

func modelDir(file, config string) fstest.MapFS {
	return fstest.MapFS{"tokenizer.json": {Data: []byte(file)}, "tokenizer_config.json": {Data: []byte(config)}}
}

const byteLevel = `{"type":"ByteLevel","add_prefix_space":false}`

func splitBy(regex string) string {
	quoted, _ := jsontext.AppendQuote(nil, regex)
	return `{"type":"Sequence","pretokenizers":[{"type":"Split","behavior":"Isolated","pattern":{"Regex":` +
		string(quoted) + `}},{"type":"ByteLevel","use_regex":false}]}`
}

func TestLoadNamesWhatItRefuses(t *testing.T) {
	for _, c := range []struct {
		old, new, config, want string
		declined               bool
	}{
		{`"BPE"`, `"Unigram"`, `{}`, "Unigram", true},
		{`"normalizer":null`, `"normalizer":{"type":"NFKC"}`, `{}`, "NFKC", true},
		{`"BPE"`, `"WordPiece"`, `{}`, "WordPiece", true},
		{`"normalizer":null`, `"normalizer":{"type":"Replace","pattern":{"Regex":" +"},"content":"▁"}`, `{}`, "Replace", true},
		{`"ByteLevel"`, `"Whitespace"`, `{}`, "Whitespace", true},
		{byteLevel, `{"type":"Metaspace","replacement":"_"}`, `{}`, "replacement", true},
		{byteLevel, `null`, `{}`, "neither ByteLevel nor Metaspace", true},
		{byteLevel, splitBy(`\w+`), `{}`, `the escape ` + "`\\w", true},
		{byteLevel, splitBy(`(?i:ss)`), `{}`, `the group "(?i:"`, true},
		{byteLevel, splitBy(`\p{Han}`), `{}`, `\p{Han}`, true},
		{byteLevel, splitBy(`[a-z&&[^b]]`), `{}`, `"&&" in a set`, true},
		{byteLevel, splitBy(`a{1,3}+`), `{}`, `the repeat "+"`, true},
		{byteLevel, splitBy(`(a`), `{}`, "does not compile", true},
		{``, ``, `{"tokenizer_class":"Qwen2Tokenizer","add_prefix_space":true}`, "add_prefix_space", true},
		{``, ``, `{"tokenizer_class":"GemmaTokenizer"}`, `lacks the unk_token "<unk>"`, false},
		{`"post_processor":null`, `"post_processor":{"type":"RobertaProcessing"}`, `{}`, "RobertaProcessing", true},
		{`"dropout":null`, `"dropout":0.1`, `{}`, "dropout", true},
		{`"unk_token":null`, `"unk_token":"a"`, `{}`, "unk_token", true},
		{``, ``, `{"tokenizer_class":"T5TokenizerFast"}`, "T5Tokenizer", true},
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

func TestARepositoryNameCanOverruleTheClass(t *testing.T) {
	for repository, byteLevel := range map[string]bool{"deepseek-ai--DeepSeek-R1-Distill-Llama-8B": true, "org--name": false} {
		dir := filepath.Join(t.TempDir(), "models--"+repository, "snapshots", "abc")
		if err := os.CopyFS(dir, modelDir(smallFile, `{"tokenizer_class":"LlamaTokenizerFast"}`)); err != nil {
			t.Fatal(err)
		}
		if tok, err := LoadDir(dir); err != nil || (tok.bpe.chars == nil) != byteLevel {
			t.Errorf("%s: want byte-level %t (%v)", repository, byteLevel, err)
		}
	}
}

func TestFixMistralRegexAppliesToOldMistralFiles(t *testing.T) {
	var filler strings.Builder
	for id := 10; id < 100_010; id++ {
		fmt.Fprintf(&filler, `,"x%d":%d`, id, id)
	}
	file := strings.NewReplacer(byteLevel, splitBy(regexLlama3), `"ba":3`, `"ba":3,"B":5,"aB":6`+filler.String(), `"a b"`, `"a B"`)
	for model, want := range map[string][]uint32{
		`{"model_type":"mistral","transformers_version":"4.50.0"}`: {0, 5},
		`{"model_type":"mistral","transformers_version":"5.0.0"}`:  {6},
		`{"model_type":"llama","transformers_version":"4.50.0"}`:   {6},
	} {
		dir := modelDir(file.Replace(smallFile), `{"fix_mistral_regex":true}`)
		dir["config.json"] = &fstest.MapFile{Data: []byte(model)}
		tok, err := Load(dir)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := tok.Encode(nil, []byte("aB")); !slices.Equal(got, want) {
			t.Errorf("%s: %v, want %v", model, got, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(strings.Replace(smallFile, byteLevel, splitBy(`[^\r\n\p{L}]?+(a|b){1,3}|\s+$`), 1), `{}`)
	f.Add(strings.Replace(smallFile, byteLevel, `{"type":"Metaspace","replacement":"▁","prepend_scheme":"first"}`, 1), `{}`)
	f.Add(smallFile, `{"tokenizer_class":"GemmaTokenizer","unk_token":"ba","pad_token":{"content":" a","rstrip":true}}`)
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
		want, wantErr := tok.Encode(nil, text)
		got, err := NewCache(tok, 1000).Encode(nil, text)
		if !errors.Is(errors.Join(err, wantErr), ErrPattern) && (err != nil || !slices.Equal(got, want)) {
			t.Fatalf("the cache changed the ids (%v)", err)
		}
	})
}
