package prompt

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

func keysOf(t testing.TB, k *Keyer, body string) *Keys {
	t.Helper()
	req, err := openai.Scan(openai.Chat, []byte(body))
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
	if large := keysOf(t, k, `{"messages":[`+system+`,`+image(strings.Repeat("A", 1<<20))+`]}`); large.Tokens != base.Tokens || large.TextBytes != 0 {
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
	f.Add(`{"tools":[1],"messages":[{"role":"user","content":["a",{"type":"x"},{"text":"b"}],"tool_calls":{}},3]}`, true)
	f.Add(`{"messages":[{"role":"user","content":"hello"}],"prompt":[1,2]}`, false)
	keyers := []*Keyer{NewKeyer("m", "", nil, nil), simKeyer(f, "", NewWorkers(8, 8, time.Minute))}
	f.Fuzz(func(t *testing.T, body string, chat bool) {
		req, err := openai.Scan(map[bool]openai.Kind{true: openai.Chat, false: openai.Completion}[chat], []byte(body))
		if err != nil {
			return
		}
		for _, k := range keyers {
			keys := k.Key(t.Context(), req, 4)
			o := keys.Outline
			if keys.BlockTokens < 1 || len(keys.Blocks)*keys.BlockTokens > keys.Tokens || len(o.Own) != len(o.Ends) ||
				!slices.IsSorted(append(o.Ends, keys.Tokens)) {
				t.Fatalf("%+v", keys.Prompt)
			}
			keys.Release()
		}
	})
}
