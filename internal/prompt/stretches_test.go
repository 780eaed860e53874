package prompt

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/prompt/tokenizer"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func cachingKeyer(t *testing.T, dir string, cacheTokens int) *Keyer {
	t.Helper()
	const template = `{% for m in messages %}<|im_start|><s>{{ m.role }} {{ m.content }}{% if loop.last %}!{% endif %}</s><|im_end|>{% endfor %}`
	encoder, err := Load("testdata/models/"+dir, Options{CacheTokens: cacheTokens, ChatTemplate: template})
	if err != nil {
		t.Fatal(err)
	}
	return NewKeyer("m", "", encoder, NewWorkers(1, 1, time.Minute))
}

func chatOf(t *testing.T, texts []string, fields map[string]any) *openai.Request {
	t.Helper()
	var messages []map[string]string
	for _, text := range texts {
		messages = append(messages, map[string]string{"role": "user", "content": text})
	}
	fields["messages"] = messages
	body, err := json.Marshal(fields)
	if err != nil {
		t.Fatal(err)
	}
	req, err := openai.Scan(openai.Chat, body)
	if err != nil {
		t.Fatal(err)
	}
	return req
}

func TestRememberedStretchesGiveTheHashesOfTheTokens(t *testing.T) {
	t.Parallel()
	atoms := []string{" ", "\n", ".", " the", "'s", "123", "世界。", "<", "<|im_", "<|im_end|>", "</s>", "<think>", strings.Repeat(" and so on", 60)}
	for _, dir := range []string{"qwen3", "llama"} {
		k, random := cachingKeyer(t, dir, 150_000), rand.New(rand.NewPCG(1, 1))
		var texts []string
		for turn := range 200 {
			var text strings.Builder
			for range random.IntN(100) {
				text.WriteString(atoms[random.IntN(len(atoms))])
			}
			if len(texts) > 20 { // the conversation is taken up from an earlier point, or has a message edited
				texts = texts[:1+random.IntN(len(texts))]
			} else if turn%16 == 15 {
				texts[random.IntN(len(texts))] += "?"
			}
			texts = append(texts, text.String())
			salt, blockSize := []string{"a", "b"}[random.IntN(2)], []int{16, 16, 1, 512}[random.IntN(4)]
			req := chatOf(t, texts, map[string]any{
				"cache_salt": salt, "add_special_tokens": random.IntN(4) == 0, "truncate_prompt_tokens": []any{nil, nil, nil, 5000}[random.IntN(4)],
			})
			ids, err := k.encoder.Encode(nil, req)
			if err != nil {
				t.Fatal(err)
			}
			keys := k.Key(t.Context(), req, blockSize)
			if want := kv.AppendBlocks(nil, kv.Root("m", "", salt), ids, blockSize); keys.Tokens != len(ids) || !slices.Equal(keys.Blocks, want) {
				t.Fatalf("%s, turn %d: %d tokens in %d blocks, which are not the %d in %d", dir, turn, keys.Tokens, len(keys.Blocks), len(ids), len(want))
			}
			keys.Release()
		}
		if hits := k.encoder.stretches.Hits(); hits < 100 {
			t.Errorf("%s: only %d stretches were found", dir, hits)
		}
	}
}

func TestAPromptThatFailsAfterSomeStretchesHasNoTokens(t *testing.T) {
	t.Parallel()
	known := strings.Repeat(" and so on", 1000)
	req := chatOf(t, []string{known, known, strings.Repeat("a", tokenizer.MaxWordBytes+1)}, map[string]any{})
	keys := cachingKeyer(t, "qwen3", 1<<20).Key(t.Context(), req, 16)
	want := NewKeyer("m", "", nil, nil).Key(t.Context(), req, 16)
	if keys.Exact || keys.Witness().tokens != 0 || !slices.Equal(keys.Blocks, want.Blocks) {
		t.Errorf("exact: %v, with %d tokens to check and %d blocks; want the %d content keys", keys.Exact, keys.Witness().tokens, len(keys.Blocks), len(want.Blocks))
	}
}
