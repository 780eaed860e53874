package workload

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxRecordBytes = 128 << 20 // a whole recording of a coding agent is one record
	maxFileBytes   = 16 << 30  // once unzipped
	maxTokens      = 16 << 20  // in a prompt or an output
)

// readFile calls each with every record of a file: see readRecords.
func readFile(path string, each func(jsontext.Value) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return readRecords(f, path, maxRecordBytes, each)
}

// readRecords calls each with the JSON objects that stand one after another in r, or in one list. The text may be
// gzipped, and UTF-16 if it says so with a byte order mark. An error names the line on which its record begins.
func readRecords(r io.Reader, name string, recordLimit int, each func(jsontext.Value) error) error {
	text, err := openText(r)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	lines := &lineCounter{r: text, recordLimit: recordLimit}
	d := jsontext.NewDecoder(lines, jsontext.AllowInvalidUTF8(true))
	for {
		kind := d.PeekKind()
		unread := d.UnreadBuffer()
		line := lines.lineOf(unread[len(unread)-len(bytes.TrimLeft(unread, " \t\r\n,")):])
		var record jsontext.Value
		if kind == '[' && d.StackDepth() == 0 || kind == ']' {
			_, err = d.ReadToken()
		} else {
			record, err = d.ReadValue()
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case lines.err != nil && errors.Is(err, lines.err):
			err = lines.err
		case err != nil:
			err = explainSyntax(err, d.StackDepth() > 0 && kind == '{')
		case record == nil:
		case kind != '{':
			err = fmt.Errorf("expected a JSON object, not %s", excerpt(record))
		default:
			err = each(record)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", name, line, err)
		}
	}
}

func openText(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	magic, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch string(magic) {
	case "\x1f\x8b":
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("the gzip header is damaged: %w", err)
		}
	case "PK", "\x28\xb5", "\xfd7", "BZ":
		return nil, errors.New("this is compressed, but not with gzip: unpack it first")
	}
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop)), nil
}

// lineCounter counts the lines that pass through it, and enforces the limits on size.
type lineCounter struct {
	r            io.Reader
	recordLimit  int
	breaks       int   // read so far
	pendingBytes int   // read since the current record began
	total        int64 // bytes
	err          error
}

func (c *lineCounter) Read(p []byte) (int, error) {
	switch {
	case c.err != nil:
		return 0, c.err
	case c.pendingBytes > c.recordLimit:
		c.err = fmt.Errorf("the record is over the limit of %d MiB", c.recordLimit>>20)
		return 0, c.err
	case c.total > maxFileBytes:
		c.err = fmt.Errorf("the file is over the limit of %d GiB", maxFileBytes>>30)
		return 0, c.err
	}
	// Short reads keep the decoder from running far ahead, so lineOf has little to count.
	n, err := c.r.Read(p[:min(len(p), 4096)])
	c.breaks += bytes.Count(p[:n], []byte{'\n'})
	c.pendingBytes += n
	c.total += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		c.err = fmt.Errorf("the file is damaged or cut short: %w", err)
		return n, c.err
	}
	return n, err
}

// lineOf returns the line on which rest begins, rest being the last bytes read, and starts a new record there.
func (c *lineCounter) lineOf(rest []byte) int {
	c.pendingBytes = len(rest)
	return 1 + c.breaks - bytes.Count(rest, []byte{'\n'})
}

func explainSyntax(err error, inList bool) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	cause := syntax.Err
	if errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = errors.New("the file ends in the middle of it")
	}
	var path []string
	for token := range syntax.JSONPointer.Tokens() {
		path = append(path, token)
	}
	if inList && len(path) > 0 {
		path = path[1:]
	}
	if len(path) == 0 || path[0] == "" || path[0][0] <= '9' {
		return fmt.Errorf("not valid JSON: %w", cause)
	}
	return fmt.Errorf("not valid JSON at or after %.40q: %w", path[0], cause)
}

// decode fills a struct from a record, and names the field that does not fit.
func decode(record jsontext.Value, into any) error {
	err := json.Unmarshal(record, into, jsontext.AllowInvalidUTF8(true))
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		found := map[jsontext.Kind]string{'"': "a string", '0': "this number", '{': "an object", '[': "a list"}[semantic.JSONKind]
		if found == "" {
			found = semantic.JSONKind.String()
		}
		return fmt.Errorf("%.80q cannot be %s", strings.TrimPrefix(string(semantic.JSONPointer), "/"), found)
	}
	return err
}

func isAbsent(v jsontext.Value) bool { return len(v) == 0 || v.Kind() == 'n' }

// number reads a field that must lie in a range. Exporters that quote their numbers are understood.
func number(field string, v jsontext.Value, low, high float64) (float64, error) {
	if isAbsent(v) {
		return 0, fmt.Errorf("%q is missing", field)
	}
	n, err := strconv.ParseFloat(string(bytes.Trim(v, `"`)), 64)
	if err != nil || !(n >= low && n <= high) {
		return 0, fmt.Errorf("%q must be a number from %.0f to %.0f, not %s", field, low, high, excerpt(v))
	}
	return n, nil
}

func wholeNumber(field string, v jsontext.Value, low, high int) (int, error) {
	n, err := number(field, v, float64(low), float64(high))
	if err == nil && n != math.Trunc(n) {
		err = fmt.Errorf("%q must be a whole number, not %s", field, excerpt(v))
	}
	return int(n), err
}

// excerpt is the start of a value, safe to print.
func excerpt(v jsontext.Value) string {
	const most = 40
	text := string(v[:min(len(v), most)])
	if len(v) > most {
		text += "..."
	}
	return strings.Map(func(c rune) rune {
		if !strconv.IsPrint(c) {
			return ' '
		}
		return c
	}, text)
}
