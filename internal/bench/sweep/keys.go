package sweep

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A setting is a key of the sweep file, and what takes its value.
type setting struct {
	key string
	set func(value any) error
}

// settings lists the keys that may stand both at the top of a file and in a point.
func settings(p *Point) []setting {
	return []setting{
		{"workload", one(&p.Traffic.Workload, asText)},
		{"trace", one(&p.Traffic.Trace, asText)},
		{"sharegpt", one(&p.Traffic.ShareGPT, asText)},
		{"block_size", one(&p.Traffic.BlockSize, asCount)},
		{"arrivals", one(&p.Traffic.Arrivals, asText)},
		{"cv", one(&p.Traffic.CV, asNumber)},
		{"ramp", one(&p.Traffic.Ramp, asText)},
		{"search", one((*string)(&p.Search), asText)},
		{"replicas", list(&p.Replicas, asCount)},
		{"rates", list(&p.Rates, asNumber)},
		{"policies", list(&p.Policies, asText)},
		{"seeds", list(&p.Seeds, asSeed)},
		{"profile", one(&p.Profile, asText)},
		{"slo_ttft", one(&p.SLO.TTFT, asDuration)},
		{"slo_tpot", one(&p.SLO.TPOT, asDuration)},
		{"requests", one(&p.Requests, asCount)},
		{"warmup", one(&p.Warmup, asNumber)},
		{"speeds", list(&p.Speeds, asNumber)},
		{"engine_curve", one(&p.EngineCurve, asBool)},
		{"non_streamed", one(&p.NonStreamed, asNumber)},
		{"wait_for_answers", one(&p.WaitForAnswers, asBool)},
		{"index", one(&p.Caches.Index, asText)},
		{"cpu_cache_tokens", one(&p.Caches.CPUTokens, asSize)},
		{"disk_cache_tokens", one(&p.Caches.DiskTokens, asSize)},
		{"cpu_load_token", one(&p.Caches.CPULoadToken, asDuration)},
		{"disk_load_token", one(&p.Caches.DiskLoadToken, asDuration)},
		{"tags", list(&p.Tags, asName)},
	}
}

func unknownKey(key string, known []setting) error {
	switch key {
	case "title":
		return errors.New("belongs above the first [[point]]; a point has a name")
	case "name":
		return errors.New("belongs in a [[point]]; the file has a title")
	}
	// Most slips are of number, case or hyphen: policy, Rates, slo-ttft.
	stem := func(word string) string {
		word = strings.ReplaceAll(strings.ToLower(word), "-", "_")
		return strings.TrimRight(word, "iesy")
	}
	keys := make([]string, len(known))
	for i, s := range known {
		if stem(s.key) == stem(key) {
			return fmt.Errorf("is not a key: did you mean %s?", s.key)
		}
		keys[i] = s.key
	}
	return fmt.Errorf("is not a key: the keys here are %s", strings.Join(keys, ", "))
}

func one[T any](into *T, convert func(any) (T, error)) func(any) error {
	return func(value any) (err error) {
		*into, err = convert(value)
		return err
	}
}

// list also takes a single value, as a list of one.
func list[T any](into *[]T, convert func(any) (T, error)) func(any) error {
	return func(value any) (err error) {
		values, ok := value.([]any)
		if !ok {
			values = []any{value}
		}
		if len(values) == 0 || len(values) > maxListLength {
			return fmt.Errorf("must list from 1 to %d values, not %d", maxListLength, len(values))
		}
		*into = make([]T, len(values))
		for i, v := range values {
			if (*into)[i], err = convert(v); err != nil {
				return err
			}
		}
		return nil
	}
}

func isPointList(value any) error {
	entries, ok := value.([]any)
	for _, entry := range entries {
		if _, isTable := entry.(map[string]any); !isTable {
			ok = false
		}
	}
	if !ok {
		return errors.New("must be a list of sections, each headed [[point]] with two pairs of brackets")
	}
	if len(entries) > maxPoints {
		return fmt.Errorf("a file may have %d, not %d", maxPoints, len(entries))
	}
	return nil
}

func asText(value any) (string, error) {
	s, ok := value.(string)
	if !ok {
		return "", wrong("text in quotes", value)
	} else if s == "" {
		return "", errors.New("must not be empty")
	}
	return s, nil
}

func asName(value any) (string, error) {
	s, err := asText(value)
	if utf8.RuneCountInString(s) > maxNameLength {
		return "", fmt.Errorf("is longer than %d characters", maxNameLength)
	}
	return s, err
}

func asBool(value any) (bool, error) {
	if b, ok := value.(bool); ok {
		return b, nil
	}
	return false, wrong("true or false", value)
}

func asNumber(value any) (float64, error) {
	switch x := value.(type) {
	case int64:
		return float64(x), nil
	case float64:
		if !math.IsNaN(x) && !math.IsInf(x, 0) {
			return x, nil
		}
	}
	return 0, wrong("a number", value)
}

func asCount(value any) (int, error) { return asWhole(value, 1) }

// asSize takes 0, with which a point goes without a tier that the others share.
func asSize(value any) (int, error) { return asWhole(value, 0) }

func asWhole(value any, least int) (int, error) {
	if x, err := asNumber(value); err == nil && x == math.Trunc(x) && within(x, float64(least), math.MaxInt32) {
		return int(x), nil
	}
	return 0, wrong(fmt.Sprintf("a whole number from %d to %d", least, math.MaxInt32), value)
}

func asSeed(value any) (uint64, error) {
	if n, ok := value.(int64); ok && n >= 0 {
		return uint64(n), nil
	}
	return 0, wrong("a whole number, 0 or more", value)
}

func asDuration(value any) (time.Duration, error) {
	s, _ := value.(string)
	if d, err := time.ParseDuration(strings.ReplaceAll(s, " ", "")); err == nil && d > 0 {
		return d, nil
	}
	return 0, wrong(`a positive time with its unit, such as "2s" or "100ms"`, value)
}

func wrong(wanted string, value any) error {
	got := "a date or time"
	switch v := value.(type) {
	case string:
		got = "the text " + strconv.Quote(shorten(v))
	case []any:
		got = "a list"
	case map[string]any:
		got = "a table"
	case bool, int64, float64:
		got = fmt.Sprint(v)
	}
	return fmt.Errorf("must be %s, not %s", wanted, got)
}

// printable makes a user's text safe on one line of a terminal.
func printable(text string) string {
	if text = shorten(text); text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func shorten(text string) string {
	if runes := []rune(text); len(runes) > maxNameLength {
		return string(runes[:maxNameLength]) + "..."
	}
	return text
}
