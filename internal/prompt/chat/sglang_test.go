package chat

import "testing"

func TestSGLangDialect(t *testing.T) {
	const (
		user   = `{"role":"user","content":"a"}`
		shown  = "{'role': 'user', 'content': 'a'}"
		tools  = `"tools":[{"function":{"name":"f"}},{"function":{"parameters":{},"name":"g","strict":true}}]`
		source = "{{ messages }}{{ tools or '' }}{{ enable_thinking }}{{ '>' if add_generation_prompt }}"
	)
	for name, c := range map[string]struct{ source, body, want string }{
		"parts are joined by a space": {source,
			`{"messages":[{"role":"user","name":"n","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}]}`,
			"[{'role': 'user', 'content': 'a b'}]>"},
		"a mention of media keeps parts and leaves text alone": {"{# image #}" + source,
			`{"messages":[` + user + `,{"role":"user","content":[{"type":"text","text":"b"}]}]}`,
			"[" + shown + ", {'role': 'user', 'content': [{'type': 'text', 'text': 'b'}]}]>"},
		"no tools for a choice of none": {source, `{"messages":[` + user + `],"tool_choice":"none",` + tools + `}`, "[" + shown + "]>"},
		"a named choice keeps one tool": {source,
			`{"messages":[` + user + `],"tool_choice":{"function":{"name":"g"}},` + tools + `}`,
			"[" + shown + "][{'type': 'function', 'function': {'parameters': {}, 'name': 'g', 'strict': True, 'description': None}}]>"},
		"bare functions on a second try": {"{{ tools[0].name + '!' }}", `{"messages":[` + user + `],` + tools + `}`, "f!"},
		"a continued answer follows the prompt": {source,
			`{"messages":[` + user + `,{"role":"assistant","content":"b"}],"continue_final_message":true}`, "[" + shown + "]>b"},
		"a final answer becomes the user's": {source, `{"messages":[{"role":"assistant","content":"a"}]}`, "[" + shown + "]>"},
		"effort sets thinking":              {source, `{"messages":[` + user + `],"reasoning_effort":"none"}`, "[" + shown + "]False>"},
		"tool calls": {"{{ messages[0] }}",
			`{"messages":[{"role":"assistant","reasoning":"r","tool_calls":[{"function":{"name":"f","arguments":"{\"a\":1}"}}]}]}`,
			"{'role': 'assistant', 'content': '', 'reasoning_content': 'r', 'tool_calls': [{'id': None, 'index': None, " +
				"'type': 'function', 'function': {'name': 'f', 'arguments': {'a': 1}}}]}"},
	} {
		got, err := newRenderer(t, c.source, Options{Dialect: SGLang}).Render(nil, parse(t, c.body))
		if err != nil || string(got) != c.want {
			t.Errorf("%s:\ngot  %s, %v\nwant %s", name, got, err, c.want)
		}
	}
}
