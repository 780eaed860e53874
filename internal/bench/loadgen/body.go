package loadgen

import (
	"strconv"

	"github.com/inferrail/inferrail/internal/bench/workload"
	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// A chat template puts tokens around each message. System and user messages are written shorter by as much, so that
// the prompt has its nominal length. These are builtin:sim's counts; real templates differ by a token or two.
const openingTokens, closingTokens = 2, 2

// bodyWriter turns requests into JSON. It is safe for concurrent use.
type bodyWriter struct {
	words       []string // escaped for a JSON string
	wordBytes   int      // their mean length, rounded up
	seed        uint64
	completions bool
	head        []byte // every field but the prompt and max_tokens
	replies     *replies
}

func newBodyWriter(requests []workload.Request, o Options) (*bodyWriter, error) {
	if o.Words == nil {
		encoder, err := prompt.Load(prompt.Sim, prompt.Options{})
		if err != nil {
			return nil, err
		}
		o.Words = Words(encoder)
	}
	w := &bodyWriter{seed: kv.Mix(o.TextSeed), completions: o.Completions, replies: newReplies(requests)}
	total := 0
	for _, word := range o.Words {
		escaped := appendEscaped(nil, word)
		w.words, total = append(w.words, string(escaped)), total+len(escaped)
	}
	w.wordBytes = total/len(w.words) + 1

	w.head = openai.AppendString([]byte(`{"model":`), o.Model)
	if !o.NonStreamed {
		w.head = append(w.head, `,"stream":true,"stream_options":{"include_usage":true}`...)
	}
	if !o.AllowEOS {
		w.head = append(w.head, `,"ignore_eos":true`...)
	}
	return w, nil
}

func appendEscaped(dst []byte, text string) []byte {
	quoted := openai.AppendString(nil, text)
	return append(dst, quoted[1:len(quoted)-1]...)
}

// body is called once for each request.
func (w *bodyWriter) body(r *workload.Request) []byte {
	const slack = 256
	b := append(make([]byte, 0, len(w.head)+r.PromptTokens()*w.wordBytes+slack), w.head...)
	b = strconv.AppendInt(append(b, `,"max_tokens":`...), int64(max(r.Output.Tokens, 1)), 10)
	if !w.completions {
		return append(w.appendMessages(append(b, `,"messages":[`...), r.Prompt), "]}"...)
	}
	b = append(b, `,"prompt":"`...)
	for _, s := range r.Prompt {
		b = w.appendSegment(b, s, 0)
	}
	return append(b, `"}`...)
}

// appendMessages makes one message of each run of segments with the same speaker. How a segment is written depends
// only on those before it, so prompts that share segments share text.
func (w *bodyWriter) appendMessages(b []byte, segments []workload.Segment) []byte {
	speaker, open := workload.System, false
	for _, s := range segments {
		if s.Tokens == 0 {
			continue
		}
		role := s.Role()
		if w.replies.isReply(s) {
			role = workload.Assistant
		} else if role == workload.System && speaker != workload.System {
			role = workload.User // many templates refuse a system message that does not come first
		}
		short := 0
		if !open || role != speaker {
			if open {
				b = append(b, `"},`...)
			}
			b = append(append(append(b, `{"role":"`...), roleName(role)...), `","content":"`...)
			short = templateTokens(speaker, role)
		}
		b, speaker, open = w.appendSegment(b, s, short), role, true
	}
	if open {
		b = append(b, `"}`...)
	}
	return b
}

func roleName(role workload.Role) string {
	return [...]string{workload.User: "user", workload.System: "system", workload.Assistant: "assistant"}[role]
}

// templateTokens is how many tokens a message makes room for. A reply cannot be shortened, so the user's messages on
// either side of it pay for its opening and its closing.
func templateTokens(previous, role workload.Role) int {
	const own = openingTokens + closingTokens
	switch {
	case role == workload.Assistant:
		return 0
	case role == workload.System:
		return own
	case previous == workload.Assistant:
		return closingTokens + own + openingTokens
	}
	return own + openingTokens
}

// appendSegment writes the words that a segment's ID stands for, less the last few.
func (w *bodyWriter) appendSegment(b []byte, s workload.Segment, short int) []byte {
	if reply := w.replies.take(s); reply != "" {
		return appendEscaped(b, reply)
	}
	start := kv.Mix(s.ID ^ w.seed)
	for i := range max(s.Tokens-short, min(s.Tokens, 1)) {
		b = append(b, w.words[kv.Mix(start+uint64(i))%uint64(len(w.words))]...)
	}
	return b
}
