package simserver

import (
	"slices"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// ImageTokens is what one image takes of a prompt, whatever its size.
	ImageTokens = 256

	maxImages = 1024 // in one request

	// imagePlaceholder is each of an image's tokens in an event. No vocabulary reaches it.
	imagePlaceholder = 1 << 30
)

// describeImages returns req with each image part replaced by a text part, whose words follow from the image's data
// or URL. So an image is cached by its content, under any tokenizer, and nothing after another image matches.
func (s *Server) describeImages(c *call, req *openai.Request) (*openai.Request, *openai.Error) {
	turns, textType := req.Root.Get("messages"), "text"
	if req.Kind == openai.Responses {
		turns, textType = req.Root.Get("input"), "input_text"
	}
	images := appendImages(nil, turns)
	switch {
	case len(images) == 0:
		return req, nil
	case len(images) > maxImages:
		return nil, badRequest("", "The request has %d images, and the limit is %d.", len(images), maxImages)
	}
	slices.SortFunc(images, func(a, b jsonview.Value) int { return startOf(a) - startOf(b) })
	var body []byte
	copied := 0
	for _, image := range images {
		content := imageContent(image)
		if len(content) == 0 {
			return nil, badRequest("", "An image part has neither a URL nor data.")
		}
		start, end := image.Span()
		body = appendAll(append(body, req.Body[copied:start]...), `{"type":"`, textType, `","text":"`)
		words := output{vocabulary: s.vocabulary, seed: kv.Hash{}.Next(content), tokens: ImageTokens}
		c.images = append(c.images, words)
		body, copied = append(words.appendText(body), `"}`...), end
	}
	return scan(req.Kind, append(body, req.Body[copied:]...))
}

// imageSpan is where an image lies in a prompt.
type imageSpan struct {
	start, end int
	id         uint64
}

// maskImages finds the images' words in a prompt, and puts placeholders there. vLLM's are the same for any image, and
// SGLang's follow from it. A template may trim the first word, so the search is for the others.
func maskImages(prompt []uint32, images []output, m Manner) (spans []imageSpan) {
	at := 1
	for _, image := range images {
		var words [ImageTokens - 1]uint32
		for i := range words {
			words[i] = image.word(i + 1).id
		}
		for start := at; start+len(words) <= len(prompt); start++ {
			if !slices.Equal(prompt[start:start+len(words)], words[:]) {
				continue
			}
			at = start + len(words)
			spans = append(spans, imageSpan{start - 1, at, image.seed.Lo})
			placeholder := uint32(imagePlaceholder)
			if m == SGLang {
				placeholder += uint32(image.seed.Lo % imagePlaceholder)
			}
			for i := start - 1; i < at; i++ {
				prompt[i] = placeholder
			}
			break
		}
	}
	return spans
}

// appendImages finds the image parts in a list of turns or parts, those in tools' results included.
func appendImages(images []jsonview.Value, items jsonview.Value) []jsonview.Value {
	for item := range items.Items() {
		if kind := item.Get("type"); kind.Is("image_url") || kind.Is("input_image") || kind.Is("image") {
			images = append(images, item)
		} else {
			images = appendImages(appendImages(images, item.Get("content")), item.Get("output"))
		}
	}
	return images
}

func imageContent(part jsonview.Value) []byte {
	url, source := part.Get("image_url"), part.Get("source")
	for _, v := range [...]jsonview.Value{url, url.Get("url"), source.Get("data"), source.Get("url")} {
		if v.Kind() == jsonview.String {
			return v.AppendText(nil)
		}
	}
	return nil
}

func startOf(v jsonview.Value) int {
	start, _ := v.Span()
	return start
}
