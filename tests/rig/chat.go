package rig

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// ChatPath is the route of chats.
const ChatPath = "/v1/chat/completions"

// Message is one message of a chat. content is not escaped.
func Message(role, content string) string {
	return `{"role":"` + role + `","content":"` + content + `"}`
}

// ChatBody is a chat with no field but these.
func ChatBody(model string, stream bool, messages ...string) string {
	return fmt.Sprintf(`{"model":%q,"stream":%t,"messages":[%s]}`, model, stream, strings.Join(messages, ","))
}

// Words returns n words of four bytes, which share no block with those of another topic.
func Words(topic, n int) string {
	var b strings.Builder
	for random := rand.New(rand.NewPCG(2, uint64(topic))); n > 0; n-- {
		b.Write([]byte{' ', 'a' + byte(random.IntN(26)), 'a' + byte(random.IntN(26)), 'a' + byte(random.IntN(26))})
	}
	return b.String()
}

// Usage is an engine's count of a prompt's tokens.
type Usage struct {
	Prompt  int `json:"prompt_tokens"`
	Details struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}
