package simserver

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"mime"
	"mime/multipart"
	"net/http"
	"time"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	translationsPath = "/v1/audio/translations"

	audioTokensPerSecond = 10
	compressedByteRate   = 16000 // of a file that is not a WAV: 128 kbit/s
	maxFormFields        = 256
)

// prepareAudio makes a prompt whose length follows from the recording's, and whose tokens follow from its bytes.
func (s *Server) prepareAudio(c *call) (job, *openai.Error) {
	f, file := readForm(c)
	f.checkSampling()
	f.oneOf("response_format", "json", "text")
	p := params{stream: f.flag("stream"), seed: f.seed(), maxTokens: f.limit("max_completion_tokens", 0, s.config.Engine.MaxModelLen)}
	t := &transcript{manner: s.config.Manner, includeUsage: f.flag("stream_include_usage"), seconds: audioSeconds(file)}
	var err *openai.Error
	c.model, err = s.resolve(f.text("model"), "")
	if f.fail(err); f.err != nil {
		return nil, f.err
	}
	tokens := math.Ceil(t.seconds * audioTokensPerSecond)
	if limit := s.config.Engine.MaxModelLen; tokens >= float64(limit) {
		return nil, badRequest("file", "The recording lasts %.0f s, and the model's context holds %d s.", t.seconds, limit/audioTokensPerSecond)
	}
	digest := kv.Root(c.path).Next(file)
	c.tokens = c.tokens[:0]
	for i := range uint64(tokens) {
		c.tokens = append(c.tokens, uint32(kv.Mix(digest.Lo+i)))
	}
	if t.g, err = s.newGeneration(c, p); err != nil {
		return nil, err
	}
	prefix, object := "transcribe-", "transcription.chunk"
	if c.path == translationsPath {
		prefix, object = "translate-", "translation.chunk"
	}
	t.opening = fmt.Sprintf(`data: {"id":%s,"object":"%s","created":%d,"model":%s,"choices":[`,
		quote(s.answerID(c, prefix)), object, time.Now().Unix(), quote(c.model.Name))
	return s.generate(t.g, t), nil
}

// readForm returns a multipart form's file, and its other fields as if they were strings in a JSON body.
func readForm(c *call) (f *fields, file []byte) {
	unreadable := func(cause any) (*fields, []byte) {
		return &fields{err: plainError(http.StatusBadRequest, fmt.Sprintf("The form cannot be read: %v.", cause)).About("body")}, nil
	}
	media, attributes, _ := mime.ParseMediaType(c.http.Header.Get("Content-Type"))
	if media != "multipart/form-data" {
		return unreadable("its Content-Type must be multipart/form-data")
	}
	form, values := multipart.NewReader(&c.body, attributes["boundary"]), map[string][]byte{}
	for n := 0; ; n++ {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // a form that was cut short wraps io.EOF
			break
		}
		var content []byte
		if err == nil {
			content, err = io.ReadAll(part)
		}
		switch {
		case err != nil:
			return unreadable(err)
		case n == maxFormFields:
			return unreadable(fmt.Sprintf("it has more than %d fields", maxFormFields))
		case part.FormName() == "file":
			file = content
		default:
			values[part.FormName()] = quote(string(content))
		}
	}
	if len(file) == 0 {
		return &fields{err: wrongType("file", "a recording")}, nil
	}
	req, err := scan(openai.Completion, withMembers(jsonview.Value{}, values))
	if err != nil {
		return &fields{err: err}, nil
	}
	return &fields{body: req.Root}, file
}

// audioSeconds reads the length of a WAV with the usual header, and guesses that of anything else.
func audioSeconds(file []byte) float64 {
	const headerBytes, byteRateAt = 44, 28
	if len(file) > headerBytes && bytes.HasPrefix(file, []byte("RIFF")) && bytes.HasPrefix(file[8:], []byte("WAVEfmt ")) {
		if rate := binary.LittleEndian.Uint32(file[byteRateAt:]); rate > 0 {
			return float64(len(file)-headerBytes) / float64(rate)
		}
	}
	return float64(len(file)) / compressedByteRate
}

// transcript is the format of a transcription or a translation.
type transcript struct {
	g            *generation
	manner       Manner
	includeUsage bool
	seconds      float64
	opening      string // how every event starts, up to its choices
}

// whole is JSON even when text was asked for, as in vLLM.
func (t *transcript) whole() []byte {
	b := t.g.output.appendText([]byte(`{"text":"`))
	if t.g.path == translationsPath {
		return append(b, `"}`...)
	}
	return fmt.Appendf(b, `","usage":{"type":"duration","seconds":%.0f}}`, math.Ceil(t.seconds))
}

func (t *transcript) appendPreamble(b []byte) []byte { return b }

func (t *transcript) appendEvents(b []byte, i int) []byte {
	output, promptTokens := t.g.output, t.g.request.PromptTokens
	b = appendAll(b, t.opening, `{"delta":{"content":"`, output.word(i).escaped, `"}`)
	if i < output.tokens-1 {
		return append(b, "}]}\n\n"...)
	}
	b = appendAll(b, `,"finish_reason":"`, output.finishReason(), `","stop_reason":null}]}`, "\n\n")
	if t.includeUsage {
		b = fmt.Appendf(b, `%s],"usage":{"prompt_tokens":%d,"total_tokens":%d,"completion_tokens":%d}}`+"\n\n",
			t.opening, promptTokens, promptTokens+output.tokens, output.tokens)
	}
	return append(b, doneEvent...)
}

func (t *transcript) appendFailure(b []byte, _ int, err *openai.Error) []byte {
	return append(t.manner.appendErrorEvent(b, err), doneEvent...)
}
