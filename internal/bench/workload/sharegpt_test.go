package workload

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

const shareGPTSample = `[
{"id": "a", "conversations": [
  {"from": "system", "value": "Be brief."},
  {"from": "gpt", "value": "An answer to no question."},
  {"from": "human", "value": "12345678"}, {"from": "human", "value": "1"},
  {"from": "gpt", "value": "1234", "markdown": null}, {"from": "chatgpt", "value": "1234"},
  {"from": "human", "value": "1234"}, {"from": "gpt", "value": "12345678901234567"},
  {"from": "human", "value": "A question with no answer."}]},
{"id": "b", "conversations": []}
]`

func TestShareGPTIsReplayedByItsLengths(t *testing.T) {
	requests := mustLoad(t, Spec{ShareGPT: writeTemp(t, "s.json", shareGPTSample)}).Generate(1, 200, 1)
	checkRun(t, requests, true)
	shapes, outputs := map[string]int{}, map[Segment]bool{}
	for _, r := range requests {
		var lengths []int
		for _, s := range r.Prompt {
			lengths = append(lengths, s.Tokens)
		}
		shapes[fmt.Sprint(lengths, r.Output.Tokens)]++
		if outputs[r.Output] = true; r.Prompt[1] != requests[0].Prompt[1] {
			t.Fatal("equal system prompts are not shared")
		}
	}
	if want := map[string]int{"[100 3 3] 2": 100, "[100 3 3 2 1] 5": 100}; !reflect.DeepEqual(shapes, want) {
		t.Errorf("got %v, want %v", shapes, want)
	}
	if len(outputs) != len(requests) {
		t.Error("replays of one conversation share their turns")
	}

	chat := strings.NewReplacer("conversations", "messages", `"from"`, `"role"`, `"value"`, `"content"`, "human", "user").Replace(shareGPTSample)
	if !reflect.DeepEqual(requests, mustLoad(t, Spec{ShareGPT: writeTemp(t, "s", zipped(chat))}).Generate(1, 200, 1)) {
		t.Error("the chat API's names read differently")
	}
}

func TestShareGPTIsCutToTheContext(t *testing.T) {
	long := strings.Repeat("four", 9000)
	turn := fmt.Sprintf(`{"from": "human", "value": %q}, {"from": "gpt", "value": "ok"}`, long)
	path := writeTemp(t, "s", `{"conversations": [`+strings.Repeat(turn+",", 4)+turn+`]}`)
	longest := 0
	for _, r := range mustLoad(t, Spec{ShareGPT: path}).Generate(1, 20, 1) {
		longest = max(longest, r.PromptTokens())
	}
	if longest != 100+3*9000+2 {
		t.Errorf("the longest prompt has %d tokens", longest)
	}
}

func TestBrokenShareGPTIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"[\n{\"id\": 1}]": `s.json:2: "conversations" is missing`,
		strings.Replace(shareGPTSample, `"system"`, `"narrator"`, 1): `s.json:2: message 1: "from" must be human, gpt or system, not "narrator"`,
		strings.Replace(shareGPTSample, `[]`, `[{"value": 3}]`, 1):   `s.json:9: "conversations/0/value" cannot be this number`,
		`[{"conversations": []}]`:                                    "no conversation has a question and then an answer",
	} {
		if _, err := Load(Spec{ShareGPT: writeTemp(t, "s.json", text)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzShareGPT(f *testing.F) {
	f.Add(shareGPTSample)
	f.Add(`{"messages":[{"role":"user","content":"a"},{"role":"assistant","content":"b"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var r shareGPTReader
		if readRecords(strings.NewReader(text), "s", 1<<20, r.add) != nil || len(r.scripts) == 0 {
			return
		}
		w2, _, _ := Spec{Workload: "w2"}.resolve()
		requests := r.replayAs(*w2.dialogue).generate(arrivals{}, 20, runLength(1, 20), 1)
		checkRun(t, requests, true)
		for _, r := range requests {
			if tokens := r.PromptTokens() + r.Output.Tokens; tokens > 100+maxScriptTokens {
				t.Fatalf("a request of %d tokens", tokens)
			}
		}
	})
}
