package chat

import (
	"strings"
	"testing"
)

const plainTemplate = `{% for m in messages %}{{ '<' + m.role + '>\n' + m.content|trim + '</>\n' }}{% endfor %}` +
	`{% if add_generation_prompt %}<assistant>{% endif %}`

// longChat is 32 KB: a system prompt with an escape every line, and a short question.
func longChat() string {
	line := `Answer from the handbook alone, and name the page that each fact came from.\n`
	return `{"model":"m","messages":[{"role":"system","content":"` + strings.Repeat(line, 32<<10/len(line)) +
		`"},{"role":"user","content":"When does the library close?"}]}`
}

func manyTurns(messages int) string {
	turn := `{"role":"user","content":"And then?"},{"role":"assistant","content":"Then it rained."},`
	return `{"messages":[` + strings.Repeat(turn, messages/2) + `{"role":"user","content":"Why?"}]}`
}

func benchmarkTemplate(b *testing.B, source string) {
	r := newRenderer(b, source, Options{})
	for _, c := range []struct{ name, body string }{
		{"32KB", longChat()}, {"500-messages", manyTurns(500)}, {"50000-messages", manyTurns(50_000)},
	} {
		b.Run(c.name, func(b *testing.B) {
			body := parse(b, c.body)
			var out []byte
			var err error
			b.ReportAllocs()
			for b.Loop() {
				if out, err = r.Render(out[:0], body); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkRender(b *testing.B) { benchmarkTemplate(b, plainTemplate) }

// BenchmarkUnescape is the baseline: any renderer must at least decode the text of the 32 KB chat.
func BenchmarkUnescape(b *testing.B) {
	messages := parse(b, longChat()).Get("messages")
	var out []byte
	for b.Loop() {
		out = out[:0]
		for m := range messages.Items() {
			out = m.Get("content").AppendText(out)
		}
	}
}
