package openai_test

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

func FuzzEventsUnderAnyChunking(f *testing.F) {
	f.Add([]byte(": data: no\r\n\r\ndat\nevent: x\ndata: {}\n\n: ping\n\ndata:1\rdata:2\r\n\r\n"), uint8(3))
	f.Add([]byte("data:"), uint8(0))
	f.Add([]byte("data: a\n\ndata: b\n\n:c"), uint8(200))
	dataLine := regexp.MustCompile(`(?:\A|[\r\n])data(:[^\r\n]*)`)
	lineEnds := strings.NewReplacer("\r\n", "\n", "\r", "\n")
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		isData := make([]byte, len(stream))
		for _, match := range dataLine.FindAllSubmatchIndex(stream, -1) {
			copy(isData[match[2]:], bytes.Repeat([]byte{1}, match[3]-match[2]))
		}
		var events openai.Events
		for start := 0; start < len(stream); start += int(size) + 1 {
			end := min(start+int(size)+1, len(stream))
			if got := events.Scan(stream[start:end]); got != bytes.Contains(isData[start:end], []byte{1}) {
				t.Fatalf("%q then %q: data %v", stream[:start], stream[start:end], got)
			}
			if got := events.Between(); got != strings.HasSuffix(lineEnds.Replace(string(stream[:end])), "\n\n") {
				t.Fatalf("%q: between events %v", stream[:end], got)
			}
		}
		if comments := stream[:openai.Comments(stream)]; new(openai.Events).Scan(comments) {
			t.Fatalf("%q has data", comments)
		}
	})
}

func FuzzAnOpeningIsJudgedOnce(f *testing.F) {
	f.Add([]byte(": x\n\nevent: error\ndata: { \"type\": \"error\", \"error\":{}}\n\n"))
	f.Add([]byte(`data: {"error":null,"id":1}`))
	f.Fuzz(func(t *testing.T, stream []byte) {
		final, _ := openai.OpensWithError(stream)
		for end := range min(len(stream), 256) {
			if isError, known := openai.OpensWithError(stream[:end]); known && isError != final {
				t.Fatalf("%q is judged otherwise than %q", stream[:end], stream)
			}
		}
		if status := openai.ErrorStatus(stream); status < 400 || status > 599 {
			t.Fatal(status)
		}
		new(openai.Usage).Update(stream)
		openai.ResponseID(stream, len(stream)%2 == 0)
	})
}

func TestErrorsInsideAStream(t *testing.T) {
	for opening, want := range map[string]int{
		`data: {"error": {"message":"x","code":503}}`:                          503,
		": hi\r\n\r\ndata:{\"error\":{\"object\":\"error\",\"code\":500}}\r\n": 500,
		`data: {"error":"no"}`: 400,
		"event: error\ndata: " + `{"type":"error","error":{"type":"internal_error"}}`:   500,
		"event: error\ndata: " + `{"type":"error","error":{"type":"overloaded_error"}}`: 503,
		`data: {"error":null,"id":"x"}`:               0,
		`data: {"type":"message_start"}`:              0,
		`data: {"choices":[{"text":"{\"error\":{"}]}`: 0,
		": data: {\"error\":{}}\ndata: 1\n":           0,
	} {
		isError, known := openai.OpensWithError([]byte(opening))
		if !known || isError != (want != 0) || isError && openai.ErrorStatus([]byte(opening)) != want {
			t.Errorf("%q: error %v, known %v, status %d", opening, isError, known, openai.ErrorStatus([]byte(opening)))
		}
	}
}

func TestUsageOfEveryAPI(t *testing.T) {
	for chunk, want := range map[string]openai.Usage{
		`{"usage":{"prompt_tokens":9,"prompt_tokens_details":null}}`:                                                             {9, 0, false, 0},
		`data: {"usage":null}` + "\n\n" + `data: {"usage": {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 0}}}`: {9, 0, true, 0},
		`{"response":{"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":4}}}}`:                                   {9, 4, true, 0},
		`{"usage":{"input_tokens":2,"cache_creation_input_tokens":3,"cache_read_input_tokens":4}}`:                               {9, 4, true, 0},
		`{"input":{"usage":{"input_tokens":77}},"usage":{"input_tokens":9}}`:                                                     {9, 0, false, 0},
		`{"text":"\"usage\":{\"prompt_tokens\":9}"}`:                                                                             {},
		`{"usage":{"prompt_tokens":12`:                                                                                           {},
		`{"usage":{"input_tokens":9}} {"usage":{"output_tokens":3}}`:                                                             {9, 0, false, 3},
	} {
		var got openai.Usage
		if got.Update([]byte(chunk)); got != want {
			t.Errorf("%s: %+v", chunk, got)
		}
	}
}

func TestAResponseIsKnownByItsOwnID(t *testing.T) {
	for opening, want := range map[string]string{
		`{"id":"resp_1","output":[{"id":"ms`:                                      "resp_1",
		`{"a":"id","output":[{"id":"msg_1"}],"metadata":{"id":"x"},"id":"resp_2"`: "resp_2",
		`{"id":"resp_`: "",
		"event: response.created\ndata: " + `{"id":7,"response":{"x":["id"],"id":"resp_3","sta`: "resp_3",
	} {
		if got, found := openai.ResponseID([]byte(opening), opening[0] != '{'); got != want || found != (want != "") {
			t.Errorf("%s: %q", opening, got)
		}
	}
	for _, id := range []string{"", "..", "a/b", "a?b", "a b", "a%2fb", "é", strings.Repeat("a", 257)} {
		if openai.ValidResponseID(id) {
			t.Errorf("%q would be put in a path", id)
		}
	}
}
