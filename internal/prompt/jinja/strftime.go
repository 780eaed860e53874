package jinja

import (
	"strconv"
	"strings"
	"time"
)

// strftime writes a time as glibc does in the C locale. Python's time there has no zone, so %z and %Z are empty.
func (s *state) strftime(format string, t time.Time) {
	for {
		text, rest, _ := strings.Cut(format, "%")
		if rest == "" {
			s.write(format)
			return
		}
		s.write(text)
		s.step(16)
		var flag byte
		if len(rest) > 1 && strings.IndexByte("-_0^", rest[0]) >= 0 {
			flag, rest = rest[0], rest[1:]
		}
		s.timeField(rest[0], flag, t)
		format = rest[1:]
	}
}

func (s *state) timeField(verb, flag byte, t time.Time) {
	if n, width, fill := timeNumber(verb, t); width > 0 {
		if verb == 'f' && flag != 0 {
			panic(unsupported("a directive of strftime"))
		}
		switch flag {
		case '-':
			width = 0
		case '_':
			fill = " "
		case '0':
			fill = "0"
		}
		s.write(s.pad(strconv.Itoa(n), width, fill, '>'))
		return
	}
	at := strings.IndexByte("aAbhBpPcDxFRTXrnt%zZ", verb)
	if at < 0 {
		panic(unsupported("a directive of strftime"))
	}
	text := t.Format([...]string{
		"Mon", "Monday", "Jan", "Jan", "January", "PM", "pm", time.ANSIC, "01/02/06", "01/02/06", time.DateOnly,
		"15:04", time.TimeOnly, time.TimeOnly, "03:04:05 PM", "\n", "\t", "%", "", "",
	}[at])
	if flag == '^' && verb != 'P' {
		text = strings.ToUpper(text)
	}
	s.write(text)
}

// timeNumber returns a numeric field, or a width of zero for any other.
func timeNumber(verb byte, t time.Time) (n, width int, fill string) {
	isoYear, isoWeek := t.ISOWeek()
	weekday, hour12 := int(t.Weekday()), (t.Hour()+11)%12+1
	for _, field := range []struct {
		verb     byte
		n, width int
		fill     string
	}{
		{'Y', t.Year(), 1, "0"}, {'y', t.Year() % 100, 2, "0"}, {'C', t.Year() / 100, 2, "0"},
		{'m', int(t.Month()), 2, "0"}, {'d', t.Day(), 2, "0"}, {'e', t.Day(), 2, " "}, {'j', t.YearDay(), 3, "0"},
		{'H', t.Hour(), 2, "0"}, {'k', t.Hour(), 2, " "}, {'I', hour12, 2, "0"}, {'l', hour12, 2, " "},
		{'M', t.Minute(), 2, "0"}, {'S', t.Second(), 2, "0"}, {'f', t.Nanosecond() / 1000, 6, "0"},
		{'s', int(t.Unix()), 1, "0"}, {'w', weekday, 1, "0"}, {'u', (weekday+6)%7 + 1, 1, "0"},
		{'U', (t.YearDay() + 6 - weekday) / 7, 2, "0"}, {'W', (t.YearDay() + 6 - (weekday+6)%7) / 7, 2, "0"},
		{'G', isoYear, 1, "0"}, {'g', isoYear % 100, 2, "0"}, {'V', isoWeek, 2, "0"},
	} {
		if field.verb == verb {
			return field.n, field.width, field.fill
		}
	}
	return 0, 0, ""
}
