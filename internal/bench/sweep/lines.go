package sweep

import (
	"bytes"

	"github.com/pelletier/go-toml/v2/unstable"
)

// lines says where a table starts and where each of its keys is set.
type lines struct {
	start int
	keys  map[string]int
}

// of returns the line of a key, or of the table if it lacks the key.
func (l lines) of(key string) int {
	if line, ok := l.keys[key]; ok {
		return line
	}
	return l.start
}

func (l lines) note(key string, line int) {
	if _, ok := l.keys[key]; !ok {
		l.keys[key] = line
	}
}

// locate finds the keys of valid TOML, whose decoder keeps no positions.
func locate(text []byte) (shared lines, points []lines) {
	// Nodes come in the file's order, so each newline is counted once.
	line, counted := 1, 0
	lineOf := func(n *unstable.Node) int {
		if offset := int(n.Raw.Offset); offset > counted {
			line, counted = line+bytes.Count(text[counted:offset], []byte("\n")), offset
		}
		return line
	}
	newTable := func(start int) lines { return lines{start, map[string]int{}} }

	shared = newTable(1)
	current, atTop := shared, true
	var parser unstable.Parser
	for parser.Reset(text); parser.NextExpression(); {
		expression := parser.Expression()
		parts := expression.Key()
		parts.Next()
		key, at := string(parts.Node().Data), lineOf(parts.Node())
		if expression.Kind == unstable.KeyValue {
			current.note(key, at)
			if !atTop || key != "point" || expression.Value().Kind != unstable.Array {
				continue
			}
			for entries := expression.Value().Children(); entries.Next(); {
				point := newTable(lineOf(entries.Node()))
				for pairs := entries.Node().Children(); entries.Node().Kind == unstable.InlineTable && pairs.Next(); {
					parts := pairs.Node().Key()
					parts.Next()
					point.note(string(parts.Node().Data), lineOf(parts.Node()))
				}
				points = append(points, point)
			}
			continue
		}
		shared.note(key, at)
		current, atTop = newTable(at), false
		switch nested := parts.Next(); {
		case key != "point":
		case !nested:
			points = append(points, current)
		case len(points) > 0:
			points[len(points)-1].note(string(parts.Node().Data), at)
		}
	}
	return shared, points
}
