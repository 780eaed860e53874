package prompt

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const seventeenTokens = `{"count":17,"tokens":[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16]}`

func TestWhatAnEngineIsAsked(t *testing.T) {
	for _, c := range []struct {
		kind       openai.Kind
		body, want string
	}{
		{openai.Completion, `{"model":"alias","prompt":["a\u0062"],"messages":[],"stream":true}`, `/tokenize {"model":"lora","prompt":"a\u0062"}`},
		{
			openai.Chat, `{"messages":[{"role":"user"}, {"reasoning_content":"r" }],"prompt":"x","tools":[1],"add_generation_prompt":false}`,
			`/tokenize {"model":"lora","tools":[1],"add_generation_prompt":false,` +
				`"messages":[{"role":"user"},{"reasoning_content":"r" ,"reasoning":"r"}]}`,
		},
		{
			openai.Chat, `{"messages":[],"reasoning_effort":"none","chat_template_kwargs":{"a":1,"reasoning_effort":"low"}}`,
			`/tokenize {"model":"lora","reasoning_effort":"none",` +
				`"chat_template_kwargs":{"a":1,"reasoning_effort":"none","enable_thinking":false},"messages":[]}`,
		},
		{openai.Messages, `{"model":"alias", "system":"a"}`, `/v1/messages/render {"model":"lora", "system":"a"}`},
		{openai.Responses, `{"input":"a"}`, `/v1/responses/render {"model":"lora","input":"a"}`},
		{openai.Completion, `{"prompt":[1,2]}`, ""},
		{openai.Completion, `{"prompt":["a","b"]}`, ""},
		{openai.Completion, `{"prompt":"a","truncate_prompt_tokens":1}`, ""},
		{openai.Completion, `{"prompt":"` + strings.Repeat("a", maxAskedBytes) + `"}`, ""},
		{openai.Chat, `{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"http://127.0.0.1:1"}}]}]}`, ""},
		{openai.Responses, `{"input":"a","previous_response_id":"r"}`, ""},
		{openai.Embeddings, `{"input":"a"}`, ""},
	} {
		var asked string
		k := NewAskingKeyer("m", "lora", func(_ context.Context, path string, body []byte) ([]byte, error) {
			asked += path + " " + string(body)
			return []byte(seventeenTokens), nil
		}, nil)
		keys := keysFor(t, k, c.kind, c.body)
		want := kv.AppendBlocks(nil, kv.Root("m", "lora", ""), []uint32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 16)
		if asked != c.want || asked != "" && (!keys.Exact || keys.Tokens != 17 || !slices.Equal(keys.Blocks, want)) {
			t.Errorf("%.100s:\nasked %.300s\nwant  %s\n%v", c.body, asked, c.want, keys.Untokenized)
		}
	}
}

func TestAFailingEngineIsLeftAloneForLongerAndLonger(t *testing.T) {
	for name, fail := range map[string]func(context.Context) ([]byte, error){
		"no route":  func(context.Context) ([]byte, error) { return nil, openai.Errorf(http.StatusNotFound, "secret") },
		"down":      func(context.Context) ([]byte, error) { return nil, errors.New("refused") },
		"not JSON":  func(context.Context) ([]byte, error) { return []byte("<html>secret"), nil },
		"no tokens": func(context.Context) ([]byte, error) { return []byte(`{"tokens":[1,"secret"]}`), nil },
		"silent":    func(ctx context.Context) ([]byte, error) { <-ctx.Done(); return nil, ctx.Err() },
	} {
		synctest.Test(t, func(t *testing.T) {
			asked, healthy := 0, false
			k := NewAskingKeyer("m", "", func(ctx context.Context, _ string, _ []byte) ([]byte, error) {
				if asked++; healthy {
					return []byte(seventeenTokens), nil
				}
				return fail(ctx)
			}, nil)
			body := `{"messages":[{"role":"user","content":"` + strings.Repeat("a", 500) + `"}]}`
			for range 1200 { // two minutes: three tries, and one after each of 1, 2, 4, 8, 16 and 32 s
				start := time.Now()
				keys := keysOf(t, k, body)
				if keys.Exact || len(keys.Blocks) == 0 || strings.Contains(keys.Untokenized.Error(), "secret") || time.Since(start) > 1010*time.Millisecond {
					t.Fatalf("%s: %v after %v", name, keys.Untokenized, time.Since(start))
				}
				time.Sleep(100 * time.Millisecond)
			}
			if asked != 9 {
				t.Errorf("%s: asked %d times, want 9", name, asked)
			}
			healthy = true
			time.Sleep(maxRest)
			if trial, next := keysOf(t, k, body), keysOf(t, k, body); !trial.Exact || !next.Exact {
				t.Errorf("%s: a mended engine is not used", name)
			}
		})
	}
}

func TestBadRequestsHangUpsAndOtherRoutesDoNotStopTheAsking(t *testing.T) {
	k := NewAskingKeyer("m", "", func(ctx context.Context, path string, body []byte) ([]byte, error) {
		switch {
		case path != "/tokenize":
			return nil, openai.Errorf(http.StatusNotFound, "")
		case strings.Contains(string(body), "bad"):
			return nil, openai.Errorf(http.StatusBadRequest, "")
		}
		return []byte(seventeenTokens), ctx.Err()
	}, nil)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	req, _ := openai.Scan(openai.Chat, []byte(anyChat))
	for range 2 * restAfter {
		k.Key(gone, req, 16)
		keysOf(t, k, `{"messages":["bad"]}`)
		keysFor(t, k, openai.Messages, anyChat)
	}
	if chat, other := keysOf(t, k, anyChat), keysFor(t, k, openai.Messages, anyChat); !chat.Exact || !errors.Is(other.Untokenized, ErrResting) {
		t.Errorf("chat: %v; Messages: %v", chat.Untokenized, other.Untokenized)
	}
}

func TestOpenQuestionsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open, exact atomic.Int64
		answer, workers := make(chan struct{}), NewWorkers(1, 5, time.Minute)
		k := NewAskingKeyer("m", "", func(context.Context, string, []byte) ([]byte, error) {
			open.Add(1)
			<-answer
			return []byte(seventeenTokens), nil
		}, workers)
		var clients sync.WaitGroup
		for range 2 * maxAsking {
			clients.Go(func() {
				if keysOf(t, k, anyChat).Exact {
					exact.Add(1)
				}
			})
		}
		if synctest.Wait(); open.Load() != maxAsking || len(workers.permits) > 0 {
			t.Errorf("%d questions open, holding %d tokenizer workers", open.Load(), len(workers.permits))
		}
		close(answer)
		if clients.Wait(); exact.Load() != maxAsking+5 {
			t.Errorf("%d requests got tokens, want those asking and those queued", exact.Load())
		}
	})
}

func TestChatsMoveToTheRenderRouteWhenTokenizeDisagrees(t *testing.T) {
	b := newCheckBed(t)
	b.keyer = NewAskingKeyer("m", "", func(_ context.Context, path string, _ []byte) ([]byte, error) {
		if path == "/v1/chat/completions/render" {
			return []byte(`{"token_ids":[1,2,3]}`), nil
		}
		return []byte(seventeenTokens), nil
	}, nil)
	last := b.send(16+recoverAt*sampleEvery+1, openai.Chat, anyChat, func(int) int { return 3 })
	if b.expect(2); !last.Exact || last.Tokens != 3 || !strings.Contains(b.news[0], "--enable-scale-out") {
		t.Errorf("%d tokens, news %q", last.Tokens, b.news)
	}
}
