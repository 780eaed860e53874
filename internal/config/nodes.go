package config

import "go.yaml.in/yaml/v4"

// An entry is one key of a mapping, with its value's alias followed.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries lists a mapping's keys in order, with those that << merges in, and reports any that it repeats. A key of
// the mapping's own wins over a merged one, and an earlier merge over a later.
func entries(r *report, n *yaml.Node, path string) []entry {
	if r.full() {
		return nil
	}
	var own, merged []entry
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value, line := follow(n.Content[i]), follow(n.Content[i+1]), n.Content[i].Line
		switch {
		case key.Kind != yaml.ScalarNode:
			r.failAtf(line, path, "a key here is %s: quote the value if it is text that starts with { or [", describe(key))
		case key.ShortTag() == "!!merge":
			merged = append(merged, mergedEntries(r, value, line, path)...)
		case seen[key.Value] > 0:
			r.failAtf(line, child(path, keyName(key.Value)), "already set on line %d: keep one of the two", seen[key.Value])
		default:
			seen[key.Value] = line
			own = append(own, entry{key.Value, line, value})
		}
	}
	var all []entry
	for _, e := range merged {
		if seen[e.key] == 0 {
			seen[e.key] = e.line
			all = append(all, e)
		}
	}
	return append(all, own...)
}

func mergedEntries(r *report, n *yaml.Node, line int, path string) []entry {
	sources := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		sources = n.Content
	}
	var all []entry
	for _, source := range sources {
		if source = follow(source); source.Kind == yaml.MappingNode {
			all = append(all, entries(r, source, path)...)
		} else if !isNull(source) {
			r.failAtf(line, path, "<< merges only keys and values, not %s: write <<: *anchor", describe(source))
		}
	}
	return all
}

func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// isEmpty reports whether n says nothing, in any of the ways that templates write an empty section.
func isEmpty(n *yaml.Node) bool {
	return isNull(n) || n.Kind != yaml.ScalarNode && len(n.Content) == 0
}

// describe names what was found where something else belongs. It does not repeat a value, which may be a secret.
func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.SequenceNode:
		return "a list"
	case yaml.MappingNode:
		return "a section"
	}
	return "a single value"
}
