package workload

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"
)

const (
	// bytesPerToken turns a message's size into a length. It is about right for English.
	bytesPerToken = 4
	// maxScriptTokens cuts a conversation short of a context of 32,768, with room for the shared prompt and the template.
	maxScriptTokens = 32_000
	maxScriptTurns  = 100
)

// shareGPTRecord is a conversation, in ShareGPT's words or in those of OpenAI's chat API.
type shareGPTRecord struct {
	Conversations []shareGPTMessage `json:"conversations"`
	Conversation  []shareGPTMessage `json:"conversation"`
	Messages      []shareGPTMessage `json:"messages"`
}

type shareGPTMessage struct {
	From    string `json:"from"`
	Role    string `json:"role"`
	Value   string `json:"value"`
	Content string `json:"content"`
}

type shareGPTReader struct{ scripts []script }

// loadShareGPT returns d with its conversations drawn from a file. Only lengths are kept, and which system prompts are
// equal.
func loadShareGPT(path string, d dialogue) (*dialogue, error) {
	var r shareGPTReader
	if err := readFile(path, r.add); err != nil {
		return nil, err
	}
	if len(r.scripts) == 0 {
		return nil, fmt.Errorf("%s: no conversation has a question and then an answer within %d tokens", path, maxScriptTokens)
	}
	return r.replayAs(d), nil
}

func (r *shareGPTReader) replayAs(d dialogue) *dialogue {
	d.script = func(random *rand.Rand) script { return r.scripts[random.IntN(len(r.scripts))] }
	return &d
}

func (r *shareGPTReader) add(record jsontext.Value) error {
	var c shareGPTRecord
	if err := decode(record, &c); err != nil {
		return err
	}
	if c.Conversations == nil && c.Conversation == nil && c.Messages == nil {
		return errors.New(`"conversations" is missing`)
	}
	s, err := readScript(append(append(c.Conversations, c.Conversation...), c.Messages...))
	if err != nil || len(s.turns) == 0 {
		return err
	}
	if len(r.scripts) == MaxRequests {
		return fmt.Errorf("the file is over the limit of %d conversations: use a part of it", MaxRequests)
	}
	r.scripts = append(r.scripts, s)
	return nil
}

// readScript joins a speaker's consecutive messages, and drops answers to no question and questions with no answer.
// The public files have all three.
func readScript(messages []shareGPTMessage) (script, error) {
	var s script
	question := 0
	for i, m := range messages {
		text := cmp.Or(m.Value, m.Content)
		tokens := (len(text) + bytesPerToken - 1) / bytesPerToken
		switch speaker := cmp.Or(m.From, m.Role); strings.ToLower(strings.TrimSpace(speaker)) {
		case "system", "developer":
			if i == 0 {
				s.system = newSegment(System, xxh3.HashString(text), tokens)
			} else {
				question += tokens
			}
		case "human", "user", "tool", "observation", "function":
			question += tokens
		case "gpt", "assistant", "chatgpt", "bing", "bard", "model", "function_call":
			if question > 0 && tokens > 0 {
				s.turns, question = append(s.turns, turn{question, tokens}), 0
			} else if len(s.turns) > 0 {
				s.turns[len(s.turns)-1].reply += tokens
			}
		default:
			return s, fmt.Errorf(`message %d: "from" must be human, gpt or system, not %.40q`, i+1, speaker)
		}
	}
	total := s.system.Tokens
	for i, t := range s.turns {
		if total += t.question + t.reply; total > maxScriptTokens || i == maxScriptTurns {
			s.turns = s.turns[:i]
			break
		}
	}
	return s, nil
}
