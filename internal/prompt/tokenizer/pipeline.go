package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

// pipeline is what a tokenizer does besides looking things up in its vocabulary.
type pipeline struct {
	nfc          bool
	regex        string
	ignoreMerges bool
	hasFallback  bool // a byte without a token becomes something else, rather than being dropped

	fromClass     bool     // a Python class rebuilt the tokenizer, and kept none of these from the file
	endOfTextFor  []string // the special tokens that default to <|endoftext|>
	resetsSpecial bool     // the class adds the special tokens once more, without their flags
}

// choosePipeline follows AutoTokenizer. A named class replaces the file's pipeline with its own.
func choosePipeline(f files) (pipeline, error) {
	if err := checkModel(f.tokenizer.Get("model")); err != nil {
		return pipeline{}, err
	}
	if code := f.config.Get("auto_map"); code.Kind() == jsonview.Array || isSet(code.Get("AutoTokenizer")) {
		return pipeline{}, declined("a tokenizer with its own Python code (auto_map)")
	}
	for _, option := range [...]string{"split_special_tokens", "fix_mistral_regex"} {
		if f.config.Get(option).Bool() {
			return pipeline{}, declined("the option %s", option)
		}
	}
	p := pipeline{fromClass: true}
	switch name := className(f); name {
	case backendClass, "PreTrainedTokenizer":
		return readPipeline(f.tokenizer)
	case qwen2Class:
		p.nfc, p.regex, p.resetsSpecial = true, regexQwen2, true
		p.endOfTextFor = []string{"eos_token", "unk_token", "pad_token"}
	case gpt2Class:
		p.regex, p.endOfTextFor = regexGPT2, []string{"bos_token", "eos_token", "unk_token"}
	case "":
		return p, declined("model type %.60q without a tokenizer_class", f.model.Get("model_type").Text())
	default:
		return p, declined("the tokenizer class %.60q", name)
	}
	if f.config.Get("add_prefix_space").Bool() {
		return p, declined("the option add_prefix_space")
	}
	return p, nil
}

const (
	backendClass = "TokenizersBackend"
	qwen2Class   = "Qwen2Tokenizer"
	gpt2Class    = "GPT2Tokenizer"

	// backendModelTypes get the file's pipeline whatever class their config names.
	backendModelTypes = `EvollaModel arctic aria bigbird_pegasus camembertv2-base canary chameleon chatlm cohere_asr
		deepseek_ocr deepseek_ocr2 deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 deepseek_vl deepseek_vl_hybrid
		deepseek_vl_v2 ernie4_5 ernie4_5_moe flex_olmo fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image
		glmasr got_ocr2 gpt_bigcode granite granitemoe granitemoehybrid granitemoeshared h2ovl_chat hyperclovax
		hyperclovax_vlm internlm2 jamba janus kimi_k25 kimi_linear kosmos-2 llava llava_next mimo_v2_flash minicpm3
		minicpmv minicpmv4_6 minimax_m2 ministral ministral3 mistral mistral3 mixtral modernbert molmo molmo2 nemotron
		nvfp4 nystromformer olmo2 olmo3 olmo_hybrid opencua openvla paddleocr_vl pegasus_x persimmon phi3 phi3_v phimoe
		pix2struct pixtral smolvlm stablelm step3_vl step3p5 umt5 vipllava vision-encoder-decoder voxtral
		voxtral_realtime xlm-roberta-xl`
)

// className returns the class that AutoTokenizer picks, without "Fast", or "" if that is not known here.
func className(f files) string {
	modelType := f.model.Get("model_type").Text()
	named := cmp.Or(f.config.Get("tokenizer_class").Text(), f.model.Get("tokenizer_class").Text())
	switch {
	case slices.Contains(strings.Fields(backendModelTypes), modelType):
		return backendClass
	case modelType == "qwen2":
		return qwen2Class
	case named != "":
		return strings.TrimSuffix(named, "Fast")
	}
	switch modelType {
	case "", "llama", "gpt_oss", "smollm3":
		return backendClass
	case "qwen2_moe", "qwen3", "qwen3_moe", "qwen3_next":
		return qwen2Class
	case "gpt2", "gpt_neo", "gptj", "opt", "phi", "starcoder2":
		return gpt2Class
	}
	return ""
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
		hasFallback:  isSet(model.Get("unk_token")) || model.Get("byte_fallback").Bool(),
	}
	for _, option := range [...]string{"dropout", "continuing_subword_prefix", "end_of_word_suffix"} {
		if v := model.Get(option); isSet(v) && !slices.Contains([]string{`""`, "0", "0.0"}, string(v.Raw())) {
			return p, declined("the BPE option %s", option)
		}
	}
	for _, step := range steps(file.Get("normalizer"), "normalizers") {
		if p.nfc = step.Get("type").Is("NFC"); !p.nfc {
			return p, declined("the normalizer %.60q", step.Get("type").Text())
		}
	}
	var err error
	p.regex, err = readSplit(steps(file.Get("pre_tokenizer"), "pretokenizers"))
	return p, err
}

// readSplit accepts one split by a regular expression and then ByteLevel, which may do that split itself.
func readSplit(steps []jsonview.Value) (regex string, err error) {
	var names []string
	for _, step := range steps {
		names = append(names, step.Get("type").Text())
	}
	shape := strings.Join(names, ", ")
	if !slices.Equal(names, []string{"ByteLevel"}) && !slices.Equal(names, []string{"Split", "ByteLevel"}) {
		return "", declined("the pre-tokenizer %.100q", cmp.Or(shape, "none"))
	}
	split, byteLevel := steps[0], steps[len(steps)-1]
	splitsItself := !isSet(byteLevel.Get("use_regex")) || byteLevel.Get("use_regex").Bool()
	switch {
	case byteLevel.Get("add_prefix_space").Bool():
		return "", declined("the option add_prefix_space")
	case splitsItself != (len(steps) == 1):
		return "", declined("the pre-tokenizer %q with use_regex %t", shape, splitsItself)
	case splitsItself:
		return regexGPT2, nil
	}
	// The patterns match every character, so keeping the matches and removing the rest are the same.
	behavior, invert := split.Get("behavior").Text(), split.Get("invert").Bool()
	if behavior != "Isolated" && (behavior != "Removed" || !invert) {
		return "", declined("the Split behavior %.60q", behavior)
	}
	if !isSet(split.Get("pattern").Get("Regex")) {
		return "", declined("a Split on a plain string")
	}
	return split.Get("pattern").Get("Regex").Text(), nil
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
