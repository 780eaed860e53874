package tokenizer

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// pipeline is what a tokenizer does besides looking things up in its vocabulary.
type pipeline struct {
	nfc           bool
	spacesEarly   bool // spaces become metaspaces in the normalizer, and not after it
	prependsSpace bool // the normalizer puts one before every text

	prefix        prefixScheme
	byteLevel     bool    // the symbols are bytes; otherwise they are characters, and spaces become metaspaces
	stages        []stage // of a byte-level model
	splitsAtSpace bool    // of the other kind

	ignoreMerges bool // a word that is in the vocabulary is that token, whatever the merges say
	byteFallback bool
	unknown      string
	fuseUnknown  bool

	fromClass     bool              // a Python class rebuilt the tokenizer, and kept none of these from the file
	defaultTokens map[string]string // the class's special tokens
	resetsSpecial bool              // the class adds the special tokens once more, without their flags
	dropsFrame    bool              // the class discards the post-processor
}

// prefixScheme says which texts between added tokens get a space before them, if they start with none.
type prefixScheme uint8

const (
	prefixNever prefixScheme = iota
	prefixFirst
	prefixAlways
)

// stage splits each word of the stage before it. It has either a pattern or a regex.
type stage struct {
	pattern pattern
	regex   *regexSplit
}

// maxStages bounds the pre-tokenizers, each of which reads the whole text. Real models have up to seven.
const maxStages = 16

func scannerStage(regex string) stage {
	p, _ := patternFor(regex)
	return stage{pattern: p}
}

func digitsStage(individual bool) stage {
	p := &digitsPattern{classTable: loadClasses(), digits: flagNumeric, maxDigits: math.MaxInt}
	if individual {
		p.maxDigits = 1
	}
	return stage{pattern: p}
}

func checkModel(model jsonview.Value) error {
	if model.Kind() != jsonview.Object {
		return errors.New("tokenizer.json has no model")
	}
	// Early files name no type. Only BPE has merges.
	if kind := model.Get("type"); !kind.Is("BPE") && (isSet(kind) || !isSet(model.Get("merges"))) {
		return declined("the tokenizer model %.60q", cmp.Or(kind.Text(), "without merges"))
	}
	return nil
}

// readPipeline takes the pipeline as tokenizer.json gives it.
func readPipeline(file jsonview.Value) (pipeline, error) {
	model := file.Get("model")
	p := pipeline{
		ignoreMerges: model.Get("ignore_merges").Bool(),
		byteFallback: model.Get("byte_fallback").Bool(),
		unknown:      model.Get("unk_token").Text(),
		fuseUnknown:  model.Get("fuse_unk").Bool(),
	}
	for _, option := range [...]string{"dropout", "continuing_subword_prefix", "end_of_word_suffix"} {
		if v := model.Get(option); isSet(v) && !slices.Contains([]string{`""`, "0", "0.0"}, string(v.Raw())) {
			return p, declined("the BPE option %s", option)
		}
	}
	if err := p.readNormalizers(steps(file.Get("normalizer"), "normalizers")); err != nil {
		return p, err
	}
	return p, p.readPreTokenizers(steps(file.Get("pre_tokenizer"), "pretokenizers"))
}

// readNormalizers accepts steps whose order makes no difference.
func (p *pipeline) readNormalizers(steps []jsonview.Value) error {
	for _, step := range steps {
		switch kind := step.Get("type").Text(); {
		case kind == "NFC":
			p.nfc = true
		case kind == "Replace" && step.Get("pattern").Get("String").Is(" ") && step.Get("content").Is(metaspace):
			p.spacesEarly = true
		case kind == "Prepend" && step.Get("prepend").Is(metaspace) && !p.prependsSpace:
			p.prependsSpace = true
		case kind == "Replace" || kind == "Prepend":
			return declined("a normalizer %s that does not just mark spaces with %s", kind, metaspace)
		default:
			return declined("the normalizer %.60q", kind)
		}
	}
	if p.prependsSpace && !p.spacesEarly {
		return declined("the normalizer Prepend without Replace")
	}
	return nil
}

// readPreTokenizers accepts splits that end in ByteLevel, or what SentencePiece-style models have: Metaspace, or a
// normalizer that has done its work.
func (p *pipeline) readPreTokenizers(steps []jsonview.Value) (err error) {
	if len(steps) > maxStages {
		return declined("a sequence of more than %d pre-tokenizers", maxStages)
	}
	hasMetaspace := false
	for _, step := range steps {
		switch kind := step.Get("type").Text(); {
		case p.byteLevel || hasMetaspace:
			err = declined("the pre-tokenizer %.60q after ByteLevel or Metaspace", kind)
		case kind == "ByteLevel":
			useRegex := step.Get("use_regex")
			err = p.addByteLevel(step.Get("add_prefix_space").Bool(), !isSet(useRegex) || useRegex.Bool())
		case kind == "Metaspace":
			hasMetaspace, err = true, p.readMetaspace(step)
		case kind == "Digits":
			p.stages = append(p.stages, digitsStage(step.Get("individual_digits").Bool()))
		case kind == "Split":
			err = p.readSplit(step)
		default:
			err = declined("the pre-tokenizer %.60q", kind)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case p.byteLevel && p.spacesEarly:
		return declined("ByteLevel after the normalizer Replace")
	case p.byteLevel:
		return nil
	case !hasMetaspace && !p.spacesEarly:
		return declined("a pipeline with neither ByteLevel nor Metaspace")
	case len(p.stages) > 0:
		return declined("Split or Digits without ByteLevel")
	case p.ignoreMerges:
		return declined("ignore_merges without ByteLevel")
	}
	return nil
}

func (p *pipeline) addByteLevel(prefixSpace, useRegex bool) error {
	if p.byteLevel = true; prefixSpace {
		if p.prefix = prefixAlways; len(p.stages) > 0 {
			return declined("the option add_prefix_space after a split")
		}
	}
	if useRegex {
		p.stages = append(p.stages, scannerStage(regexGPT2))
	}
	return nil
}

func (p *pipeline) readMetaspace(step jsonview.Value) error {
	if !step.Get("replacement").Is(metaspace) {
		return declined("Metaspace with the replacement %.10q", step.Get("replacement").Text())
	}
	p.splitsAtSpace = !isSet(step.Get("split")) || step.Get("split").Bool()
	scheme := cmp.Or(step.Get("prepend_scheme").Text(), "always")
	if older := step.Get("add_prefix_space"); isSet(older) && !older.Bool() {
		scheme = "never"
	}
	i := slices.Index([]string{"never", "first", "always"}, scheme)
	if i < 0 {
		return declined("the prepend_scheme %.60q", scheme)
	}
	p.prefix = prefixScheme(i)
	return nil
}

func (p *pipeline) readSplit(step jsonview.Value) error {
	behavior, invert, regex := step.Get("behavior").Text(), step.Get("invert").Bool(), step.Get("pattern").Get("Regex")
	dropRest := behavior == "Removed" && invert
	switch {
	case p.spacesEarly && !invert && step.Get("pattern").Get("String").Is(" "):
		return nil // no space is left to split at
	case regex.Kind() != jsonview.String:
		return declined("a Split on a plain string")
	case behavior != "Isolated" && !dropRest:
		return declined("the Split behavior %.60q", behavior)
	}
	if scanner, total := patternFor(regex.Text()); scanner != nil && (total || !dropRest) {
		p.stages = append(p.stages, stage{pattern: scanner})
		return nil
	}
	split, err := newRegexSplit(regex.Text(), dropRest)
	p.stages = append(p.stages, stage{regex: split})
	return err
}

// steps flattens a stage of the pipeline, whose Sequences keep their steps under key.
func steps(stage jsonview.Value, key string) []jsonview.Value {
	if !isSet(stage) {
		return nil
	}
	if !stage.Get("type").Is("Sequence") || stage.Get(key).Kind() != jsonview.Array {
		return []jsonview.Value{stage}
	}
	var all []jsonview.Value
	for step := range stage.Get(key).Items() {
		all = append(all, steps(step, key)...)
	}
	return all
}
