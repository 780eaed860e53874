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
)

// describeImages returns req with each image part replaced by a text part, whose words follow from the image's data
// or URL. So an image is cached by its content, under any tokenizer, and nothing after another image matches.
func (s *Server) describeImages(req *openai.Request) (*openai.Request, *openai.Error) {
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
		body, copied = append(words.appendText(body), `"}`...), end
	}
	return scan(req.Kind, append(body, req.Body[copied:]...))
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
