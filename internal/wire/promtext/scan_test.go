package promtext_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/wire/promtext"
)

func TestWantedSamplesAreFound(t *testing.T) {
	scanner := promtext.NewScanner("e:waiting", "e:waiting_total", "up")
	for page, want := range map[string][]string{
		"":                                      nil,
		"# HELP up up 1\n#up 1\n":               nil,
		"upper 1\nup_ 1\nup:x 1\nu 1\nxup 1\n":  nil,
		"e:waiting_by_reason{a=\"b\"} 3\n":      nil,
		"other{broken 1\n<html>\nup 1\n":        {"2 1 "},
		"e:waiting_total 2\ne:waiting 1.5e3":    {"1 2 ", "0 1500 "},
		"up 1\r\nup{a=\"b\"} 2\r\n":             {"2 1 ", "2 2 b"},
		" \tup { x = \"1\" , a = \"2\" , }\t-3": {"2 -3 2"},
		"up{} NaN\nup +Inf 1700000000\n":        {"2 NaN ", "2 +Inf "},
		`up 4 # {a="exemplar"} 9`:               {"2 4 "},
		`up{x="},a=\"no",a="q\"\\\n"} 5`:        {"2 5 q\"\\\n"},
		`up{aa="1",xa="2"} 6`:                   {"2 6 "},
		`{"a"="b","up"} 7`:                      {"2 7 b"},
		`{"other",a="up"} 8`:                    nil,
	} {
		var got []string
		err := scanner.Scan([]byte(page), func(s promtext.Sample) {
			got = append(got, fmt.Sprintf("%d %v %s", s.Name, s.Value, s.Label("a")))
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", page, got, err, want)
		}
	}
}

func TestAMalformedWantedLineIsAnError(t *testing.T) {
	for _, line := range []string{
		"up", "up ", "up one", "up{", `up{a="b"}`, `up{a="b" 1`, `up{a=b} 1`, `up{a="b} 1`, `up{a="b\`, `up{a="b" c="d"} 1`,
		`up{,} 1`, `up{="b"} 1`,
	} {
		err := promtext.NewScanner("up").Scan([]byte("# first\n"+line+"\nup 1\n"), func(promtext.Sample) {
			t.Errorf("%q gave a sample", line)
		})
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: up has ") {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func TestScanningDoesNotAllocate(t *testing.T) {
	page, names := enginePage(t)
	scanner, found := promtext.NewScanner(names...), 0
	allocs := testing.AllocsPerRun(10, func() {
		found = 0
		if err := scanner.Scan(page, func(s promtext.Sample) { found += len(s.Label("engine")) }); err != nil {
			t.Fatal(err)
		}
	})
	if allocs != 0 || found != 5 {
		t.Errorf("%v allocations for %d samples, want 0 for 5", allocs, found)
	}
}
