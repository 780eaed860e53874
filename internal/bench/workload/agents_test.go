package workload

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const agentSample = `{"id": "a", "block_size": 2, "requests": [
  {"t": 5, "type": "s", "in": 9, "out": 3, "hash_ids": [1, 2, 3, 4]},
  {"t": 6, "type": "subagent", "requests": [{"t": 0, "in": 2, "out": 1, "hash_ids": [70]}]},
  {"t": 7.5, "type": "n", "in": 13, "out": 0, "hash_ids": [1, 2, 3, 4, 5, 6]},
  {"t": 900, "type": "n", "in": 8, "out": 2, "hash_ids": [8, 9, 10, 11]},
  {"t": 901, "type": "n", "in": 14, "out": 7, "hash_ids": [8, 9, 10, 11, 12, 13, 14]},
  {"t": 902, "type": "n", "in": 2, "out": 1, "hash_ids": [8]}]}
{"id": "b", "block_size": 2, "requests": [{"t": 0, "in": 8, "out": 1, "hash_ids": [1, 2, 3, 4]}]}`

func smallConversion() Conversion {
	return Conversion{Length: time.Hour, MaxPause: time.Minute, MaxTokens: 20, BlockSize: 4, SharedTokens: 4}
}

func convert(t *testing.T, c Conversion, texts ...string) (string, *Converted) {
	t.Helper()
	var paths []string
	for _, text := range texts {
		paths = append(paths, writeTemp(t, "r.json", text))
	}
	converted, err := ConvertAgents(t.Context(), paths, c)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := converted.Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String(), converted
}

func TestConversionMergesCapsAndCuts(t *testing.T) {
	got, c := convert(t, smallConversion(), agentSample)
	const want = `{"timestamp":0,"input_length":9,"output_length":3,"hash_ids":[0,1,2],"session_id":"a","block_size":4}
{"timestamp":0,"input_length":8,"output_length":1,"hash_ids":[0,3],"session_id":"b","block_size":4}
{"timestamp":2500,"input_length":13,"output_length":1,"hash_ids":[0,1,4,5],"session_id":"a","block_size":4}
{"timestamp":62500,"input_length":8,"output_length":2,"hash_ids":[6,7],"session_id":"a","block_size":4}
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if c.Conversations != 2 || c.PromptTokens != 38 || c.ReusedTokens != 12 || c.LongestPrompt != 13 {
		t.Errorf("figures: %+v", c)
	}
	brief := smallConversion()
	brief.Length = time.Minute
	if _, c := convert(t, brief, agentSample); c.Requests != 3 {
		t.Errorf("%d requests in the first minute", c.Requests)
	}
}

func TestConversationsStartBySeedAndNotByFileOrder(t *testing.T) {
	var forward, backward string
	for i := range 200 {
		record := fmt.Sprintf(`{"id": "%d", "block_size": 2, "requests": [{"t": 0, "in": 1, "out": 1}]}`, i)
		forward, backward = forward+record, record+backward
	}
	c := smallConversion()
	c.Spread = 100 * time.Second
	first, converted := convert(t, c, forward)
	var starts []int
	for _, line := range converted.lines {
		starts = append(starts, int(line.Timestamp))
	}
	wantRange(t, "starts", starts, 0, 99999)
	if again, _ := convert(t, c, backward); again != first {
		t.Error("the order of recordings changed the trace")
	}
	c.Seed++
	if other, _ := convert(t, c, forward); other == first {
		t.Error("the seed did not change the trace")
	}
}

func TestBrokenRecordingsAreExplained(t *testing.T) {
	for _, c := range []struct{ old, with, want string }{
		{`"in": 13`, `"in": 3`, `r.json:1: request 3: "hash_ids" has 6 ids, but an "in" of 3`},
		{`"t": 900, `, ``, `r.json:1: request 4: "t" is missing`},
		{`"id": "b"`, `"id": "a"`, `r.json:8: "id" is "a", as in an earlier recording`},
		{`"block_size": 2`, `"block_size": 3`, `cannot be merged into blocks of 4`},
		{`"requests"`, `"turns"`, `not a recording of a coding agent`},
	} {
		path := writeTemp(t, "r.json", strings.Replace(agentSample, c.old, c.with, 1))
		if _, err := ConvertAgents(t.Context(), []string{path}, smallConversion()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

// Whatever the converter accepts becomes a trace that the reader accepts.
func FuzzRecordings(f *testing.F) {
	f.Add(agentSample)
	f.Fuzz(func(t *testing.T, text string) {
		v := converter{Conversion: smallConversion(), seen: map[string]bool{}}
		if readRecords(strings.NewReader(text), "r", 1<<20, v.add) != nil || len(v.out.lines) == 0 {
			return
		}
		v.out.numberBlocks(v.BlockSize)
		var out strings.Builder
		if err := v.out.Write(&out); err != nil {
			t.Fatal(err)
		}
		if trace, err := parseTrace(out.String()); err != nil || len(trace.requests) != v.out.Requests {
			t.Fatalf("%v in\n%s", err, &out)
		}
	})
}
