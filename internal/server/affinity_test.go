package server_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
)

// simulators starts three engines that take no time, with small caches of 32-token blocks.
func simulators(t *testing.T) (urls []string) {
	for range 3 {
		c := rig.InstantEngine()
		c.Engine.BlockSize, c.Engine.NumBlocks, c.Engine.MaxModelLen = 32, 129, 4096
		urls = append(urls, rig.Simulate(t, rig.AnyPort, c).URL)
	}
	return urls
}

func words(seed, n int) string {
	random, text := rand.New(rand.NewPCG(uint64(seed), 0)), ""
	for range n {
		text += " " + string([]byte{'a' + byte(random.IntN(26)), 'a' + byte(random.IntN(26)), 'e', 'n', 't', 's'})
	}
	return text
}

func chatOf(extra string, messages ...string) string {
	return `{` + extra + `"max_tokens":1,"messages":[` + strings.Join(messages, ",") + `]}`
}

func usage(t *testing.T, r rig.Response) (prompt, cached int) {
	t.Helper()
	var body struct{ Usage rig.Usage }
	r.Into(t, &body)
	return body.Usage.Prompt, body.Usage.Details.Cached
}

func withSimTokenizer(c *config.Config) { c.Tokenizer.Default = "builtin:sim" }

// Block size and capacity are learned from the engines. Every prompt is whole blocks, so that it takes exactly the
// memory that the index sees.
func TestPredictionsEqualTheEnginesCountsUnderEviction(t *testing.T) {
	g := start(t, withSimTokenizer, simulators(t)...)
	random, hits, evicted, sent := rand.New(rand.NewPCG(1, 1)), 0, 0, map[int]bool{}
	for i := range 300 {
		family, salt := random.IntN(12), random.IntN(2)
		body := fmt.Sprintf(`{"max_tokens":1,"cache_salt":"s%d","add_special_tokens":false,"prompt":"%s"}`,
			salt, words(family, 640)+words(100+i, 64))
		r := g.Post(g.URL+"/v1/completions", body)
		prompt, cached := usage(t, r)
		if r.Header.Get("x-inferrail-prompt-tokens") != strconv.Itoa(prompt) || r.Header.Get("x-inferrail-cached-tokens") != strconv.Itoa(cached) {
			t.Fatalf("request %d: the engine had %d of %d tokens; predicted %v", i, cached, prompt, r.Header)
		}
		if cached == 640 {
			hits++
		} else if sent[2*family+salt] {
			evicted++
		}
		sent[2*family+salt] = true
		g.AwaitIdle()
	}
	if hits < 50 || evicted < 50 {
		t.Errorf("%d hits and %d evictions test too little", hits, evicted)
	}
}

func TestConversationsStayWhereTheyAreCached(t *testing.T) {
	for name, adjust := range map[string]func(*config.Config){"tokens": withSimTokenizer, "content": nil} {
		g := start(t, adjust, simulators(t)...)
		histories, homes, lengths := make([][]string, 9), make([]string, 9), make([]int, 9)
		for turn := range 4 {
			for c := range histories {
				histories[c] = append(histories[c], rig.Message("user", words(100*c+turn, 100)))
				r := g.Chat(chatOf("", histories[c]...))
				prompt, cached := usage(t, r)
				if turn > 0 && (r.Replica() != homes[c] || cached < lengths[c]-32) {
					t.Errorf("%s: turn %d went from %s to %s, and found %d of %d tokens", name, turn, homes[c], r.Replica(), cached, lengths[c])
				}
				homes[c], lengths[c], histories[c] = r.Replica(), prompt, append(histories[c], rig.Message("assistant", "Yes."))
			}
		}
		if all := strings.Join(homes, ""); !strings.Contains(all, "r0") || !strings.Contains(all, "r1") || !strings.Contains(all, "r2") {
			t.Errorf("%s: conversations live on %v", name, homes)
		}
		// These words have seven bytes each, where the gateway starts out assuming four.
		if e := g.Explain(chatOf("", rig.Message("user", words(1, 1000)))); e.Keys != name || e.PromptTokens < 900 || e.PromptTokens > 1100 {
			t.Errorf("%s: 1,000 words are taken for %+v", name, e)
		}
	}
}

func TestAConversationKeepsItsReplicaFromOneKindOfKeyToTheOther(t *testing.T) {
	g := start(t, withSimTokenizer, newMock(t, echo).URL, newMock(t, echo).URL, newMock(t, echo).URL)
	image := `{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,AAAA"}}]}`
	for c := range 20 {
		opening := rig.Message("user", words(c, 400))
		tokens, content := chatOf("", opening, rig.Message("user", "And?")), chatOf("", opening, image)
		if c%2 == 1 {
			tokens, content = content, tokens
		}
		first, second := g.Chat(tokens), g.Chat(content)
		if counted := func(r rig.Response) bool { return r.Header.Get("x-inferrail-prompt-tokens") != "" }; counted(first) == counted(second) {
			t.Fatal("both turns had the same kind of key")
		}
		if first.Replica() != second.Replica() {
			t.Errorf("conversation %d went from %s to %s", c, first.Replica(), second.Replica())
		}
	}
}
