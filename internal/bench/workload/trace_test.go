package workload

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const cleanTrace = `{"timestamp": 0, "input_length": 1100, "output_length": 10, "hash_ids": [0, 1, 2], "session_id": "a"}
{"timestamp": 0, "input_length": 1024, "output_length": 20, "hash_ids": [0, 3]}
{"timestamp": 4000, "input_length": 1600, "output_length": 30, "hash_ids": [0, 1, 4, 5], "session_id": "a"}
{"timestamp": 8000, "input_length": 5, "output_length": 0, "hash_ids": [6], "session_id": 7}
`

func writeTemp(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text)) // a Buffer takes anything
	w.Close()
	return b.String()
}

func parseTrace(text string) (*trace, error) {
	var r traceReader
	if err := readRecords(strings.NewReader(text), "t", 1<<20, r.add); err != nil {
		return nil, err
	}
	return r.finish()
}

func sharedBlocks(a, b Request, blockSize int) int {
	x, y := a.AppendBlocks(nil, blockSize), b.AppendBlocks(nil, blockSize)
	n := 0
	for n < min(len(x), len(y)) && x[n] == y[n] {
		n++
	}
	return n
}

func TestTraceKeepsLengthsSharingAndSessions(t *testing.T) {
	source := mustLoad(t, Spec{Trace: writeTemp(t, "day.jsonl", cleanTrace)})
	if count, rate, ok := source.Recorded(); count != 4 || rate != 0.5 || !ok || source.String() != "day.jsonl" {
		t.Errorf("%s: %d requests at %v, %v", source, count, rate, ok)
	}
	if _, _, ok := mustLoad(t, Spec{Workload: "w1"}).Recorded(); ok {
		t.Error("w1 claims to be recorded")
	}
	byLength := map[int]Request{}
	for _, r := range source.Generate(0, 0, 1) {
		byLength[r.PromptTokens()] = r
	}
	first, other, second, tiny := byLength[1100], byLength[1024], byLength[1600], byLength[5]
	got := []int{
		first.Output.Tokens, other.Output.Tokens, second.Output.Tokens, tiny.Output.Tokens,
		sharedBlocks(first, second, 16), sharedBlocks(first, other, 16), sharedBlocks(first, tiny, 1),
		first.Session, second.Session, other.Session, tiny.Session,
	}
	if want := []int{10, 20, 30, 1, 64, 32, 0, 1, 1, 0, 2}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestUntidyTracesReadAsTheCleanOne(t *testing.T) {
	lines := strings.Split(strings.TrimSpace(cleanTrace), "\n")
	reversed := slices.Clone(lines)
	slices.Reverse(reversed)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanTrace)
	list := jsontext.Value("[" + strings.Join(lines, ",") + "]")
	if err := list.Indent(); err != nil {
		t.Fatal(err)
	}
	want, err := parseTrace(cleanTrace)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"BOM":            "\ufeff" + cleanTrace,
		"CRLF":           strings.ReplaceAll(cleanTrace, "\n", "\r\n"),
		"blank lines":    "\n \t\n" + strings.Join(lines, "\n\n"),
		"unsorted":       strings.Join(reversed, "\n"),
		"gzipped":        zipped("\ufeff" + cleanTrace),
		"UTF-16":         utf16,
		"indented list":  string(list),
		"other fields":   strings.ReplaceAll(cleanTrace, "{", `{"model": {"a": [1]}, "block_size": 512, `),
		"other numerals": strings.NewReplacer("4000", "4e3", "1100", "1100.0", "1024", `"1024"`, "[0, 3]", `["0", 3.0]`).Replace(cleanTrace),
		"since 1970":     strings.NewReplacer(`p": 0`, `p": 1700000000000`, `p": `, `p": 170000000`).Replace(cleanTrace),
	} {
		if got, err := parseTrace(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v\n got %+v\nwant %+v", name, err, got, want)
		}
	}
}

func TestBrokenTraceIsNamedByFileLineAndField(t *testing.T) {
	const good = `{"timestamp": 1, "input_length": 600, "output_length": 2, "hash_ids": [1, 2]}`
	third := func(old, with string) string {
		return good + "\r\n\r\n" + strings.Replace(good, old, with, 1) + "\n" + good
	}
	for _, c := range []struct{ text, want string }{
		{third(`"timestamp": 1, `, ""), `t.jsonl:3: "timestamp" is missing`},
		{third(": 1,", `: "noon",`), `t.jsonl:3: "timestamp" must be a number from 0 to 100000000000000, not "noon"`},
		{third("600", "-4"), `t.jsonl:3: "input_length" must be a number from 1 to`},
		{third("600", "600.5"), `t.jsonl:3: "input_length" must be a whole number`},
		{third(": 2,", ": null,"), `t.jsonl:3: "output_length" is missing`},
		{third(": 2,", ": NaN,"), `t.jsonl:3: not valid JSON at or after "output_length"`},
		{third("[1, 2]", "7"), `t.jsonl:3: "hash_ids" must be a list, not 7`},
		{third("[1, 2]", "[1, null]"), `t.jsonl:3: "hash_ids" must hold numbers or strings, not null`},
		{third("[1, 2]", "[1, 2, 3]"), `t.jsonl:3: "hash_ids" has 3 ids, but an "input_length" of 600 makes 2 blocks of 512`},
		{third("[1, 2]", "[]"), `t.jsonl:3: "hash_ids" has 0 ids`},
		{third("2]}", ""), `t.jsonl:3: not valid JSON at or after "hash_ids"`},
		{third("}", `, "session_id": []}`), `t.jsonl:3: "session_id" must be a string or a number`},
		{third("}", `, "block_size": 400}`), `t.jsonl:3: "block_size" is 400, but earlier lines have blocks of 512`},
		{third("}", `, "timestamp": 2}`), `t.jsonl:3: not valid JSON at or after "timestamp": duplicate`},
		{third(good, "12"), `t.jsonl:3: expected a JSON object, not 12`},
		{third(": 1,", ": 1e13,"), `t.jsonl: the trace spans 115741 days`},
		{strings.Repeat(good+"\n", 5000) + good[:35], `t.jsonl:5001: not valid JSON: the file ends`},
		{"[\n" + good + ",\n{\"hash_ids\": [1,]}]", `t.jsonl:3: not valid JSON at or after "hash_ids"`},
		{"[\n" + good + ",\n", `the file ends`},
		{"timestamp,input_length\n", `t.jsonl:1: not valid JSON`},
		{"\n\n", `t.jsonl: the trace has no requests`},
		{strings.TrimSuffix(zipped(cleanTrace), "\x00"), "the file is damaged or cut short"},
		{zipped(cleanTrace)[:60], "the file is damaged or cut short"},
		{"PK\x03\x04", "not with gzip"},
	} {
		if _, err := Load(Spec{Trace: writeTemp(t, "t.jsonl", c.text)}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
	_, err := parseTrace(good + "\n" + `{"note": "` + strings.Repeat("x", 2<<20) + `"}`)
	if want := "t:2: the record is over the limit of 1 MiB"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestTraceBlockSize(t *testing.T) {
	// Only full blocks are listed, so the last 22 tokens are each request's own.
	const line = `{"timestamp": 0, "input_length": 150, "output_length": 1, "hash_ids": [1, 2]%s}` + "\n"
	for field, size := range map[string]int{`, "block_size": 64`: 0, "": 64, `, "block_size": 16`: 64} {
		path := writeTemp(t, "t", strings.Repeat(fmt.Sprintf(line, field), 2))
		r := mustLoad(t, Spec{Trace: path, BlockSize: size}).Generate(0, 0, 1)
		if tokens, shared := r[0].PromptTokens(), sharedBlocks(r[0], r[1], 1); tokens != 150 || shared != 128 {
			t.Errorf("%q and %d: %d tokens, %d shared", field, size, tokens, shared)
		}
	}
}

func TestReplayJittersKeepsSessionsInOrderAndScales(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// A request's length is its place in the trace.
		var text strings.Builder
		recorded := []time.Duration{0}
		for i, gap := range rapid.SliceOfN(rapid.IntRange(0, 2000), 1, 60).Draw(t, "gaps") {
			fmt.Fprintf(&text, `{"timestamp": %d, "input_length": %d, "output_length": 1, "hash_ids": [], "session_id": %q}`,
				recorded[i].Milliseconds(), i+1, rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "session"))
			recorded = append(recorded, recorded[i]+time.Duration(gap)*time.Millisecond)
		}
		trace, err := parseTrace(text.String())
		if err != nil {
			t.Fatal(err)
		}
		source, count, seed := Source{trace: trace}, rapid.IntRange(1, 70).Draw(t, "count"), rapid.Uint64().Draw(t, "seed")
		plain, scaled := source.Generate(0, count, seed), source.Generate(40, count, seed)
		checkRun(t, plain, false)
		checkRun(t, scaled, false)
		count = min(count, len(trace.requests))
		if len(plain) != count || (scaled[count-1].At-time.Duration(count)*time.Second/40).Abs() > time.Microsecond {
			t.Fatalf("%d requests, scaled to end at %v", len(plain), scaled[len(scaled)-1].At)
		}
		last := map[int]int{}
		for _, r := range plain {
			place := r.PromptTokens()
			if delay := r.At - recorded[place-1]; delay < 0 || delay >= 3*time.Second || r.Session != 0 && place < last[r.Session] {
				t.Fatalf("request %d is %v late, and follows %d in its session", place, delay, last[r.Session])
			}
			last[r.Session] = place
		}
		if !reflect.DeepEqual(plain, source.Generate(0, count, seed)) || reflect.DeepEqual(plain, source.Generate(0, count, seed+1)) {
			t.Fatal("the seed alone must decide the jitter")
		}
	})
}

func FuzzTrace(f *testing.F) {
	f.Add(cleanTrace)
	f.Add(zipped(cleanTrace))
	f.Add(`[{"timestamp":1.5,"input_length":9,"output_length":1,"hash_ids":["a",2],"block_size":4}]`)
	f.Fuzz(func(t *testing.T, text string) {
		if trace, err := parseTrace(text); err == nil {
			checkRun(t, trace.replay(0, 0, 1), false)
			checkRun(t, trace.replay(MaxRate, 0, 1), false)
		} else if strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Fatalf("the error is not one plain line: %q", err)
		}
	})
}

func TestTheOpeningOfATraceHasItsOwnRate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.jsonl")
	lines := ""
	for _, ms := range []string{"0", "10000", "11000", "12000"} {
		lines += `{"timestamp":` + ms + `,"input_length":5,"output_length":5,"hash_ids":[1]}` + "\n"
	}
	if err := os.WriteFile(path, []byte(lines), 0o600); err != nil {
		t.Fatal(err)
	}
	source, err := Load(Spec{Trace: path})
	if err != nil {
		t.Fatal(err)
	}
	for count, want := range map[int]float64{2: 2.0 / 10, 0: 4.0 / 12, 9: 4.0 / 12} {
		if got := source.OpeningRate(count); got != want {
			t.Errorf("the first %d: %v a second, want %v", count, got, want)
		}
	}
}
