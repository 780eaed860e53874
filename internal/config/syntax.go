package config

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
)

const (
	// maxFileBytes is also the most that a Kubernetes ConfigMap holds: room for some ten thousand replicas.
	maxFileBytes = 1 << 20
	// maxExpandedBytes and maxDepth bound the document with every alias written out. Each value counts for its text
	// and valueBytes more, and a section that an alias repeats for sectionBytes, about what it takes once decoded.
	maxExpandedBytes = 16 << 20
	valueBytes       = 16
	sectionBytes     = 256
	maxDepth         = 64
)

// toUTF8 undoes what editors on Windows do to text: UTF-16, a byte order mark, and CRLF.
func toUTF8(data []byte) string {
	if len(data) >= 2 {
		little := data[0] == 0xff && data[1] == 0xfe || data[0] != 0 && data[1] == 0
		big := data[0] == 0xfe && data[1] == 0xff || data[0] == 0 && data[1] != 0
		if little || big {
			// The decoder replaces what it cannot read, and does not fail.
			data, _ = unicode.UTF16(unicode.Endianness(little), unicode.UseBOM).NewDecoder().Bytes(data)
		}
	}
	data = bytes.TrimLeft(data, "\ufeff")
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	return strings.ReplaceAll(text, "\n\ufeff", "\n") // Files that were joined keep a mark each.
}

// parseYAML returns the file's one document, which is nil for an empty file and is safe to walk through aliases.
// It returns false when the file cannot be read any further.
func parseYAML(r *report, data []byte) (*yaml.Node, bool) {
	text := toUTF8(data)
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(c rune) bool { return c < ' ' && c != '\t' }) {
			r.failAtf(i+1, "", "this line has bytes that are not UTF-8 text: save the file as UTF-8")
			return nil, false
		}
	}
	docs, err := documents(text)
	if err != nil && repairTabs(r, lines, err) {
		if docs, err = documents(strings.Join(lines, "\n")); err != nil {
			return nil, false // The tabs were not as wide as guessed.
		}
	}
	if err != nil {
		reportSyntax(r, lines, err)
		return nil, false
	}
	if len(docs) == 0 {
		return nil, true
	}
	if len(docs) > 1 {
		r.failAtf(docs[1].Line, "", "a second YAML document starts here: remove the --- above it, since a config is one document")
	}
	budget := maxExpandedBytes
	return docs[0], withinLimits(r, docs[0], 0, 0, &budget)
}

// documents returns the first two documents that are not empty.
func documents(text string) ([]*yaml.Node, error) {
	loader, err := yaml.NewLoader(strings.NewReader(text))
	var docs []*yaml.Node
	for err == nil && len(docs) < 2 {
		var doc yaml.Node
		if err = loader.Load(&doc); err == nil && len(doc.Content) == 1 && !isNull(doc.Content[0]) {
			docs = append(docs, doc.Content[0])
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return docs, err
}

// repairTabs reports a tab indent at which parsing stopped, and puts spaces in its place and in those after it, so
// that the file's other problems can be found too.
func repairTabs(r *report, lines []string, err error) bool {
	indentOf := func(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }
	hasTab := func(line string) bool { return strings.Contains(indentOf(line), "\t") }
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok || syntax.Mark.Line < 1 || syntax.Mark.Line > len(lines) || !hasTab(lines[syntax.Mark.Line-1]) {
		return false
	}
	first := syntax.Mark.Line
	if slices.ContainsFunc(lines[first:], hasTab) {
		r.failAtf(first, "", "this line and later ones are indented with tabs, which YAML forbids: indent with spaces")
	} else {
		r.failAtf(first, "", "this line is indented with a tab, which YAML forbids: indent with spaces")
	}
	for i := first - 1; i < len(lines); i++ {
		if indent := indentOf(lines[i]); hasTab(lines[i]) {
			lines[i] = strings.ReplaceAll(indent, "\t", "  ") + lines[i][len(indent):]
			r.guessed[i+1] = true
		}
	}
	return true
}

func reportSyntax(r *report, lines []string, err error) {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		r.failAtf(0, "", "not valid YAML: %s", quote(err.Error()))
		return
	}
	line, fix := syntax.Mark.Line, "check the indentation here and on the line above, and quote a value that holds ': ' "+
		"or starts with a symbol"
	switch context := syntax.ContextMsg; {
	case strings.Contains(syntax.Message, "depth"):
		reportDepth(r, line)
		return
	case line >= 1 && line <= len(lines) && strings.HasPrefix(lines[line-1], "```"):
		fix = "remove the ``` lines, which are Markdown"
	case strings.Contains(syntax.Message, "anchor"):
		fix = "define it with &name above its first use"
	case strings.Contains(syntax.Message, "escape"), strings.Contains(syntax.Message, "hexadecimal"):
		fix = "put a value with backslashes in single quotes"
	case strings.Contains(context, "quoted scalar"):
		line, fix = syntax.ContextMark.Line, "close the quote that opens on this line"
	case strings.Contains(context, "flow"):
		line, fix = syntax.ContextMark.Line, "close the [ or { on this line, or quote the value if it is text"
	case strings.Contains(context, "simple key"):
		line, fix = syntax.ContextMark.Line, "write key: value, with a space after the colon"
	}
	if i := slices.IndexFunc(lines, hasNoBreakSpace); i >= 0 {
		r.failAtf(i+1, "", noBreakSpace)
		return
	}
	r.failAtf(min(line, len(lines)), "", "not valid YAML (%.120s): %s", strings.Join(strings.Fields(syntax.Message), " "), fix)
}

const noBreakSpace = "this line has a no-break space (U+00A0) where YAML needs a plain one: type its spaces again"

// hasNoBreakSpace finds what text copied from a web page often has for an indent, or after a colon or a dash.
func hasNoBreakSpace(line string) bool {
	line, _, _ = strings.Cut(line, "#")
	return strings.HasPrefix(strings.TrimLeft(line, " -"), "\u00a0") || strings.Contains(line, ":\u00a0")
}

// withinLimits walks n as if its aliases were written out, and stops at the first limit that it passes. via is the
// line of the outermost alias that led here, or 0.
func withinLimits(r *report, n *yaml.Node, via, depth int, budget *int) bool {
	line := n.Line
	if via > 0 {
		line = via
	}
	if via > 0 && n.Kind == yaml.MappingNode {
		*budget -= sectionBytes
	}
	if *budget -= valueBytes + len(n.Value); *budget < 0 {
		r.failAtf(line, "", "aliases expand the file past the limit of %d MiB: use fewer aliases inside anchors",
			maxExpandedBytes>>20)
		return false
	}
	if depth > maxDepth {
		reportDepth(r, line)
		return false
	}
	if n.Kind == yaml.AliasNode {
		return withinLimits(r, n.Alias, line, depth+1, budget)
	}
	for _, inner := range n.Content {
		if !withinLimits(r, inner, via, depth+1, budget) {
			return false
		}
	}
	return true
}

func reportDepth(r *report, line int) {
	r.failAtf(line, "", "values nest past the limit of %d levels: flatten them, and use no alias inside its own anchor", maxDepth)
}
