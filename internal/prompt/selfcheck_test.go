package prompt

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// checkBed is a keyer whose engines count tokens as the test says.
type checkBed struct {
	*testing.T
	keyer, truth *Keyer
	sent         int
	news         []string
}

func newCheckBed(t *testing.T) *checkBed {
	workers := NewWorkers(1, 1, time.Minute)
	return &checkBed{T: t, keyer: simKeyer(t, "", workers), truth: simKeyer(t, "", workers)}
}

// Forms of request. WORDS differs in length, and NUMBER in content, from one request to the next.
const (
	anyChat   = `{"messages":[{"role":"user","content":"secret NUMBER WORDS"}]}`
	oneClient = `{"messages":[{"role":"system","content":"Be odd."},{"role":"user","content":"NUMBER WORDS"}]}`
	toolChat  = `{"tools":[{"type":"function","function":{"name":"f"}}],"messages":[{"role":"user","content":"NUMBER WORDS"}]}`
)

func agree(n int) int  { return n }
func offset(n int) int { return n + 7 }
func ratio(n int) int  { return n * 5 / 4 }

func (b *checkBed) send(times int, kind openai.Kind, form string, count func(int) int) (last *Keys) {
	for range times {
		b.sent++
		body := strings.NewReplacer("NUMBER", fmt.Sprint(b.sent), "WORDS", strings.Repeat(" word", 50+b.sent%7*40)).Replace(form)
		last = keysFor(b, b.keyer, kind, body)
		if news := b.keyer.Check(last.Witness(), count(keysFor(b, b.truth, kind, body).Tokens)); news != "" {
			b.news = append(b.news, news)
		}
	}
	return last
}

func (b *checkBed) expect(news int, demoted ...string) {
	b.Helper()
	if s := b.keyer.Standing(); len(b.news) != news || !slices.Equal(s.Demoted, demoted) || s.Tokens != (len(demoted) == 0) {
		b.Fatalf("after %d requests: %+v, news %q", b.sent, s, b.news)
	}
}

func TestLastingDisagreementFallsBackOnceAndRecovers(t *testing.T) {
	b := newCheckBed(t)
	b.send(15, openai.Chat, anyChat, offset)
	b.expect(0)
	exact := keysOf(t, b.keyer, oneClient)
	b.send(1, openai.Chat, anyChat, offset)
	b.expect(1, "chats without tools")
	content := keysOf(t, b.keyer, oneClient)
	if !errors.Is(content.Untokenized, ErrDisagreed) || len(exact.Outline.Own) == 0 || !slices.Equal(content.Outline.Other, exact.Outline.Own) {
		t.Errorf("the conversation is lost across the fallback: %v", content.Untokenized)
	}

	b.send(20*sampleEvery, openai.Chat, anyChat, offset)
	if s := b.keyer.Standing(); s.Checked != 36 || s.Disagreed != 36 {
		t.Errorf("want 16 answers and 20 samples: %+v", s)
	}
	b.send(16, openai.Chat, toolChat, offset)
	b.expect(1, "chats without tools", "chats with tools")

	b.send(15*sampleEvery, openai.Chat, anyChat, agree)
	b.expect(1, "chats without tools", "chats with tools")
	if !b.send(sampleEvery+1, openai.Chat, anyChat, agree).Exact {
		t.Error("no tokens after 16 good samples")
	}
	b.expect(1, "chats with tools")
	b.send(16*sampleEvery, openai.Chat, toolChat, agree)
	b.expect(2)
}

func TestTheNewsNamesTheLikelyCause(t *testing.T) {
	const completion = `{"prompt":"secret NUMBER WORDS"}`
	for _, c := range []struct {
		kind  openai.Kind
		form  string
		count func(int) int
		want  string
	}{
		{openai.Chat, anyChat, offset, "(a constant +7 tokens), so those are routed on content. The likely cause is another chat template"},
		{openai.Chat, anyChat, ratio, "is another tokenizer; set tokenizer"},
		{openai.Chat, `{"messages":[{"role":"user","content":"secret NUMBER"}]}`, ratio, "another tokenizer or another chat template"},
		{openai.Completion, completion, offset, "other special tokens"},
		{openai.Completion, completion, ratio, "is another tokenizer; set tokenizer"},
	} {
		b := newCheckBed(t)
		if b.send(100, c.kind, c.form, c.count); len(b.news) != 1 || !strings.Contains(b.news[0], c.want) || strings.Contains(b.news[0], "secret") {
			t.Errorf("%q, want %q", b.news, c.want)
		}
	}
}

func TestOnlyTheClassThatDisagreesFallsBack(t *testing.T) {
	b := newCheckBed(t)
	b.send(20, openai.Chat, anyChat, agree)
	b.send(16, openai.Chat, toolChat, ratio)
	b.expect(1, "chats with tools")
	if !keysOf(t, b.keyer, anyChat).Exact || keysOf(t, b.keyer, toolChat).Exact || !strings.Contains(b.news[0], "others agree") {
		t.Errorf("news %q", b.news)
	}
}

func TestOneClientDoesNotEasilyFlipAHealthyModel(t *testing.T) {
	b := newCheckBed(t)
	b.send(30, openai.Chat, anyChat, agree)
	b.send(400, openai.Chat, oneClient, offset)
	for range 50 { // it sends 95% of the traffic
		b.send(1, openai.Chat, anyChat, agree)
		b.send(19, openai.Chat, oneClient, offset)
	}
	for range 100 { // it sends two thirds, and no two of its requests look alike
		b.send(1, openai.Chat, anyChat, agree)
		b.send(2, openai.Chat, anyChat, offset)
	}
	b.expect(0)
	b.send(80, openai.Chat, anyChat, offset) // the engines were given another template
	b.expect(1, "chats without tools")
}

func TestUsageThatCountsSomethingElseIsNotChecked(t *testing.T) {
	b := newCheckBed(t)
	for kind, forms := range map[openai.Kind][]string{
		openai.Chat: {
			`{"n":2,` + anyChat[1:], `{"truncate_prompt_tokens":-1,` + anyChat[1:], `{"use_beam_search":true,` + anyChat[1:],
			`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"NUMBER"}}]}]}`,
		},
		openai.Completion: {`{"prompt":["WORDS","NUMBER"]}`, `{"prompt":[1,NUMBER]}`, `{"prompt":"WORDS","best_of":3}`},
		openai.Responses: {
			`{"input":"WORDS","previous_response_id":"r"}`, `{"input":"WORDS","truncation":"auto"}`,
			`{"input":"WORDS","tools":[{"type":"code_interpreter"}]}`,
		},
		openai.Embeddings:  {`{"input":"WORDS"}`},
		openai.CountTokens: {anyChat},
	} {
		for _, form := range forms {
			if b.send(2, kind, form, ratio); b.keyer.Standing().Checked > 0 {
				t.Fatalf("checked: %s", form)
			}
		}
	}
	b.keyer.Check(Witness{}, 100)
	b.send(1, openai.Chat, anyChat, func(int) int { return 0 })
	if b.send(1, openai.Chat, `{"n":1,`+anyChat[1:], agree); b.keyer.Standing().Checked != 1 {
		t.Errorf("%+v, want the last request alone checked", b.keyer.Standing())
	}
}

func TestContentKeysLearnTheirLengthFromUsage(t *testing.T) {
	k, body := NewKeyer("m", "", nil, nil), `{"prompt":"`+strings.Repeat("ab", 5000)+`"}`
	for i := range 50 {
		keys := keysFor(t, k, openai.Completion, body)
		w := keys.Witness()
		keys.Release()
		if k.Check(w, 5000); i == 40 {
			k.Check(w, 900_000_000)
		}
	}
	if got := keysFor(t, k, openai.Completion, body).Tokens; got < 4900 || got > 5100 || k.Standing().Tokens {
		t.Errorf("%d tokens, want about 5000; %+v", got, k.Standing())
	}
}

func TestEveryAPIKeepsItsConversationBetweenTheKindsOfKey(t *testing.T) {
	workers := NewWorkers(1, 0, 0)
	k, text := simKeyer(t, "", workers), strings.Repeat(" word", 1000)
	for kind, form := range map[openai.Kind]string{
		openai.Chat:      `{"messages":[{"role":"user","content":"%s"}%s]}`,
		openai.Messages:  `{"max_tokens":1,"system":"Be brief.","messages":[{"role":"user","content":"%s"}%s]}`,
		openai.Responses: `{"instructions":"Be brief.","input":[{"role":"user","content":"%s"}%s]}`,
	} {
		first := keysFor(t, k, kind, fmt.Sprintf(form, text, ""))
		if err := workers.acquire(t.Context()); err != nil {
			t.Fatal(err)
		}
		next := keysFor(t, k, kind, fmt.Sprintf(form, text, `,{"role":"assistant","content":"a"},{"role":"user","content":"b"}`))
		workers.release()
		links := len(first.Outline.Own)
		if !first.Exact || next.Exact || !startsWith(next.Outline.Other, first.Outline.Own) || next.Outline.Ends[links-1] < next.Tokens*9/10 {
			t.Errorf("%s: first %v, next %v, ends %v", kind.Path(), first.Untokenized, next.Untokenized, next.Outline.Ends)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	k := simKeyer(b, "", nil)
	keys := keysOf(b, k, anyChat)
	b.ReportAllocs()
	for b.Loop() {
		k.Check(keys.Witness(), keys.Tokens)
	}
}
