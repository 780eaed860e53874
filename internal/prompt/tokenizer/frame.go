package tokenizer

import (
	"fmt"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// readFrame learns from the post-processor which ids add_special_tokens adds.
func (t *Tokenizer) readFrame(stage jsonview.Value) error {
	seen := false
	for _, step := range steps(stage, "processors") {
		switch kind := step.Get("type").Text(); {
		case kind == "ByteLevel": // it changes offsets only
		case kind != "TemplateProcessing":
			return declined("the post-processor %.60q", kind)
		case seen:
			return declined("a second TemplateProcessing")
		default:
			seen = true
			if err := t.readFrameTemplate(step); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Tokenizer) readFrameTemplate(template jsonview.Value) error {
	side, texts := &t.before, 0
	for item := range template.Get("single").Items() {
		if isSet(item.Get("Sequence")) {
			side, texts = &t.after, texts+1
			continue
		}
		name := item.Get("SpecialToken").Get("id").Text()
		ids := template.Get("special_tokens").Get(name).Get("ids")
		valid := ids.Kind() == jsonview.Array
		for value := range ids.Items() {
			id, ok := readID(value)
			*side, valid = append(*side, id), valid && ok
		}
		if !valid || len(*side) > maxFrameTokens {
			return fmt.Errorf("tokenizer.json: post_processor has no valid ids for %.60q", name)
		}
	}
	if texts != 1 {
		return declined("a TemplateProcessing that holds the text %d times", texts)
	}
	return nil
}

// maxFrameTokens bounds the special tokens on each side of a text. Real models have one or two.
const maxFrameTokens = 64
