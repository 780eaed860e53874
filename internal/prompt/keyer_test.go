package prompt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

func keysOf(t testing.TB, k *Keyer, body string) *Keys {
	t.Helper()
	return keysFor(t, k, openai.Chat, body)
}

// failer is a test, or one run of a property.
type failer interface {
	Fatal(...any)
	Context() context.Context
}

func keysFor(t failer, k *Keyer, kind openai.Kind, body string) *Keys {
	req, err := openai.Scan(kind, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return k.Key(t.Context(), req, 16)
}

func simKeyer(t testing.TB, adapter string, workers *Workers) *Keyer {
	encoder, err := Load(Sim, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return NewKeyer("m", adapter, encoder, workers)
}

func sharedBlocks(a, b *Keys) (n int) {
	for n < min(len(a.Blocks), len(b.Blocks)) && a.Blocks[n] == b.Blocks[n] {
		n++
	}
	return n
}

func TestContentKeysFollowThePromptAndNotItsSpelling(t *testing.T) {
	k, text := NewKeyer("m", "", nil, nil), strings.Repeat("café ", 100)
	system := `{"role":"system","content":"` + text + `"}`
	image := func(data string) string {
		return `{"role":"user","content":[{"type":"image_url","image_url":{"url":"` + data + `"}}]}`
	}
	base := keysOf(t, k, `{"messages":[`+system+`,`+image("A")+`]}`)
	all, opening := len(base.Blocks), len(text)/chunkBytes
	for body, want := range map[string]int{
		`{"seed":1,"messages":[` + system + `,` + image("A") + `,{"role":"user","content":"more"}]}`:                               all,
		`{"messages":[{"content":"` + strings.ReplaceAll(text, "é", `\u00e9`) + `","role":"system"},` + image("A") + `]}`:          all,
		`{"messages":[{"role":"system","content":[{"type":"text","text":"` + text + `","cache_control":{}}]},` + image("A") + `]}`: all,
		`{"messages":[` + system + `,` + image("B") + `]}`:                                                                         opening,
		`{"messages":[` + system + `,` + image("A") + `],"tools":[{"name":"f"}]}`:                                                  0,
		`{"messages":[` + system + `,` + image("A") + `],"cache_salt":"s"}`:                                                        0,
	} {
		if got := sharedBlocks(base, keysOf(t, k, body)); got != want {
			t.Errorf("%d blocks shared, want %d: %s", got, want, strings.ReplaceAll(body, text, "…"))
		}
	}
	if large := keysOf(t, k, `{"messages":[`+system+`,`+image(strings.Repeat("A", 1<<20))+`]}`); large.Tokens != base.Tokens || large.Witness() != (Witness{}) {
		t.Errorf("an image's size changed the estimate from %d to %d tokens", base.Tokens, large.Tokens)
	}
}

func TestAnAdapterSharesNothingWithItsBase(t *testing.T) {
	body := `{"messages":[{"role":"user","content":"` + strings.Repeat(" word", 100) + `"}]}`
	base := keysOf(t, simKeyer(t, "", nil), body)
	if same, lora := keysOf(t, simKeyer(t, "", nil), body), keysOf(t, simKeyer(t, "lora", nil), body); !base.Exact ||
		sharedBlocks(base, same) < 6 || sharedBlocks(base, lora) != 0 || base.Outline.Own[0] == lora.Outline.Own[0] {
		t.Errorf("shared: %d with itself, %d with the adapter", sharedBlocks(base, same), sharedBlocks(base, lora))
	}
}

func TestARequestThatGetsNoWorkerHasContentKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers := NewWorkers(1, 1, time.Second)
		k := simKeyer(t, "", workers)
		long := `{"messages":[{"role":"user","content":"` + strings.Repeat(" word", 300) + `"}]}`
		exact := keysOf(t, k, long)
		if err := workers.acquire(t.Context()); err != nil || !exact.Exact {
			t.Fatal(err, exact.Untokenized)
		}
		queued := make(chan *Keys)
		wait := func() {
			go func() { queued <- keysOf(t, k, long) }()
			synctest.Wait()
		}
		wait()
		busy := keysOf(t, k, long)
		if !errors.Is(busy.Untokenized, ErrBusy) || len(busy.Blocks) == 0 || !slices.Equal(busy.Outline.Other, exact.Outline.Own) {
			t.Errorf("with a full queue: %v, %d blocks", busy.Untokenized, len(busy.Blocks))
		}
		if short := keysOf(t, k, `{"messages":[{"role":"user","content":"hi"}]}`); !short.Exact {
			t.Errorf("a short body needs no worker: %v", short.Untokenized)
		}
		if slow := <-queued; !errors.Is(slow.Untokenized, ErrSlow) {
			t.Errorf("after max_wait: %v", slow.Untokenized)
		}
		wait()
		if workers.release(); !(<-queued).Exact {
			t.Error("a worker came free and was not used")
		}
	})
}

func FuzzAnyObjectHasSoundKeys(f *testing.F) {
	for kind, body := range map[openai.Kind]string{
		openai.Chat:       `{"tools":[1,{"a":2}],"messages":[{"role":"user","content":["a",{"type":"x"},{"text":"b"}],"tool_calls":{}},3]}`,
		openai.Completion: `{"messages":[{"role":"user","content":"hello"}],"prompt":[1,2],"n":2}`,
		openai.Messages: `{"system":"x-anthropic-billing-header: 1\nb","messages":[{"role":"user","content":[{"type":"tool_result",` +
			`"content":[{"type":"image","source":{}},{"type":"document","source":{"type":"text","data":"d"}}]}]}]}`,
		openai.Responses:  `{"instructions":"a","input":[{"type":"function_call","name":"f","arguments":"{}"}],"previous_response_id":""}`,
		openai.Embeddings: `{"input":[[1,2],"a",{"image":"b"},[{"role":"user","content":"c"}]],"images":["d"]}`,
		openai.Rerank:     `{"query":"a","documents":["b",{"content":[{"image_url":"c"}]}]}`,
		openai.Tokenize:   `{"prompt":"a"}`,
	} {
		f.Add(body, uint8(kind))
	}
	f.Add(`{"messages":[{"role":"assistant","reasoning_content":"a"}],"reasoning_effort":"low","chat_template_kwargs":{"a":1}}`, uint8(0))
	workers := NewWorkers(8, 8, time.Minute)
	asking := NewAskingKeyer("m", "", func(_ context.Context, path string, body []byte) ([]byte, error) {
		if _, err := openai.Scan(openai.Tokenize, body); err != nil {
			panic(fmt.Sprintf("%s was sent %s: %v", path, body, err))
		}
		return []byte(`{"tokens":[1,2,3,4,5]}`), nil
	}, workers)
	keyers := []*Keyer{NewKeyer("m", "", nil, nil), simKeyer(f, "", workers), asking}
	f.Fuzz(func(t *testing.T, body string, kind uint8) {
		req, err := openai.Scan(openai.Kind(kind)%(openai.Detokenize+1), []byte(body))
		if err != nil {
			return
		}
		for _, k := range keyers {
			keys, again := k.Key(t.Context(), req, 4), k.Key(t.Context(), req, 4)
			o := keys.Outline
			if keys.BlockTokens < 1 || len(keys.Blocks)*keys.BlockTokens > keys.Tokens || len(o.Own) != len(o.Ends) ||
				!slices.IsSorted(append(o.Ends, keys.Tokens)) || keys.Exact != (keys.Untokenized == nil) ||
				!slices.Equal(keys.Blocks, again.Blocks) || !slices.Equal(o.Own, again.Outline.Own) {
				t.Fatalf("%+v", keys.Prompt)
			}
			keys.Release()
			again.Release()
		}
	})
}
