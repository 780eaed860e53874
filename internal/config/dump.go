package config

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

// AppendJSON appends the config as JSON that Load would read back the same. Secrets stay in their files.
func (c *Config) AppendJSON(dst []byte) []byte {
	for _, char := range string(c.appendValue(nil, reflect.ValueOf(c).Elem())) {
		// JSON lets these stand in a string. YAML refuses them there, or takes them for the end of a line.
		if char >= 0x7f && char <= 0x9f || char == 0x2028 || char == 0x2029 || char == 0xfeff || char == 0xfffe || char == 0xffff {
			dst = fmt.Appendf(dst, `\u%04x`, char)
		} else {
			dst = utf8.AppendRune(dst, char)
		}
	}
	return dst
}

func (c *Config) appendValue(dst []byte, v reflect.Value) []byte {
	switch value := v.Interface().(type) {
	case time.Duration:
		return appendString(dst, value.String())
	case string:
		return appendString(dst, value)
	case bool:
		return strconv.AppendBool(dst, value)
	case int, int64:
		return strconv.AppendInt(dst, v.Int(), 10)
	case uint64:
		return strconv.AppendUint(dst, value, 10)
	case float64:
		return strconv.AppendFloat(dst, value, 'g', -1, 64)
	case []byte:
		if value == nil {
			return append(dst, "{}"...)
		} else if string(value) == "{}" {
			return append(dst, `"{}"`...) // Without quotes it would count as left out.
		}
		return append(dst, value...)
	case []Arm:
		dst = append(dst, '{')
		for _, arm := range value {
			dst = append(strconv.AppendInt(append(appendString(dst, arm.Policy), ':'), int64(arm.Percent), 10), ',')
		}
		return closeWith(dst, '}')
	}
	if v.Kind() == reflect.Struct {
		return c.appendSection(dst, v)
	}
	dst = append(dst, '[')
	for i := range v.Len() {
		dst = append(c.appendValue(dst, v.Index(i)), ',')
	}
	return closeWith(dst, ']')
}

func (c *Config) appendSection(dst []byte, section reflect.Value) []byte {
	dst = append(dst, '{')
	for _, f := range fieldsOf(section.Type()) {
		dst = append(appendString(dst, f.key), ':')
		if f.Type == reflect.TypeFor[*CostModel]() {
			dst = c.appendOwnCosts(dst, section.Interface().(Model))
		} else {
			dst = c.appendValue(dst, section.FieldByIndex(f.Index))
		}
		dst = append(dst, ',')
	}
	return closeWith(dst, '}')
}

// appendOwnCosts leaves out what a model inherits, so that it goes on following routing.cost_model.
func (c *Config) appendOwnCosts(dst []byte, m Model) []byte {
	if dst = append(dst, '{'); m.CostModel != nil {
		own, inherited := reflect.ValueOf(*m.CostModel), reflect.ValueOf(c.Routing.CostModel)
		for _, f := range fieldsOf(own.Type()) {
			if v := own.FieldByIndex(f.Index); slices.Contains(m.CostKeys, f.key) || !v.Equal(inherited.FieldByIndex(f.Index)) {
				dst = append(c.appendValue(append(appendString(dst, f.key), ':'), v), ',')
			}
		}
	}
	return closeWith(dst, '}')
}

func closeWith(dst []byte, closer byte) []byte {
	return append(bytes.TrimSuffix(dst, []byte{','}), closer)
}
