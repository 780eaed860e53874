package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/inferrail/inferrail/internal/prompt"
	"github.com/inferrail/inferrail/internal/prompt/chat"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	tokenizeMaxLineBytes = 64 << 20
	tokenizeCacheTokens  = 4 << 20
)

func newTokenizeCommand() *cobra.Command {
	var (
		spec, dialect, api string
		withText           bool
		options            = prompt.Options{CacheTokens: tokenizeCacheTokens}
	)
	cmd := &cobra.Command{
		Use:   "tokenize --tokenizer T",
		Short: "Print the token ids that an engine sees for each request",
		Long: `Reads one request body a line on stdin, in UTF-8 and up to 64 MiB each.
Writes one line for each: {"tokens":[...]}, or {"error":"..."} for a line that cannot be tokenized.`,
		Example: `  echo '{"messages":[{"role":"user","content":"Hi"}]}' | inferrail tokenize --tokenizer Qwen/Qwen3-8B --text`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch dialect {
			case "vllm":
				options.Dialect = chat.VLLM
			case "sglang":
				options.Dialect = chat.SGLang
			default:
				return usagef("--dialect must be vllm or sglang, not %q", dialect)
			}
			kind, named := tokenizeAPIs()[api]
			if !named && api != "auto" {
				return usagef("--api must be auto, chat, completions, messages or responses, not %q", api)
			}
			if spec == "" || spec == prompt.Text {
				return usagef("--tokenizer must name a model directory, org/name or builtin:sim")
			}
			encoder, err := prompt.Load(spec, options)
			if err != nil {
				return err
			}
			t := &lineTokenizer{encoder: encoder, kind: kind, guessKind: !named, withText: withText}
			return t.run(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&spec, "tokenizer", "", "a model directory, org/name[@revision] in the Hugging Face cache, or builtin:sim")
	flags.StringVar(&options.ChatTemplate, "chat-template", "", "a Jinja `file` to use in place of the model's chat template")
	flags.StringVar(&dialect, "dialect", "vllm", "the engine whose preparation of a request is followed: vllm or sglang")
	flags.StringVar(&api, "api", "auto", "the bodies' API: chat, completions, messages (Anthropic's) or responses; "+
		"auto goes by each body's fields, and takes one with messages for a chat")
	flags.BoolVar(&withText, "text", false, `also write the prompt's text, as "text"`)
	return cmd
}

func tokenizeAPIs() map[string]openai.Kind {
	return map[string]openai.Kind{
		"chat": openai.Chat, "completions": openai.Completion, "messages": openai.Messages, "responses": openai.Responses,
	}
}

// lineTokenizer answers request bodies one by one, reusing its buffers.
type lineTokenizer struct {
	encoder   *prompt.Encoder
	kind      openai.Kind
	guessKind bool
	withText  bool
	ids       []uint32
	text      []byte
}

// run returns as soon as ctx is done, although a read of a terminal or a pipe cannot be interrupted.
func (t *lineTokenizer) run(ctx context.Context, in io.Reader, out io.Writer) error {
	done := make(chan error, 1)
	go func() { done <- t.answerAll(ctx, bufio.NewReaderSize(in, 64<<10), out) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errors.New("interrupted")
	}
}

// answerAll writes each answer before it reads on, so that another program can hold a dialogue with the command.
func (t *lineTokenizer) answerAll(ctx context.Context, in *bufio.Reader, out io.Writer) error {
	var line, answer []byte
	for first := true; ; first = false {
		var err error
		line, err = readRequestLine(line[:0], in)
		switch {
		case ctx.Err() != nil:
			return errors.New("interrupted")
		case err != nil && !errors.Is(err, io.EOF):
			return fmt.Errorf("reading stdin: %w", err)
		case len(line) == 0:
			return nil
		case first && looksLikeUTF16(line):
			return errors.New("stdin is UTF-16; save or convert it as UTF-8")
		}
		var refusal error
		if answer, refusal = t.appendAnswer(answer[:0], line); refusal != nil {
			answer = openai.AppendString(append(answer[:0], `{"error":`...), refusal.Error())
		}
		answer = append(answer, "}\n"...)
		if _, err := out.Write(answer); err != nil {
			return fmt.Errorf("writing stdout: %w", err)
		}
		if err != nil {
			return nil
		}
	}
}

// readRequestLine appends a line with its ending. Of a line over the limit it keeps only enough to show that it is.
func readRequestLine(dst []byte, in *bufio.Reader) ([]byte, error) {
	for {
		part, err := in.ReadSlice('\n')
		if len(dst) <= tokenizeMaxLineBytes+len("\r\n") {
			dst = append(dst, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return dst, err
		}
	}
}

func looksLikeUTF16(line []byte) bool {
	return len(line) >= 2 && (string(line[:2]) == "\xff\xfe" || string(line[:2]) == "\xfe\xff" ||
		string(line[:2]) == "{\x00" || string(line[:2]) == "\x00{")
}

// appendAnswer appends all of an answer but its closing brace.
func (t *lineTokenizer) appendAnswer(dst, line []byte) ([]byte, error) {
	req, err := t.scan(line)
	if err != nil {
		return dst, err
	}
	if t.ids, err = t.encoder.Encode(t.ids[:0], req); err != nil {
		return dst, err
	}
	dst = append(dst, `{"tokens":[`...)
	for i, id := range t.ids {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendUint(dst, uint64(id), 10)
	}
	dst = append(dst, ']')
	if t.withText {
		// Encode has succeeded, so only a prompt given as token ids can be unsupported. It has no text.
		if t.text, err = t.encoder.Render(t.text[:0], req); errors.Is(err, prompt.ErrUnsupported) {
			return dst, nil
		}
		dst = openai.AppendString(append(dst, `,"text":`...), string(t.text))
	}
	return dst, err
}

func (t *lineTokenizer) scan(line []byte) (*openai.Request, error) {
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	if len(line) > tokenizeMaxLineBytes {
		return nil, fmt.Errorf("the line is longer than %d MiB", tokenizeMaxLineBytes>>20)
	}
	// Joining files leaves byte order marks at the start of later lines too.
	line = bytes.TrimPrefix(line, []byte("\uFEFF"))
	if len(bytes.TrimSpace(line)) == 0 {
		return nil, errors.New("the line is blank")
	}
	req, err := openai.Scan(t.kind, line)
	if err != nil || !t.guessKind {
		return req, err
	}
	has := func(name string) bool { return req.Root.Get(name).Kind() != jsonview.Missing }
	switch {
	case has("messages"):
		req.Kind = openai.Chat
	case has("prompt"):
		req.Kind = openai.Completion
	case has("input"):
		req.Kind = openai.Responses
	default:
		return nil, errors.New("the request has neither `messages` nor `prompt` nor `input`")
	}
	return req, nil
}
