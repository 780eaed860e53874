package prompt

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

type fields = map[string]any

// turn is one step of a conversation, whatever its API.
type turn struct {
	Sort string // user, assistant, thinking, call, result, image or screenshot
	Text string
}

var turnGen = rapid.Custom(func(t *rapid.T) turn {
	sorts := []string{"user", "assistant", "thinking", "call", "result", "image", "screenshot"}
	word := rapid.StringOfN(rapid.RuneFrom([]rune("ab é\n\"\\<")), 1, 12, -1).Draw(t, "word")
	return turn{rapid.SampledFrom(sorts).Draw(t, "sort"), strings.Repeat(word, rapid.IntRange(1, 400).Draw(t, "times"))}
})

// spell writes a conversation as an agent would, with another billing line each time and its marks in other places.
func spell(t *rapid.T, kind openai.Kind, tool string, turns []turn) string {
	mark := func(block fields) fields {
		if rapid.Bool().Draw(t, "mark") {
			block[cacheMark] = fields{"type": "ephemeral"}
		}
		return block
	}
	pick := func(chat, messages, responses any) any {
		return map[openai.Kind]any{openai.Chat: chat, openai.Messages: messages, openai.Responses: responses}[kind]
	}
	textBlock := func(s string) fields { return mark(fields{"type": pick("text", "text", "input_text"), "text": s}) }
	text := func(s string) any {
		if rapid.Bool().Draw(t, "plain") {
			return s
		}
		return []any{textBlock(s)}
	}
	say := func(role string, blocks ...any) fields { return fields{"role": role, "content": blocks} }
	result := func(content any) any {
		return pick(fields{"role": "tool", "tool_call_id": "1", "content": content},
			say("user", mark(fields{"type": "tool_result", "tool_use_id": "1", "content": content})),
			fields{"type": "function_call_output", "call_id": "1", "output": content})
	}

	billing := fmt.Sprintf("%s: cch=%d;", billingLine, rapid.Uint32().Draw(t, "billing"))
	var system any = billing + "\nBe brief."
	if kind != openai.Responses && rapid.Bool().Draw(t, "billing block") {
		system = []any{textBlock(billing), textBlock("Be brief.")}
	}
	body := fields{"tools": []any{mark(fields{"name": tool})}}
	items := []any{}
	if kind == openai.Chat {
		items = append(items, fields{"role": "system", "content": system})
	} else {
		body[pick(nil, "system", "instructions").(string)] = system
	}
	for _, turn := range turns {
		s := turn.Text
		image := mark(pick(fields{"type": "image_url", "image_url": fields{"url": s}, "text": ""},
			fields{"type": "image", "source": fields{"type": "base64", "data": s}},
			fields{"type": "input_image", "image_url": s}).(fields))
		items = append(items, map[string]any{
			"user":      fields{"role": "user", "content": text(s)},
			"assistant": fields{"role": "assistant", "content": text(s)},
			"thinking": pick(fields{"role": "assistant", "reasoning_content": s, "content": nil},
				say("assistant", fields{"type": "thinking", "thinking": s, "signature": "x"}),
				fields{"type": "reasoning", "summary": []any{}, "content": []any{fields{"type": "reasoning_text", "text": s}}}),
			"call": pick(fields{"role": "assistant", "tool_calls": []any{mark(fields{"function": fields{"name": "f", "arguments": s}})}},
				say("assistant", mark(fields{"type": "tool_use", "id": "1", "name": "f", "input": fields{"a": s}})),
				fields{"type": "function_call", "call_id": "1", "name": "f", "arguments": s}),
			"result":     result(text(s)),
			"image":      say("user", image),
			"screenshot": result([]any{image}),
		}[turn.Sort])
	}
	body[pick("messages", "messages", "input").(string)] = items
	out, err := json.Marshal(body)
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func startsWith(whole, start []kv.Hash) bool {
	return len(whole) >= len(start) && slices.Equal(whole[:len(start)], start)
}

func TestAGrowingConversationExtendsItsKeysAndAChangedOneParts(t *testing.T) {
	k := NewKeyer("m", "", nil, nil)
	for _, kind := range []openai.Kind{openai.Chat, openai.Messages, openai.Responses} {
		t.Run(kind.Path(), rapid.MakeCheck(func(t *rapid.T) {
			turns := append(rapid.SliceOfN(turnGen, 1, 6).Draw(t, "turns"), turn{"user", strings.Repeat("z", 2*chunkBytes)})
			at := rapid.IntRange(0, len(turns)-2).Draw(t, "turn")
			keys := func(tool string, turns []turn) *Keys {
				body := spell(t, kind, tool, turns)
				keys := keysFor(t, k, kind, body)
				req, _ := openai.Scan(kind, []byte(body))
				keys.outline(kv.Hash{}, req)
				return keys
			}
			whole, before, through := keys("f", turns), keys("f", turns[:at]), keys("f", turns[:at+1])
			if !startsWith(whole.Blocks, through.Blocks) || !startsWith(whole.Outline.Own, through.Outline.Own) ||
				len(whole.Blocks) <= len(through.Blocks) || len(whole.Outline.Own) <= len(through.Outline.Own) {
				t.Fatalf("%d of the earlier turn's %d blocks are shared", sharedBlocks(whole, through), len(through.Blocks))
			}
			if other := keys("g", turns); sharedBlocks(whole, other) > 0 || other.Outline.Own[0] == whole.Outline.Own[0] {
				t.Fatal("a match past another tool")
			}
			turns[at].Text = "!" + turns[at].Text
			changed := keys("f", turns)
			if n := sharedBlocks(whole, changed); n < len(before.Blocks) || n > len(before.Blocks)+1 ||
				!startsWith(changed.Outline.Own, before.Outline.Own) || startsWith(changed.Outline.Own, through.Outline.Own) {
				t.Fatalf("%d blocks shared, with a change after %d", n, len(before.Blocks))
			}
		}))
	}
}

func TestAGrowingInputExtendsItsKeys(t *testing.T) {
	k := NewKeyer("m", "", nil, nil)
	for _, c := range []struct {
		kind openai.Kind
		form string
	}{
		{openai.Completion, `{"prompt":%s}`}, {openai.Responses, `{"input":%s}`},
		{openai.Embeddings, `{"input":%s}`}, {openai.Embeddings, `{"input":["a",%s]}`}, {openai.Embeddings, `{"texts":[%s]}`},
		{openai.Embeddings, `{"inputs":[{"content":[{"type":"text","text":%s}]}]}`},
		{openai.Embeddings, `{"input":[[{"role":"user","content":%s}]]}`},
		{openai.Classify, `{"messages":[{"role":"user","content":%s}]}`},
		{openai.Rerank, `{"documents":[%s],"query":"q"}`}, {openai.Rerank, `{"documents":[{"text":%s}],"query":"q"}`},
		{openai.Score, `{"text_2":%s,"text_1":"q"}`}, {openai.Score, `{"data_1":"q","data_2":[%s]}`},
		{openai.Score, `{"queries":["q"],"items":[%s]}`},
	} {
		rapid.Check(t, func(t *rapid.T) {
			keys := func(text string) *Keys {
				return keysFor(t, k, c.kind, fmt.Sprintf(c.form, openai.AppendString(nil, text)))
			}
			text, more := turnGen.Draw(t, "text").Text, strings.Repeat("z", 2*chunkBytes)
			short, long, other := keys(text), keys(text+more), keys(text+"!"+more)
			if n := len(short.Blocks); n < len(text)/chunkBytes || sharedBlocks(short, long) != n || sharedBlocks(long, other) != n {
				t.Fatalf("%s: %d blocks for %d bytes, %d shared", c.form, n, len(text), sharedBlocks(long, other))
			}
		})
	}
}

func TestChunksDoNotDependOnHowTheTextArrives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 3*chunkBytes)).Draw(t, "parts")
		c := chunker{room: rapid.IntRange(0, 8*chunkBytes).Draw(t, "room")}
		whole := slices.Concat(parts...)
		var want []kv.Hash
		for h, rest := c.last, whole[:min(len(whole), c.room)]; len(rest) >= chunkBytes; rest = rest[chunkBytes:] {
			h = h.Next(rest[:chunkBytes])
			want = append(want, h)
		}
		for _, part := range parts {
			c.write(part)
		}
		if !slices.Equal(c.blocks, want) || c.size != int64(len(whole)) {
			t.Fatalf("%d blocks and %d bytes, want %d and %d", len(c.blocks), c.size, len(want), len(whole))
		}
	})
}

func TestLoadAndKeysOfEachKind(t *testing.T) {
	text, ids := `"`+strings.Repeat("word", 1000)+`"`, "["+strings.Repeat("7,", 999)+"7]" // 1,000 tokens each
	fill := strings.NewReplacer("TEXT", text, "IDS", ids, "FILE", `"`+strings.Repeat("QUJD", 1<<18)+`"`)
	for _, c := range []struct {
		kind          openai.Kind
		body          string
		tokens, keyed int
	}{
		{openai.Completion, `{"prompt":[TEXT,TEXT]}`, 2000, 2000},
		{openai.Completion, `{"prompt":[IDS,IDS]}`, 2000, 2000},
		{openai.Completion, `{"prompt_embeds":FILE}`, 1024, 1024},
		{openai.Embeddings, `{"input":IDS}`, 1000, 1000},
		{openai.Embeddings, `{"input":[TEXT,TEXT,TEXT]}`, 3000, 3000},
		{openai.Embeddings, `{"images":[FILE,FILE]}`, 2048, 2048},
		{openai.Embeddings, `{"input":[{"text":TEXT,"image":FILE}]}`, 2024, 2024},
		{openai.Rerank, `{"query":TEXT,"documents":[TEXT,TEXT,TEXT]}`, 6000, 4000},
		{openai.Score, `{"text_1":[TEXT,TEXT],"text_2":[TEXT,TEXT]}`, 4000, 4000},
		{openai.Score, `{"query":IDS,"items":[IDS,IDS]}`, 4000, 3000},
		{openai.Chat, `{"messages":[{"role":"user","content":[{"image_url":"http://127.0.0.1:1/a"},{"type":"new","x":FILE}]}]}`, 2048, 2048},
		{openai.Messages, `{"messages":[{"role":"user","content":[{"type":"document","source":{"type":"base64","data":FILE}}]}]}`, 1024, 1024},
		{openai.Messages, `{"messages":[{"role":"user","content":[{"type":"document","source":{"type":"text","data":TEXT}}]}]}`, 1000, 1000},
		{openai.Messages, `{"system":TEXT,"messages":[{"role":"assistant","content":[{"type":"redacted_thinking","data":FILE}]}]}`, 1000, 1000},
		{openai.Responses, `{"input":[{"type":"reasoning","summary":[{"text":TEXT}],"encrypted_content":FILE}]}`, 1000, 1000},
		{openai.Responses, `{"input":TEXT,"previous_response_id":null}`, 1000, 1000},
		{openai.Responses, `{"input":TEXT,"previous_response_id":"resp_1"}`, 1000, 0},
		{openai.CountTokens, `{"system":TEXT}`, 1, 0},
		{openai.Tokenize, `{"prompt":TEXT}`, 1, 0},
		{openai.Detokenize, `{"tokens":IDS}`, 1, 0},
	} {
		keys := keysFor(t, NewKeyer("m", "", nil, nil), c.kind, fill.Replace(c.body))
		near := func(got, want int) bool { return got >= want*96/100 && got <= want*101/100 }
		if keyed := len(keys.Blocks) * keys.BlockTokens; !near(keys.Tokens, c.tokens) || !near(keyed, c.keyed) || keys.Tokens < 1 {
			t.Errorf("%s %s: %d tokens, %d of them keyed; want %d and %d", c.kind.Path(), c.body, keys.Tokens, keyed, c.tokens, c.keyed)
		}
	}

	k := simKeyer(t, "", NewWorkers(1, 0, 0))
	audio := k.Key(t.Context(), &openai.Request{Kind: openai.Audio, Body: make([]byte, 1<<20), Root: jsonview.Value{}}, 16)
	if audio.Tokens != audioTokens || len(audio.Blocks) > 0 || !errors.Is(audio.Untokenized, ErrNoPrompt) {
		t.Errorf("audio: %+v", audio)
	}
	chained := keysFor(t, k, openai.Responses, `{"input":`+text+`,"previous_response_id":"resp_1"}`)
	if chained.Exact || len(chained.Blocks)+len(chained.Outline.Own) > 0 {
		t.Errorf("a chained request has keys: %+v", chained)
	}
}

func TestAQueryComesBeforeItsDocuments(t *testing.T) {
	k, query := NewKeyer("m", "", nil, nil), strings.Repeat("q", 10*chunkBytes)
	a := keysFor(t, k, openai.Rerank, `{"documents":["a"],"query":"`+query+`"}`)
	if b := keysFor(t, k, openai.Rerank, `{"documents":["b","c"],"query":"`+query+`"}`); sharedBlocks(a, b) != 10 {
		t.Errorf("%d blocks shared, want 10", sharedBlocks(a, b))
	}
}

func TestALongPromptIsKeyedToItsEnd(t *testing.T) {
	k, text := NewKeyer("m", "", nil, nil), strings.Repeat(`line\n`, 200_000)
	keys := func(end string) *Keys {
		return keysFor(t, k, openai.Messages, `{"messages":[{"role":"user","content":"`+text+strings.Repeat(end, 300)+`"}]}`)
	}
	if a, want := keys("a"), 1_000_005/chunkBytes; sharedBlocks(a, keys("b")) != want || len(a.Blocks) <= want {
		t.Errorf("%d of %d blocks shared, want %d", sharedBlocks(a, keys("b")), len(a.Blocks), want)
	}
}

func TestAnAdapterNamedInTheBodySharesNothingWithItsBase(t *testing.T) {
	k, prompt := NewKeyer("m", "", nil, nil), `"prompt":"`+strings.Repeat("a", 500)+`"}`
	if n := sharedBlocks(keysFor(t, k, openai.Completion, `{`+prompt), keysFor(t, k, openai.Completion, `{"lora_path":"x",`+prompt)); n > 0 {
		t.Errorf("%d blocks shared", n)
	}
}

func hugeRequests(t testing.TB) map[string]*openai.Request {
	requests := map[string]*openai.Request{}
	for name, content := range map[string]string{
		"image": `[{"type":"image","source":{"type":"base64","data":"` + strings.Repeat("QUJD", 30<<18) + `"}}]`,
		"text":  `"` + strings.Repeat(`a line\n`, 30<<17) + `"`,
	} {
		req, err := openai.Scan(openai.Messages, []byte(`{"messages":[{"role":"user","content":`+content+`}]}`))
		if err != nil {
			t.Fatal(err)
		}
		requests[name] = req
	}
	return requests
}

func TestAHugeBodyIsNotCopied(t *testing.T) {
	k := simKeyer(t, "", NewWorkers(1, 0, 0))
	for name, req := range hugeRequests(t) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		keys := k.Key(t.Context(), req, 16)
		runtime.ReadMemStats(&after)
		limit := map[string]uint64{"image": 1 << 20, "text": 16 << 20}[name] // a text's keys grow to 2 MiB by steps
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > limit || len(keys.Blocks) == 0 {
			t.Errorf("%s: %d bytes allocated for %d blocks", name, allocated, len(keys.Blocks))
		}
	}
}

// BenchmarkKey sets the making of keys beside the scan that every body gets anyway.
func BenchmarkKey(b *testing.B) {
	requests := hugeRequests(b)
	turn := `{"role":"user","content":[{"type":"tool_result","content":"` + strings.Repeat(`a line of output\n`, 100) + `"}]},`
	requests["agent"], _ = openai.Scan(openai.Messages, []byte(`{"messages":[`+strings.Repeat(turn, 250)+`{}]}`))
	k := NewKeyer("m", "", nil, nil)
	for name, req := range requests {
		b.Run(name+"/scan", func(b *testing.B) {
			for b.Loop() {
				_, _ = openai.Scan(req.Kind, req.Body)
			}
		})
		b.Run(name+"/content", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				k.Key(b.Context(), req, 16).Release()
			}
		})
		b.Run(name+"/outline", func(b *testing.B) {
			b.ReportAllocs()
			var keys Keys
			for o := &keys.Outline; b.Loop(); o.Own, o.Other, o.Ends = o.Own[:0], o.Other[:0], o.Ends[:0] {
				keys.outline(kv.Hash{}, req)
			}
		})
	}
}
