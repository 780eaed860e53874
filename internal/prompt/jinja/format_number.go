package jinja

import (
	"strconv"
	"strings"
)

// fieldSpec is how one value is to be formatted, by % or by str.format.
type fieldSpec struct {
	fill, sign       string
	align            byte // = puts the fill after the sign
	width, precision int  // precision is -1 if not given
	verb             string
	grouping         string // what goes between groups of digits
	alternate        bool   // #: a prefix for the base, or a decimal point in any case
	unsignedZero     bool   // z
}

func (f *fieldSpec) setSize(width, precision string) {
	f.width, _ = strconv.Atoi(width) // 0 if empty
	f.precision = -1
	if precision != "" {
		f.precision, _ = strconv.Atoi(precision[1:])
	}
}

func (f *fieldSpec) isInteger() bool { return strings.ContainsAny(f.verb, "dxXob") }

// formatNumber takes a verb of "" for a float that is to look like its repr.
func (s *state) formatNumber(v Value, f fieldSpec) string {
	var text, prefix string
	groupSize := 3
	if f.isInteger() {
		if !v.isNumber() || v.kind == kindFloat {
			panic(wrongType(v, "an integer"))
		}
		text = s.intText(v, [...]int{10, 16, 16, 8, 2}[strings.Index("dxXob", f.verb)])
		if f.verb != "d" {
			if groupSize = 4; f.alternate {
				prefix = "0" + f.verb
			}
		}
	} else {
		text = formatFloat(v.mustFloat(), f)
	}
	text, negative := strings.CutPrefix(text, "-")
	sign := strings.TrimPrefix(f.sign, "-")
	if negative && (!f.unsignedZero || v.mustFloat() != 0 && strings.Trim(text, "0.%") != "") {
		sign = "-"
	}
	sign += prefix
	whole := len(text) - len(strings.TrimLeft(text, "0123456789"))
	if f.isInteger() {
		text = s.pad(text, f.precision, "0", '>')
		whole = len(text)
	}
	if f.grouping != "" && whole > 0 {
		width := 0
		if f.align == '=' && f.fill == "0" { // the zeros are grouped too
			width = f.width - len(sign) - len(text[whole:])
		}
		text = s.group(text[:whole], f.grouping, groupSize, width) + text[whole:]
	}
	if f.verb != strings.ToLower(f.verb) {
		text = strings.ToUpper(text)
	}
	if f.align == '=' {
		return sign + s.pad(text, f.width-len(sign), f.fill, '>')
	}
	return s.pad(sign+text, f.width, f.fill, f.align)
}

// group separates digits from the right, after adding the zeros that bring the result to a width.
func (s *state) group(digits, separator string, size, width int) string {
	digits = s.pad(digits, width-(width-1)/(size+1), "0", '>')
	mark, first := len(s.out), (len(digits)-1)%size+1
	for s.write(digits[:first]); first < len(digits); first += size {
		s.write(separator)
		s.write(digits[first : first+size])
	}
	return s.cut(mark)
}

func formatFloat(x float64, f fieldSpec) string {
	if f.verb == "%" {
		f.verb = "f"
		return formatFloat(x*100, f) + "%"
	}
	if !isFinite(x) {
		return floatRepr(x)
	}
	verb, precision := strings.ToLower(f.verb), f.precision
	if precision < 0 {
		precision = 6
	}
	var text string
	switch {
	case verb == "" && f.precision < 0:
		text = floatRepr(x)
	case verb == "e" || verb == "f":
		text = strconv.FormatFloat(x, verb[0], precision, 64)
	default:
		text = generalFloat(x, max(precision, 1), f.alternate, verb == "")
	}
	if mantissa, _, _ := strings.Cut(text, "e"); f.alternate && !strings.Contains(text, ".") {
		return mantissa + "." + text[len(mantissa):]
	}
	return text
}

// generalFloat is the verb g. With likeRepr a number that has no exponent has a digit after its point.
func generalFloat(x float64, precision int, keepZeros, likeRepr bool) string {
	text, exponent, _ := strings.Cut(strconv.FormatFloat(x, 'e', precision-1, 64), "e")
	if power, _ := strconv.Atoi(exponent); -4 <= power && power < precision && (!likeRepr || power < precision-1) {
		text, exponent = strconv.FormatFloat(x, 'f', precision-1-power, 64), ""
	} else {
		exponent = "e" + exponent
	}
	if strings.Contains(text, ".") && !keepZeros {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	if likeRepr && exponent == "" && !strings.Contains(text, ".") {
		text += ".0"
	}
	return text + exponent
}
