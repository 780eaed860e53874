package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// decodeScalar goes by the type of the key, never by YAML's guess, so 8 and "8" are the same number or the same name.
func decodeScalar(r *report, n *yaml.Node, v reflect.Value, path string, tag reflect.StructTag) {
	if n.Kind != yaml.ScalarNode {
		r.failf(path, "needs a single value, not %s: write it after the colon, in quotes if it starts with { or [", describe(n))
		return
	}
	text := strings.TrimSpace(n.Value)
	var err error
	switch target := v.Addr().Interface().(type) {
	case *string:
		*target = n.Value
	case *bool:
		err = setBool(target, text)
	case *uint64:
		if *target, err = strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, 64); err != nil {
			err = fmt.Errorf("%s is not a whole number from 0 to %d", quote(text), uint64(math.MaxUint64))
		}
	case *int:
		err = setBounded(target, text, parseCount, tag, "2147483647")
	case *int64:
		err = setBounded(target, text, parseBytes, tag, "1024GiB")
	case *float64:
		err = setBounded(target, text, parseNumber, tag, "1e18")
	case *time.Duration:
		err = setBounded(target, text, parseDuration, tag, "8760h")
	default:
		panic("config: no decoder for " + v.Type().String())
	}
	if err != nil {
		r.failf(path, "%v", err)
	}
}

// setBounded stores a value that lies between the tag's min and max, which are written as the value itself is.
func setBounded[T cmp.Ordered](target *T, text string, parse func(string) (T, error), tag reflect.StructTag, most string) error {
	value, err := parse(text)
	if err != nil {
		return fmt.Errorf("%s %w", quote(text), err)
	}
	least, most := cmp.Or(tag.Get("min"), "0"), cmp.Or(tag.Get("max"), most)
	low, lowErr := parse(least)
	high, highErr := parse(most)
	switch {
	case lowErr != nil || highErr != nil:
		panic("config: unreadable bounds in " + string(tag))
	case value < low:
		return fmt.Errorf("%s is too small: use %s or more", quote(text), least)
	case value > high:
		return fmt.Errorf("%s is too large: use %s or less", quote(text), most)
	}
	*target = value
	return nil
}

func setBool(target *bool, text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		*target = true
	case "false", "no", "off":
		*target = false
	default:
		return fmt.Errorf("%s is not a switch: write true or false", quote(text))
	}
	return nil
}

func parseNumber(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return 0, errors.New("is not a number: write digits with a decimal point and no unit, such as 0.25")
	}
	return n, nil
}

func parseCount(text string) (int, error) {
	n, err := parseNumber(text)
	// 16.000 is sixteen to some and sixteen thousand to others.
	if err != nil || n != math.Trunc(n) || strings.HasSuffix(text, ".000") {
		return 0, errors.New("is not a whole number: write digits alone, such as 16")
	}
	return int(min(max(n, -1), math.MaxInt>>1)), nil
}

func parseBytes(text string) (int64, error) {
	number := strings.TrimRight(text, "BKMGIbkmgi")
	// Kubernetes writes its units without the B. A lone K, M or G means a power of 1000 there, of 1024 to nginx.
	unit := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30,
	}[strings.ToLower(text[len(number):])]
	n, err := parseNumber(strings.TrimSpace(number))
	if err != nil || unit == 0 || unit == 1 && n != math.Trunc(n) {
		return 0, errors.New("is not a size: write a number of bytes, or one with KiB, MiB or GiB, such as 64MiB")
	}
	return int64(min(max(n*unit, -1), 1<<62)), nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err == nil {
		return d, nil
	}
	if _, err := parseNumber(text); err == nil {
		return 0, fmt.Errorf("has no unit: write %.20[1]ss for seconds or %.20[1]sms for milliseconds", text)
	}
	return 0, errors.New("is not a duration: write a number with ms, s, m or h, such as 250ms or 1m30s")
}
