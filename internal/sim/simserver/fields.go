package simserver

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// fields reads an object's members as leniently as pydantic does, and keeps the first fault.
type fields struct {
	body jsonview.Value
	err  *openai.Error
}

func (f *fields) fail(err *openai.Error) {
	if f.err == nil {
		f.err = err
	}
}

func (f *fields) isSet(name string) bool {
	kind := f.body.Get(name).Kind()
	return kind != jsonview.Missing && kind != jsonview.Null
}

func (f *fields) require(name string) {
	if !f.isSet(name) {
		f.fail(wrongType(name, "given"))
	}
}

// oneOf reads a string of which only some values are simulated. The first is its default.
func (f *fields) oneOf(name string, values ...string) string {
	value := cmp.Or(f.text(name), values[0])
	if !slices.Contains(values, value) {
		f.fail(notSimulated(name))
	}
	return value
}

// scalar returns a member as it was written, less a string's quotes.
func (f *fields) scalar(name string) (text string, ok bool) {
	switch v := f.body.Get(name); v.Kind() {
	case jsonview.Missing, jsonview.Null:
		return "", false
	case jsonview.String:
		return v.Text(), true
	default:
		return string(v.Raw()), true
	}
}

func (f *fields) text(name string) string {
	v := f.body.Get(name)
	if v.Kind() != jsonview.String && f.isSet(name) {
		f.fail(wrongType(name, "a string"))
	}
	return v.Text()
}

func (f *fields) flag(name string) bool {
	text, ok := f.scalar(name)
	if !ok {
		return false
	}
	value, ok := parseFlag(text)
	if !ok {
		f.fail(wrongType(name, "true or false"))
	}
	return value
}

func parseFlag(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "1", "1.0", "yes", "on", "t", "y":
		return true, true
	case "false", "0", "0.0", "no", "off", "f", "n":
		return false, true
	}
	return false, false
}

func (f *fields) number(name string, unset float64) float64 {
	text, ok := f.scalar(name)
	if !ok {
		return unset
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		f.fail(wrongType(name, "a number"))
		return unset
	}
	return value
}

// integer saturates at 32 bits, which is beyond every limit.
func (f *fields) integer(name string, unset int) int {
	value := f.number(name, float64(unset))
	if value != math.Trunc(value) {
		f.fail(wrongType(name, "an integer"))
	}
	return int(min(max(value, math.MinInt32), math.MaxInt32))
}
