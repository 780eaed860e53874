package config

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// MaxPatchBytes bounds a merge patch, as it does a file.
const MaxPatchBytes = maxFileBytes

// Patch returns the config with a JSON merge patch (RFC 7386) applied. Its error is a *FileError. dir is where relative
// paths start.
func (c *Config) Patch(patch []byte, dir string) (next *Config, warnings []string, err error) {
	r := newReport("patch")
	root, err := jsonview.Parse(patch)
	switch {
	case err != nil:
		r.failAtf(0, "", "not valid JSON: %v", err)
	case root.Kind() != jsonview.Object:
		r.failAtf(0, "", `not a JSON object: send one such as {"routing": {"default_policy": "p2c"}}`)
	case !jsontext.Value(patch).IsValid():
		r.failAtf(0, "", "a key is repeated, or some text is not UTF-8: send each key once")
	default:
		own, _ := jsonview.Parse(c.AppendJSON(nil)) // it is JSON
		next = fromNode(r, merge(toNode(own), root), Overrides{})
		if next.Tokenizer.Default != c.Tokenizer.Default { // the running one may be a flag's, which does not start at dir
			next.Tokenizer.Default = resolveIfPath(next.Tokenizer.Default, dir)
		}
		resolvePaths(r, next, dir)
		c.lendFiles(r, next, dir)
	}
	// Its lines are only there to mark the keys as set.
	for _, list := range [][]Problem{r.problems, r.warnings} {
		for i := range list {
			list[i].Line, list[i].Text = 0, strings.ReplaceAll(list[i].Text, " (line 1)", "")
		}
	}
	if warnings, err = r.result(); err != nil {
		return nil, warnings, err
	}
	return next, warnings, nil
}

// merge applies a patch to target, which may be nil.
func merge(target *yaml.Node, patch jsonview.Value) *yaml.Node {
	if patch.Kind() != jsonview.Object {
		return toNode(patch)
	}
	merged := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	patched := map[string]jsonview.Value{}
	for name, value := range patch.Members() {
		patched[name.Text()] = value
	}
	add := func(key, old *yaml.Node) {
		if value, ok := patched[key.Value]; !ok {
			merged.Content = append(merged.Content, key, old)
		} else if value.Kind() != jsonview.Null {
			merged.Content = append(merged.Content, key, merge(old, value))
		}
		delete(patched, key.Value)
	}
	for i := 0; target != nil && target.Kind == yaml.MappingNode && i < len(target.Content); i += 2 {
		add(target.Content[i], target.Content[i+1])
	}
	for name := range patch.Members() {
		if _, isNew := patched[name.Text()]; isNew {
			add(toNode(name), nil)
		}
	}
	return merged
}

func toNode(v jsonview.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: 1}
	switch v.Kind() {
	case jsonview.Object:
		n.Kind = yaml.MappingNode
		for name, value := range v.Members() {
			n.Content = append(n.Content, toNode(name), toNode(value))
		}
	case jsonview.Array:
		n.Kind = yaml.SequenceNode
		for value := range v.Items() {
			n.Content = append(n.Content, toNode(value))
		}
	case jsonview.String:
		n.Tag, n.Style, n.Value = "!!str", yaml.DoubleQuotedStyle, v.Text()
	case jsonview.Number:
		n.Tag, n.Value = "!!float", string(v.Raw())
	case jsonview.Bool:
		n.Tag, n.Value = "!!bool", fmt.Sprint(v.Bool())
	default:
		n.Tag = "!!null"
	}
	return n
}
