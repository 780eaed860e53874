package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// maxRegexBytes bounds a split pattern. The longest in use, which lists the letters of many scripts, has about 1 KB.
const maxRegexBytes = 8 << 10

var (
	regexEscape = regexp.MustCompile(`^\\([rntfvsSd]|[pP]\{(L[ultmo]?|Nd?|M|P|S)\}|[ -/:-@\[-` + "`" + `{-~])`)
	regexGroup  = regexp.MustCompile(`^\((\?[:=!>])?`)
	regexRepeat = regexp.MustCompile(`^([?*+][?+]?|\{\d{1,3}(,\d{0,3})?\})`)
	// Case folding differs between the engines, so it is spelled out, for the groups that tokenizers use it in.
	foldedGroups = map[string]string{
		regexContraction:       `(?:'[sSſtTmMdD]|'[rRvV][eE]|'[lL][lL])`,
		`(?i:[sdmt]|ll|ve|re)`: `(?:[sSſtTmMdD]|[rRvV][eE]|[lL][lL])`,
	}
)

// translateRegex rewrites a pattern for Oniguruma, which Hugging Face uses, for regexp2. It lets through only what
// is known to mean the same in both. An error names the construct that is not.
func translateRegex(source string) (string, error) {
	if len(source) > maxRegexBytes {
		return "", fmt.Errorf("more than %d bytes", maxRegexBytes)
	}
	var out string
	var open []int // where in out the unclosed groups start
	atom := -1     // where the thing that a repeat would apply to starts
	for rest := source; rest != ""; {
		start, n, text := len(out), 1, rest[:1]
		switch rest[0] {
		case '(':
			if end := strings.IndexByte(rest, ')') + 1; foldedGroups[rest[:end]] != "" {
				n, text = end, foldedGroups[rest[:end]]
				break
			}
			text = regexGroup.FindString(rest)
			if n, open, start = len(text), append(open, start), -1; text == "(" {
				if strings.HasPrefix(rest, "(?") {
					return "", fmt.Errorf("the group %.4q", rest)
				}
				text = "(?:"
			}
		case ')':
			if len(open) == 0 {
				return "", errors.New("an unopened group")
			}
			start, open = open[len(open)-1], open[:len(open)-1]
		case '|':
			start = -1
		case '$':
			text, start = `(?=\n|\z)`, -1
		case '?', '*', '+', '{':
			text = regexRepeat.FindString(rest)
			if n, start = len(text), -1; n == 0 || atom < 0 {
				return "", fmt.Errorf("the repeat %.8q", rest)
			}
			if n == 2 && text[1] == '+' { // possessive
				out, text = out[:atom]+"(?>"+out[atom:], text[:1]+")"
			}
		case '^':
			return "", errors.New("the anchor ^")
		default:
			var err error
			if n, err = regexAtomLen(rest); err != nil {
				return "", err
			}
			text = rest[:n]
		}
		out, rest, atom = out+text, rest[n:], start
	}
	return out, nil
}

// regexAtomLen measures the character, escape or set in brackets that source starts with.
func regexAtomLen(source string) (int, error) {
	if source[0] != '[' {
		return regexCharLen(source)
	}
	first := len(source) - len(strings.TrimPrefix(source[1:], "^"))
	afterEscape := false
	for i := first; i < len(source); {
		rest := source[i:]
		if rest[0] == ']' && i > first {
			return i + 1, nil
		}
		// The engines differ on nested sets, and on ranges that have an escape at either end.
		oddRange := rest[0] == '-' && i > first && !strings.HasPrefix(rest, "-]") &&
			(afterEscape || strings.HasPrefix(rest, `-\`))
		if oddRange || rest[0] == '[' || rest[0] == ']' || strings.HasPrefix(rest, "&&") || strings.HasPrefix(rest, "--") ||
			strings.HasPrefix(rest, `\S`) || strings.HasPrefix(rest, `\P`) {
			return 0, fmt.Errorf("%.2q in a set", rest)
		}
		n, err := regexCharLen(rest)
		if err != nil {
			return 0, err
		}
		i, afterEscape = i+n, rest[0] == '\\'
	}
	return 0, errors.New("an unclosed set")
}

func regexCharLen(source string) (int, error) {
	if source[0] != '\\' {
		_, size := utf8.DecodeRuneInString(source)
		return size, nil
	}
	if escape := regexEscape.FindString(source); escape != "" {
		return len(escape), nil
	}
	return 0, fmt.Errorf("the escape %#.8q", source)
}
