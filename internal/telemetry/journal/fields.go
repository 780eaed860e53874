package journal

import (
	"strconv"
	"time"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// The functions below append one field of a line, several times faster than an encoder that reflects. Each key comes
// with its punctuation, as in `,"status":`.

// Text appends a string.
func Text(b []byte, key, value string) []byte { return openai.AppendString(append(b, key...), value) }

// TextIfAny appends a string unless it is empty.
func TextIfAny(b []byte, key, value string) []byte {
	if value == "" {
		return b
	}
	return Text(b, key, value)
}

// Int appends a whole number.
func Int(b []byte, key string, value int) []byte {
	if b = append(b, key...); uint(value) < 10 {
		return append(b, '0'+byte(value))
	}
	return strconv.AppendInt(b, int64(value), 10)
}

// IntIfAny appends a whole number unless it is 0.
func IntIfAny(b []byte, key string, value int) []byte {
	if value == 0 {
		return b
	}
	return Int(b, key, value)
}

// Rank appends a data-parallel rank, unless it is the -1 of a replica that has only one.
func Rank(b []byte, key string, rank int) []byte {
	if rank < 0 {
		return b
	}
	return Int(b, key, rank)
}

// Bool appends true or false.
func Bool(b []byte, key string, value bool) []byte {
	return strconv.AppendBool(append(b, key...), value)
}

// Secs appends a duration in seconds, cut to the microsecond.
func Secs(b []byte, key string, d time.Duration) []byte {
	return Millionths(b, key, d.Microseconds())
}

// Millionths appends n / 1,000,000.
func Millionths(b []byte, key string, n int64) []byte {
	b = append(b, key...)
	size := uint64(n)
	if n < 0 {
		b, size = append(b, '-'), -size
	}
	if b = Int(b, "", int(size/1e6)); size%1e6 == 0 {
		return b
	}
	b = appendFraction(b, uint32(size%1e6))
	for b[len(b)-1] == '0' {
		b = b[:len(b)-1]
	}
	return b
}

// Time appends an instant as RFC 3339, in UTC and with six decimals, so that times sort as text.
func Time(b []byte, key string, t time.Time) []byte {
	b = t.UTC().AppendFormat(append(append(b, key...), '"'), time.RFC3339) // the one layout that has a fast path
	return append(appendFraction(b[:len(b)-1], uint32(t.Nanosecond()/1e3)), 'Z', '"')
}

func appendFraction(b []byte, millionths uint32) []byte {
	hi, lo := millionths/1000, millionths%1000
	return append(b, '.', '0'+byte(hi/100), '0'+byte(hi/10%10), '0'+byte(hi%10), '0'+byte(lo/100), '0'+byte(lo/10%10), '0'+byte(lo%10))
}
