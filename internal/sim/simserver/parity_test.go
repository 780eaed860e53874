package simserver_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// mask blanks what depends on the model, the tokenizer or the moment. Every other byte must match.
func mask(body string) string {
	for _, rule := range [][2]string{
		{`"(content|text|message)":"(\\.|[^"\\])*"`, `"$1":""`},
		{`"(created|prompt_tokens|total_tokens|cached_tokens|created_cache_tokens)":\d+`, `"$1":0`},
		{`-([0-9a-f]{16}|[0-9a-f]{8})"`, `-"`},
		{`"body\.\d+"`, `"body"`}, // the offset of a syntax error
	} {
		body = regexp.MustCompile(rule[0]).ReplaceAllString(body, rule[1])
	}
	return body
}

func TestAnswersMatchARealEngine(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/vllm_answers.txtar")
	if err != nil || len(archive.Files) == 0 {
		t.Fatalf("no exchanges: %v", err)
	}
	config := instant()
	config.Engine.BlockSize, config.Engine.MaxModelLen = 32, 2048
	s := start(t, config)
	for _, file := range archive.Files {
		lines := strings.SplitN(string(file.Data), "\n", 4)
		method, path, _ := strings.Cut(lines[0], " ")
		resp, body := s.fetch(method, path, lines[1])
		head := strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Content-Type")))
		equal(t, file.Name+" head", head, lines[2])
		if body != "" && !strings.HasSuffix(body, "\n") {
			body += "\n" // as every file in the archive has
		}
		if got, want := mask(body), mask(lines[3]); got != want {
			t.Errorf("%s:\n got %s\nwant %s", file.Name, got, want)
		}
	}
}

func TestMetricFamiliesMatchARealEngine(t *testing.T) {
	file, err := os.ReadFile("testdata/vllm_metrics.txt")
	if err != nil {
		t.Fatal(err)
	}
	want := slices.DeleteFunc(strings.Split(strings.TrimSpace(string(file)), "\n"), func(line string) bool { return line[0] == '#' })

	config := instant()
	config.Engine.MaxModelLen = 2048
	_, page := start(t, config).fetch(http.MethodGet, "/metrics", "")
	var got []string
	for _, family := range strings.Split(page, "# TYPE ")[1:] {
		line, samples, _ := strings.Cut(family, "\n")
		if strings.Contains(line, "_created") || strings.Contains(line, "cache_config_info") {
			continue
		}
		var names []string
		values := map[string][]string{}
		for _, label := range regexp.MustCompile(`(\w+)="([^"]*)"`).FindAllStringSubmatch(samples, -1) {
			name, value := label[1], label[2]
			if values[name] == nil {
				names = append(names, name)
			}
			if !slices.Contains(values[name], value) {
				values[name] = append(values[name], value)
			}
		}
		for _, name := range names {
			line += " " + name + "=" + strings.Join(values[name], ",")
		}
		got = append(got, line)
	}
	slices.Sort(got)
	slices.Sort(want)
	equal(t, "families", strings.Join(got, "\n"), strings.Join(want, "\n"))
}
