package jsonview_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// BenchmarkParse reads a 32 KB chat, beside jsontext doing no more than validating it.
func BenchmarkParse(b *testing.B) {
	line := `Answer in the customer's own language, and quote the \"order number\" whenever there is one to quote.\n`
	body := []byte(`{"model":"m","messages":[{"role":"system","content":"` + strings.Repeat(line, 32<<10/len(line)) +
		`"},{"role":"user","content":"Where is it?"}],"stream":true}`)
	b.Run("jsonview", func(b *testing.B) {
		b.SetBytes(int64(len(body)))
		for b.Loop() {
			if _, err := jsonview.Parse(body); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("jsontext", func(b *testing.B) {
		b.SetBytes(int64(len(body)))
		for b.Loop() {
			if !jsontext.Value(body).IsValid() {
				b.Fatal("invalid")
			}
		}
	})
}
