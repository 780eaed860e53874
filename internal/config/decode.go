package config

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A field is one key of a section, as its struct tags describe it.
type field struct {
	reflect.StructField
	key string
}

// fieldsOf lists a section's keys in order, with those of a struct that it embeds.
func fieldsOf(section reflect.Type) []field {
	var fields []field
	for f := range section.Fields() {
		if f.Anonymous {
			for _, inner := range fieldsOf(f.Type) {
				inner.Index = slices.Concat(f.Index, inner.Index)
				fields = append(fields, inner)
			}
		} else if key := f.Tag.Get("yaml"); key != "-" && key != "" {
			fields = append(fields, field{f, key})
		}
	}
	return fields
}

// decode stores n in v. A value that is empty or wrong leaves v as it was. The yaml package's own decoder would do
// for types, but it knows neither paths nor fixes, and refuses a quoted number.
func decode(r *report, n *yaml.Node, v reflect.Value, path string, tag reflect.StructTag) {
	if isEmpty(n) {
		return
	}
	if strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!") {
		r.failf(path, "the tag %s has no meaning here: write the value itself", quote(n.Tag))
		return
	}
	switch target := v.Addr().Interface().(type) {
	case *[]byte:
		*target = decodeJSON(r, n, path)
	case *[]Arm:
		*target = decodeSplit(r, n, path)
	default:
		switch v.Kind() {
		case reflect.Struct:
			decodeSection(r, n, v, path)
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			decodeSection(r, n, v.Elem(), path)
		case reflect.Slice:
			decodeList(r, n, v, path)
		default:
			decodeScalar(r, n, v, path, tag)
		}
	}
}

func decodeSection(r *report, n *yaml.Node, v reflect.Value, path string) {
	fields := fieldsOf(v.Type())
	if n.Kind != yaml.MappingNode {
		example := fields[0].key
		if v.Type() == reflect.TypeFor[Replica]() {
			example = "url"
		}
		r.failf(path, "needs keys and values, not %s: write \"%s: ...\", with a space after the colon", describe(n), example)
		return
	}
	for _, e := range entries(r, n, path) {
		at := child(path, keyName(e.key))
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == e.key })
		switch {
		case i >= 0 && !isEmpty(e.value):
			r.lines[at] = e.line
			decode(r, e.value, v.FieldByIndex(fields[i].Index), at, fields[i].Tag)
		case i >= 0, path == "" && strings.HasPrefix(e.key, "x-"): // As in Compose, x- keys are a home for anchors.
		case hasNoBreakSpace(e.key):
			r.failAtf(e.line, "", noBreakSpace)
		default:
			meant, fix := suggestKey(fields, e.key)
			r.failAtf(e.line, at, "unknown key: %s", fix)
			if meant != "" && !slices.ContainsFunc(n.Content, func(k *yaml.Node) bool { return k.Value == meant }) {
				r.failed[child(path, meant)] = true // A misspelt key is not also a missing one.
			}
		}
	}
}

func decodeList(r *report, n *yaml.Node, v reflect.Value, path string) {
	items := n.Content
	switch {
	case n.Kind == yaml.ScalarNode && v.Type().Elem().Kind() == reflect.String && !strings.Contains(n.Value, ","):
		items = []*yaml.Node{n}
	case n.Kind != yaml.SequenceNode:
		r.failf(path, "needs a list, not %s: start each item on its own line with \"- \"", describe(n))
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, inner := range items {
		at := item(path, i)
		r.lines[at] = inner.Line
		if inner = follow(inner); isEmpty(inner) {
			r.failf(at, "this item is empty: fill it in or remove it")
		}
		decode(r, inner, v.Index(i), at, "")
	}
}

func decodeSplit(r *report, n *yaml.Node, path string) []Arm {
	if n.Kind != yaml.MappingNode {
		r.failf(path, "needs a percent for each policy, not %s: write {fleet_cost: 80, p2c: 20}", describe(n))
		return nil
	}
	var arms []Arm
	for _, e := range entries(r, n, path) {
		arm, at := Arm{Policy: e.key}, child(path, keyName(e.key))
		r.lines[at] = e.line
		decode(r, e.value, reflect.ValueOf(&arm.Percent).Elem(), at, `max:"100"`)
		arms = append(arms, arm)
	}
	return arms
}
