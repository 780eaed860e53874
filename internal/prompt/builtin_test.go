package prompt

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

func simIDs(text string) []uint32 {
	ids, _ := simModel{}.tokenize(nil, []byte(text))
	return ids
}

func TestSimBoundariesDependOnTheLeftAlone(t *testing.T) {
	texts := rapid.StringMatching(`([a-cZ09 <|>.\né世]|<\|end\|>| longerword){1,20}`)
	rapid.Check(t, func(t *rapid.T) {
		text, word := texts.Draw(t, "text"), rapid.StringMatching(` [a-z]{1,7}`).Draw(t, "word")
		all := simIDs(text)
		for i := 1; i < len(text); i++ {
			if head := simIDs(text[:i]); len(head) > len(all) || !slices.Equal(head[:len(head)-1], all[:len(head)-1]) {
				t.Fatalf("the text after byte %d moved a boundary before it", i)
			}
		}
		if got := simIDs(text + word); !slices.Equal(got, append(all, simID([]byte(word)))) {
			t.Fatal("the word is not one more token")
		}
	})
}

func TestSimTakesAboutFourToFiveBytesATokenOfEnglish(t *testing.T) {
	const text = "A conversation should return to the replica that already holds its earlier turns. When that replica " +
		"is busy, the router weighs the time it would wait there against the time another would need to catch up."
	if rate := float64(len(text)) / float64(len(simIDs(text))); rate < 3.5 || rate > 5.5 {
		t.Errorf("%.2f bytes a token", rate)
	}
}

func TestSimReplySentBackExtendsItsPrompt(t *testing.T) {
	render := func(turns string) string {
		body, err := jsonview.Parse([]byte(`{"tools":[{"name": "f"}],"messages":[{"role":"user","content":"Hi"}` + turns + `]}`))
		if err != nil {
			t.Fatal(err)
		}
		text, err := renderSimChat(nil, body)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	first := render("")
	if want := "<|tools|>\n[{\"name\":\"f\"}]<|end|>\n<|user|>\nHi<|end|>\n<|assistant|>\n"; first != want {
		t.Fatalf("got %q, want %q", first, want)
	}
	var reply strings.Builder
	want, distinct := simIDs(first), map[uint32]bool{}
	for _, word := range (simModel{}).words(50_000) {
		reply.WriteString(word.Text)
		want, distinct[word.ID] = append(want, word.ID), true
	}
	got := simIDs(render(`,{"role":"assistant","content":"` + reply.String() + `"},{"role":"user","content":"More"}`))
	if len(distinct) != 50_000 || !slices.Equal(got[:len(want)], want) {
		t.Errorf("%d distinct words; the second prompt must start with the first and its reply", len(distinct))
	}
}
