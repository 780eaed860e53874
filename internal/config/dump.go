package config

import (
	"bytes"
	"reflect"
	"strconv"
	"time"
)

// AppendJSON appends the config as JSON that Load would read back the same. Secrets stay in their files.
func (c *Config) AppendJSON(dst []byte) []byte {
	return c.appendValue(dst, reflect.ValueOf(c).Elem())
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
		}
		return append(dst, value...)
	case []Arm:
		dst = append(dst, '{')
		for _, arm := range value {
			dst = append(strconv.AppendInt(append(appendString(dst, arm.Policy), ':'), int64(arm.Percent), 10), ',')
		}
		return closeWith(dst, '}')
	case *CostModel:
		if value == nil {
			return append(dst, "{}"...)
		}
		// What a model inherits is left out, so that it goes on following routing.cost_model.
		return c.appendSection(dst, v.Elem(), reflect.ValueOf(c.Routing.CostModel))
	}
	if v.Kind() == reflect.Struct {
		return c.appendSection(dst, v, reflect.Value{})
	}
	dst = append(dst, '[')
	for i := range v.Len() {
		dst = append(c.appendValue(dst, v.Index(i)), ',')
	}
	return closeWith(dst, ']')
}

// appendSection leaves out the keys that have the same value in inherited, if that is valid.
func (c *Config) appendSection(dst []byte, section, inherited reflect.Value) []byte {
	dst = append(dst, '{')
	for _, f := range fieldsOf(section.Type()) {
		if v := section.FieldByIndex(f.Index); !inherited.IsValid() || !v.Equal(inherited.FieldByIndex(f.Index)) {
			dst = append(c.appendValue(append(appendString(dst, f.key), ':'), v), ',')
		}
	}
	return closeWith(dst, '}')
}

func closeWith(dst []byte, closer byte) []byte {
	return append(bytes.TrimSuffix(dst, []byte{','}), closer)
}
