package profile

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes is a hundred times what calibrate writes.
const maxFileBytes = 1 << 20

// ReadFile reads a calibration file. An error in its text names the file, the line and the key.
func ReadFile(path string) (*Calibration, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the profile: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the profile: %w", err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: over the limit of %d KiB, so not a file that 'inferrail calibrate' wrote", path, maxFileBytes>>10)
	}
	c, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Parse reads the text of a calibration file. People edit these by hand, so a misspelt, repeated or missing key is an
// error, never a default.
func Parse(data []byte) (*Calibration, error) {
	root, err := document(data)
	if err != nil {
		return nil, err
	}
	if err := checkFormat(root); err != nil {
		return nil, err
	}
	top, err := members(root, "", []string{"format", "cost_model", "engine", "assumed", "measurement"})
	if err != nil {
		return nil, err
	}
	c := new(Calibration)
	if err := readSection(top["cost_model"], "cost_model", c.CostModel.fields()); err != nil {
		return nil, err
	}
	if err := readSection(top["engine"], "engine", c.Engine.fields()); err != nil {
		return nil, err
	}
	if c.Engine.KVCacheTokens < max(c.Engine.BlockSize, minBlockSize) {
		return nil, fmt.Errorf("line %d: engine.%s is less than one block: give the cache's size in tokens", top["engine"].Line, KeyKVCacheTokens)
	}
	if c.Assumed, err = readAssumed(top["assumed"], keys(c.Engine.fields())); err != nil {
		return nil, err
	}
	return c, nil
}

// document returns the one YAML document in data, or an empty node.
func document(data []byte) (*yaml.Node, error) {
	// PowerShell's > writes UTF-16. The decoder replaces what it cannot read, and does not fail.
	data, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	// Text that was copied from a web page has no-break spaces, which no value that is read can contain.
	text := strings.ReplaceAll(strings.TrimLeft(string(data), "\ufeff"), "\u00a0", " ")
	if strings.HasPrefix(text, "```") {
		return nil, errors.New("line 1: remove the Markdown fence around the file")
	}
	loader, err := yaml.NewLoader(strings.NewReader(text))
	root := new(yaml.Node)
	for err == nil {
		var doc yaml.Node
		if err = loader.Load(&doc); err != nil || len(doc.Content) != 1 || doc.Content[0].ShortTag() == "!!null" {
			continue
		}
		if root.Kind != 0 {
			return nil, fmt.Errorf("line %d: a second document starts here, but a file describes one engine", doc.Content[0].Line)
		}
		root = doc.Content[0]
	}
	if errors.Is(err, io.EOF) {
		return root, nil
	}
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok && syntax.Mark.Line > 0 {
		return nil, fmt.Errorf("line %d: not valid YAML (%.200s): check its indent, which must be spaces", syntax.Mark.Line, syntax.Message)
	}
	return nil, fmt.Errorf("not YAML, so not a file that 'inferrail calibrate' wrote: %w", err)
}

func checkFormat(root *yaml.Node) error {
	for i := 0; root.Kind == yaml.MappingNode && i+1 < len(root.Content); i += 2 {
		if key, value := root.Content[i], resolve(root.Content[i+1]); key.Value == "format" {
			if value.Value != Format {
				return fmt.Errorf("line %d: the format is %.60q, and this release reads %s: upgrade, or calibrate again", key.Line, value.Value, Format)
			}
			return nil
		}
	}
	return fmt.Errorf("no line says \"format: %s\": name the whole file that 'inferrail calibrate --out' wrote", Format)
}

// members returns a mapping's values by key. prefix is the mapping's own path, for messages.
func members(node *yaml.Node, prefix string, known []string) (map[string]*yaml.Node, error) {
	values := map[string]*yaml.Node{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		switch {
		case !slices.Contains(known, key.Value):
			return nil, fmt.Errorf("line %d: unknown key %.60q: the keys here are %s", key.Line, prefix+key.Value, strings.Join(known, ", "))
		case values[key.Value] != nil:
			return nil, fmt.Errorf("line %d: %s is given twice: keep one", key.Line, prefix+key.Value)
		}
		values[key.Value] = resolve(node.Content[i+1])
	}
	return values, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func keys(fields []field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.key
	}
	return names
}

func readSection(node *yaml.Node, name string, fields []field) error {
	if node == nil {
		return fmt.Errorf("the %s section is missing: name the whole file that 'inferrail calibrate --out' wrote", name)
	}
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: %s must have these keys indented under it: %s", node.Line, name, strings.Join(keys(fields), ", "))
	}
	values, err := members(node, name+".", keys(fields))
	if err != nil {
		return err
	}
	for _, f := range fields {
		value := values[f.key]
		if value == nil {
			return fmt.Errorf("line %d: %s.%s is missing", node.Line, name, f.key)
		}
		if want, ok := f.set(value.Value); !ok || value.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: %s.%s is %.40q, but must be %s", value.Line, name, f.key, value.Value, want)
		}
	}
	return nil
}

// set stores text if it is valid, and says what a valid one is.
func (f field) set(text string) (want string, ok bool) {
	n, err := strconv.ParseFloat(text, 64)
	inRange := err == nil && n >= 0 && n <= f.limit // NaN is in no range
	switch v := f.value.(type) {
	case *float64:
		*v = n
		return fmt.Sprintf("a plain number of seconds from 0 to %g", f.limit), inRange
	case *int:
		if ok = inRange && n >= 1 && n == math.Trunc(n); ok {
			*v = int(n)
		}
		return fmt.Sprintf("a plain whole number from 1 to %.0f", f.limit), ok
	case *bool:
		*v = strings.EqualFold(text, "true")
		return "true or false", *v || strings.EqualFold(text, "false")
	}
	panic("profile: a field of an unknown type")
}

func readAssumed(node *yaml.Node, known []string) ([]string, error) {
	if node == nil || node.ShortTag() == "!!null" {
		return nil, nil
	}
	if node.Kind != yaml.SequenceNode {
		return nil, fmt.Errorf("line %d: assumed must be a list, such as [%s] or []", node.Line, KeyMaxNumSeqs)
	}
	var assumed []string
	for _, item := range node.Content {
		key := resolve(item).Value
		if !slices.Contains(known, key) {
			return nil, fmt.Errorf("line %d: assumed lists %.60q, which is not a key of engine", item.Line, key)
		}
		if !slices.Contains(assumed, key) {
			assumed = append(assumed, key)
		}
	}
	return assumed, nil
}
