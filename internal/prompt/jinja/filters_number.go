package jinja

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

func filterAbs(s *state, v Value, a args) Value {
	a.none()
	switch {
	case v.kind == kindFloat:
		return Float(math.Abs(v.float()))
	case s.order(v, Int(0)) < 0:
		return s.signed("-", v)
	}
	return s.signed("+", v)
}

var (
	floatText = regexp.MustCompile(`(?i)^[-+]?(?:(?:` + digits + `\.?(?:` + digits + `)?|\.` + digits + `)` +
		`(?:e[-+]?` + digits + `)?|inf|infinity|nan)$`)
	wholeText = regexp.MustCompile(`(?i)^[-+]?[\da-z]+(?:_[\da-z]+)*$`)
)

// numeral prepares text as int and float do: no space around it, and every script's digits in ASCII.
func (s *state) numeral(text string) string {
	s.step(fieldSteps + 4*len(text))
	return strings.Map(func(r rune) rune {
		if r < 0x80 || !unicode.IsDigit(r) {
			return r
		}
		zero := r // Unicode keeps digits in runs of ten that start at zero
		for unicode.IsDigit(zero - 1) {
			zero--
		}
		return '0' + (r-zero)%10
	}, strings.TrimSpace(text))
}

// toFloat is Python's float, where ok is false for a TypeError or a ValueError.
func (s *state) toFloat(v Value) (f float64, ok bool) {
	if v.isNumber() || v.kind == kindUndefined {
		return v.mustFloat(), true
	}
	if v.kind != kindString {
		return 0, false
	}
	text := s.numeral(v.str)
	if !floatText.MatchString(text) {
		return 0, false
	}
	if strings.HasSuffix(strings.ToLower(text), "nan") {
		return math.NaN(), true
	}
	f, _ = strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64) // too large is infinity, as in Python
	return f, true
}

func filterFloat(s *state, v Value, a args) Value {
	fallback := a.bind(0, "default")[0].or(Float(0))
	if f, ok := s.toFloat(v); ok {
		return Float(f)
	}
	return fallback
}

func filterInt(s *state, v Value, a args) Value {
	p := a.bind(0, "default", "base")
	switch {
	case v.kind == kindFloat && !math.IsNaN(v.float()):
		return truncate(v.float())
	case v.isNumber() && v.kind != kindFloat:
		return s.signed("+", v)
	case v.kind == kindString && p[1].or(Int(10)).isSmallInt():
		if n, ok := textToInt(s.numeral(v.str), p[1].or(Int(10)).mustInt()); ok {
			return n
		}
	}
	if f, ok := s.toFloat(v); ok && isFinite(f) {
		return truncate(f)
	}
	return p[0].or(Int(0))
}

func textToInt(text string, base int) (Value, bool) {
	if !wholeText.MatchString(text) || base < 0 || base == 1 || base > 36 {
		return Value{}, false
	}
	sign := leadingSign(text)
	text = strings.ToLower(strings.ReplaceAll(text[len(sign):], "_", ""))
	for i, prefixed := range []int{2, 8, 16} {
		if rest, ok := strings.CutPrefix(text, "0"+"box"[i:i+1]); ok && (base == 0 || base == prefixed) {
			return parseInteger(sign+rest, prefixed)
		}
	}
	if base == 0 {
		base = 10
	}
	return parseInteger(sign+text, base)
}

func filterRound(s *state, v Value, a args) Value {
	p := a.bind(0, "precision", "method")
	places, method := p[0].or(Int(0)), p[1].or(String("common")).mustString()
	switch method {
	case "common":
		if places.IsNone() { // Python then rounds to an integer
			if v = s.round(v, 0); v.kind == kindFloat {
				return truncate(v.float())
			}
			return v
		}
		return s.round(v, places.mustInt())
	case "ceil", "floor":
		scale := s.arithmetic("**", Int(10), places)
		scaled := s.arithmetic("*", v, scale)
		if scaled.kind == kindFloat && method == "ceil" {
			scaled = truncate(math.Ceil(scaled.float()))
		} else if scaled.kind == kindFloat {
			scaled = truncate(math.Floor(scaled.float()))
		}
		return s.arithmetic("/", scaled, scale)
	}
	panic(fail("the method of round must be common, ceil or floor"))
}

// round is Python's: exact, with ties going to the even digit.
func (s *state) round(v Value, places int) Value {
	const beyondFloats = 400
	exact := new(big.Rat)
	switch {
	case !v.isNumber():
		panic(wrongType(v, "a number"))
	case v.kind != kindFloat && places >= 0:
		return s.signed("+", v)
	case v.kind != kindFloat:
		exact.SetInt(v.big())
	case !isFinite(v.float()) || places > beyondFloats:
		return v
	default:
		exact.SetFloat64(v.float())
	}
	scale := new(big.Rat).SetInt(s.arithmetic("**", Int(10), integer(max(places, -places))).big())
	if places < 0 {
		scale.Inv(scale)
	}
	exact.Mul(exact, scale)
	s.spendOnBig(2048 + exact.Num().BitLen() + exact.Denom().BitLen())
	whole, rest := new(big.Int).DivMod(exact.Num(), exact.Denom(), new(big.Int))
	if half := rest.Lsh(rest, 1).Cmp(exact.Denom()); half > 0 || half == 0 && whole.Bit(0) == 1 {
		whole.Add(whole, big.NewInt(1))
	}
	exact.Quo(exact.SetInt(whole), scale)
	if v.kind != kindFloat {
		return bigInt(exact.Num())
	}
	f, _ := exact.Float64()
	return Float(math.Copysign(f, v.float()))
}

func filterFileSize(s *state, v Value, a args) Value {
	base, units := 1000.0, strings.Fields("kB MB GB TB PB EB ZB YB")
	if a.bind(0, "binary")[0].Truth() {
		base, units = 1024, strings.Fields("KiB MiB GiB TiB PiB EiB ZiB YiB")
	}
	s.step(fieldSteps)
	size, ok := s.toFloat(v)
	switch {
	case !ok:
		panic(wrongType(v, "a number"))
	case size == 1:
		return String("1 Byte")
	case size < base:
		return String(s.str(truncate(size)) + " Bytes")
	}
	unit := base * base
	for ; !(size < unit) && len(units) > 1; unit *= base {
		units = units[1:]
	}
	if !isFinite(size) {
		return String(floatRepr(size) + " " + units[0])
	}
	return String(strconv.FormatFloat(base*size/unit, 'f', 1, 64) + " " + units[0])
}
