package config

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// MaxPatchBytes bounds a merge patch, as it does a file.
const MaxPatchBytes = maxFileBytes

// isLive reports whether a section or key can change while the gateway runs.
func isLive(path string) bool {
	return slices.Contains([]string{"models", "replicas", "tenants", "routing", "health", "retry", "logging.log_prompts"}, path)
}

// Changes compares a config with the next. It returns the keys among the differences that only a restart can change, and
// whether there is any difference at all.
func (c *Config) Changes(next *Config) (needRestart []string, changed bool) {
	for _, section := range fieldsOf(reflect.TypeFor[Config]()) {
		old, now := reflect.ValueOf(c).Elem().FieldByIndex(section.Index), reflect.ValueOf(next).Elem().FieldByIndex(section.Index)
		if bytes.Equal(c.appendValue(nil, old), next.appendValue(nil, now)) {
			continue
		}
		if changed = true; isLive(section.key) {
			continue
		}
		for _, f := range fieldsOf(section.Type) {
			path := child(section.key, f.key)
			if !isLive(path) && !bytes.Equal(c.appendValue(nil, old.FieldByIndex(f.Index)), next.appendValue(nil, now.FieldByIndex(f.Index))) {
				needRestart = append(needRestart, path)
			}
		}
	}
	if slices.EqualFunc(c.Discovery.DNS, next.Discovery.DNS, func(a, b DNSGroup) bool { return a.APIKeyFile == b.APIKeyFile }) &&
		!slices.EqualFunc(c.Discovery.DNS, next.Discovery.DNS, func(a, b DNSGroup) bool { return a.APIKey == b.APIKey }) {
		needRestart, changed = append(needRestart, "the key in an api_key_file of discovery.dns"), true
	}
	sameKey := func(a, b Replica) bool { return a.APIKey == b.APIKey }
	return needRestart, changed || c.Server.AdminToken != next.Server.AdminToken || !slices.EqualFunc(c.Replicas, next.Replicas, sameKey)
}

// Patch returns the config with a JSON merge patch (RFC 7386) applied. Its error is a *FileError. dir is where relative
// paths start.
//
// A patch reads no secret. It may name only the key files that are in use, or the admin port could have any file of this
// machine sent, as a key, to an engine of its choosing.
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
		resolvePaths(r, next, dir)
		c.lendSecrets(r, next, dir)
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

func (c *Config) lendSecrets(r *report, next *Config, dir string) {
	next.Server.AdminToken, next.Upstream.RootCAs = c.Server.AdminToken, c.Upstream.RootCAs
	next.Cluster.RedisPassword = c.Cluster.RedisPassword
	keys := map[string]Secret{"": ""}
	for _, g := range c.Discovery.Kubernetes {
		if g.APIKeyFile != "" {
			keys[g.APIKeyFile] = g.APIKey
		}
	}
	for i := range next.Discovery.Kubernetes {
		next.Discovery.Kubernetes[i].APIKey = keys[next.Discovery.Kubernetes[i].APIKeyFile]
	}
	for _, rep := range c.Replicas {
		if rep.APIKeyFile != "" {
			keys[rep.APIKeyFile] = rep.APIKey
		}
	}
	for _, g := range c.Discovery.DNS {
		if g.APIKeyFile != "" {
			keys[g.APIKeyFile] = g.APIKey
		}
	}
	for i := range next.Discovery.DNS {
		next.Discovery.DNS[i].APIKey = keys[next.Discovery.DNS[i].APIKeyFile]
	}
	for i := range next.Replicas {
		rep, known := &next.Replicas[i], false
		rep.APIKeyFile = resolve(rep.APIKeyFile, dir)
		if rep.APIKey, known = keys[rep.APIKeyFile]; !known {
			r.failf(item("replicas", i)+".api_key_file", "a patch can name only a key file that is in use already: add this one in the config file")
		}
	}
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
