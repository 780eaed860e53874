//go:build corpus

package jinja

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func corpusFile(t *testing.T, name string) []byte {
	t.Helper()
	dir := os.Getenv("INFERRAIL_CORPUS")
	if dir == "" {
		t.Fatal("set INFERRAIL_CORPUS to the corpus folder")
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err == nil && strings.HasSuffix(name, ".gz") {
		var r *gzip.Reader
		if r, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, err = io.ReadAll(r)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestCorpusProbes(t *testing.T) {
	cases := readCases(t, corpusFile(t, "probes.jsonl.gz"))
	for _, c := range cases {
		got, err := render(c.Template, decodeVars(t, c.Vars))
		c.check(t, got, err)
	}
	t.Logf("%d probes", len(cases))
}

func TestCorpusTemplates(t *testing.T) {
	var index map[string]struct {
		Reads []string `json:"reads"`
	}
	if err := json.Unmarshal(corpusFile(t, "templates/index.json"), &index); err != nil || len(index) == 0 {
		t.Fatalf("the index has %d templates: %v", len(index), err)
	}
	total := 0
	for name, about := range index {
		t.Run(name, func(t *testing.T) {
			tmpl, err := Parse(string(corpusFile(t, "templates/"+name+".jinja")))
			if err != nil {
				t.Fatal(err)
			}
			if got := tmpl.Undeclared(); !slices.Equal(got, about.Reads) {
				t.Errorf("reads %v, want %v", got, about.Reads)
			}
			for _, c := range readCases(t, corpusFile(t, "render/"+name+".jsonl.gz")) {
				got, err := tmpl.Render(nil, decodeVars(t, c.Vars), frozenClock)
				c.check(t, string(got), err)
				total++
			}
		})
	}
	t.Logf("%d renderings of %d templates", total, len(index))
}
