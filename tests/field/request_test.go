package field_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/inferrail/inferrail/tests/rig"
)

// request is a POST to the chat route, unless it says otherwise. Engines record it under its name.
type request struct {
	name, method, path, body string
	header                   []string // names and values in turn
}

func (r request) to(path string) request { r.path = path; return r }

func (r request) with(header ...string) request { r.header = slices.Concat(r.header, header); return r }

// and adds fields to the body.
func (r request) and(fields string) request {
	r.body = strings.TrimSuffix(r.body, "}") + "," + fields + "}"
	return r
}

func fetch(path string) request { return request{method: http.MethodGet, path: path} }

const (
	streamed = true
	whole    = false
)

// chat is a request to the model that engines serve unless told otherwise.
func chat(name string, stream bool, messages ...string) request {
	if len(messages) == 0 {
		messages = []string{rig.Message("user", name)}
	}
	return request{name: name, body: rig.ChatBody("m", stream, messages...)}
}

func chatWith(model, name string) request {
	return request{name: name, body: rig.ChatBody(model, false, rig.Message("user", name))}
}

func named(parts ...any) string {
	return strings.ReplaceAll(strings.TrimSpace(fmt.Sprintln(parts...)), " ", "-")
}

const bytesPerToken = 4

var corpus = sync.OnceValue(func() string {
	random, words := rand.New(rand.NewPCG(1, 2)), make([]byte, 1<<20)
	for i := range words {
		if words[i] = 'a' + byte(random.IntN(26)); i%bytesPerToken == 0 {
			words[i] = ' '
		}
	}
	return string(words)
})

// text returns about so many tokens, which no other topic's text starts with.
func text(topic any, tokens int) string {
	return fmt.Sprint(topic, ":", corpus()[:tokens*bytesPerToken])
}
