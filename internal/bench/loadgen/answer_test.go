package loadgen

import (
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func readEvents(r io.Reader) (*answer, error) {
	a := newAnswer(func() time.Duration { return 0 }, true)
	return a, a.readStream(r)
}

func streamCases() map[string]string {
	const word, done = "data: " + wordChunk + "\n\n", "data: [DONE]\n\n"
	const usage = `data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":4}}}` + "\n\n"
	return map[string]string{
		word + word + usage + done:                        `" real real" in 2, usage 9 2 4`,
		strings.ReplaceAll(word+usage+done, "\n", "\r\n"): `" real" in 1, usage 9 2 4`,
		": keep-alive\n\nevent: x\nid: 1\n" + word + done: `" real" in 1, usage -1 -1 -1`,

		"data:{\"choices\":\ndata:[{\"text\":\"a\\n\"}]}\n\ndata:[DONE]":                  `"a\n" in 1, usage -1 -1 -1`,
		`data: {"choices":[{"delta":{"reasoning":"hm"}}],"error":null}` + "\n\n" + done:   `"" in 1, usage -1 -1 -1`,
		word + `data: {"choices":[{"delta":{},"finish_reason":"length"}],"usage":null}`:   `" real" in 1, usage -1 -1 -1`,
		word + `data: {"choices":[{"delta":{},"finish_reason":"abort"}]}` + "\n\n" + done: "stream error: the engine gave up, with the finish reason abort",
		word + `data: {"error":{"message":"out of memory"}}` + "\n\n" + done:              "stream error: out of memory",
		word + `data: {"object":"error","message":"as SGLang puts it"}` + "\n\n" + done:   "stream error: as SGLang puts it",

		word:            "cut short: the stream ended with neither a finish reason nor [DONE]",
		done:            "malformed: the answer has no choices",
		"data: <p>\n\n": "malformed: not JSON",
	}
}

func TestStreams(t *testing.T) {
	cases := streamCases()
	cases["data: "+strings.Repeat("x", maxEventBytes)] = "malformed: over the limit"
	cases[strings.Repeat("data: "+strings.Repeat("x", 1<<20)+"\n", 17)] = "malformed: over the limit"
	for stream, want := range cases {
		a, err := readEvents(strings.NewReader(stream))
		got := fmt.Sprintf("%q in %d, usage %d %d %d", a.text, len(a.chunks), a.prompt, a.output, a.cached)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%.200q:\n got %s\nwant %s", stream, got, want)
		}
	}
}

// Where the network cuts a stream must not matter.
func FuzzStream(f *testing.F) {
	for stream := range streamCases() {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		whole, wholeErr := readEvents(strings.NewReader(stream))
		cut, cutErr := readEvents(iotest.OneByteReader(strings.NewReader(stream)))
		whole.now, cut.now = nil, nil
		if !reflect.DeepEqual(whole, cut) || fmt.Sprint(wholeErr) != fmt.Sprint(cutErr) || min(whole.prompt, whole.output, whole.cached) < -1 {
			t.Fatalf("whole: %+v, %v\ncut: %+v, %v", whole, wholeErr, cut, cutErr)
		}
	})
}
