package simserver

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func randomID() string { return fmt.Sprintf("%016x", rand.Uint64()) }

func quote(text string) []byte { return openai.AppendString(nil, text) }

func quoteOrNull(text string) []byte {
	if text == "" {
		return []byte("null")
	}
	return quote(text)
}

// list joins JSON values into an array.
func list(values [][]byte) []byte {
	return slices.Concat([]byte("["), bytes.Join(values, []byte(",")), []byte("]"))
}

// withMembers returns a copy of an object in which some members have other values. A nil value removes one.
func withMembers(object jsonview.Value, changes map[string][]byte) []byte {
	var members [][]byte
	for name, value := range object.Members() {
		if _, changed := changes[name.Text()]; !changed {
			members = append(members, slices.Concat(name.Raw(), []byte(":"), value.Raw()))
		}
	}
	for name, value := range changes {
		if value != nil {
			members = append(members, slices.Concat(quote(name), []byte(":"), value))
		}
	}
	b := list(members)
	b[0], b[len(b)-1] = '{', '}'
	return b
}

func appendAll(b []byte, parts ...string) []byte {
	for _, part := range parts {
		b = append(b, part...)
	}
	return b
}

func appendCount(b []byte, key string, n int) []byte {
	return strconv.AppendInt(append(b, key...), int64(n), 10)
}
