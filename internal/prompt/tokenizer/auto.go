package tokenizer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
)

const (
	backendClass = "TokenizersBackend"
	cohereClass  = "CohereTokenizer"
	gemmaClass   = "GemmaTokenizer"
	gpt2Class    = "GPT2Tokenizer"
	llamaClass   = "LlamaTokenizer"
	neoXClass    = "GPTNeoXTokenizer"
	qwen2Class   = "Qwen2Tokenizer"
	qwen35Class  = "Qwen3_5Tokenizer"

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
	case slices.Contains(strings.Fields(backendModelTypes), modelType) || isBackendRepository(f.repository):
		return backendClass
	case modelType == "qwen2":
		return qwen2Class
	case slices.Contains([]string{"qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text", "qwen4_exp"}, modelType):
		return qwen35Class
	case named != "":
		return strings.TrimSuffix(named, "Fast")
	}
	switch modelType {
	case "", "llama", "gpt_oss", "smollm3":
		return backendClass
	case "qwen2_moe", "qwen2_vl", "qwen2_5_vl", "qwen3", "qwen3_moe", "qwen3_next", "qwen3_vl", "qwen3_vl_moe":
		return qwen2Class
	case "qwen3_5_text":
		return qwen35Class
	case "gpt2", "gpt_neo", "gptj", "opt", "phi", "starcoder2":
		return gpt2Class
	case "gemma", "gemma2", "gemma3", "gemma3_text", "gemma3n", "gemma3n_text":
		return gemmaClass
	case "gpt_neox", "mpt", "olmo", "olmoe":
		return neoXClass
	case "cohere", "cohere2":
		return cohereClass
	}
	return ""
}

// isBackendRepository knows the models that name the wrong class, and that AutoTokenizer tells by their names.
func isBackendRepository(name string) bool {
	return slices.ContainsFunc([]string{
		"deepseek-ai/deepseek-r1-distill-llama-", "deepseek-ai/deepseek-coder-", "allenai/dolma2-tokenizer",
		"salesforce/blip2-opt-", "stepfun-ai/step-3.7-",
	}, func(prefix string) bool { return strings.HasPrefix(strings.ToLower(name), prefix) })
}

// choosePipeline follows AutoTokenizer. A named class replaces the file's pipeline with its own.
func choosePipeline(f files) (p pipeline, err error) {
	if err := checkModel(f.tokenizer.Get("model")); err != nil {
		return p, err
	}
	if code := f.config.Get("auto_map"); code.Kind() == jsonview.Array || isSet(code.Get("AutoTokenizer")) {
		return p, declined("a tokenizer with its own Python code (auto_map)")
	}
	if f.config.Get("split_special_tokens").Bool() {
		return p, declined("the option split_special_tokens")
	}
	switch name := className(f); name {
	case backendClass, "PreTrainedTokenizer":
		p, err = readPipeline(f.tokenizer)
	case "":
		err = declined("model type %.60q without a tokenizer_class", f.model.Get("model_type").Text())
	default:
		p, err = classPipeline(name, f)
	}
	if err == nil && f.config.Get("fix_mistral_regex").Bool() {
		err = fixMistralRegex(&p, f)
	}
	return p, err
}

func classPipeline(class string, f files) (pipeline, error) {
	const endOfText = "<|endoftext|>"
	p, prefixSpace := pipeline{fromClass: true}, f.config.Get("add_prefix_space")
	switch class {
	case llamaClass:
		p.defaultTokens = map[string]string{"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
		p.byteFallback, p.prefix = true, prefixFirst
		if isSet(prefixSpace) && !prefixSpace.Bool() {
			p.prefix = prefixNever
		} else if f.config.Get("legacy").Bool() {
			p.prefix = prefixAlways
		}
		return p, nil
	case gemmaClass:
		p.defaultTokens = map[string]string{
			"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>",
		}
		named, _ := specialTokens(f, p)
		p.spacesEarly, p.byteFallback, p.fuseUnknown, p.unknown = true, true, true, named["unk_token"]
		return p, nil
	case qwen2Class, qwen35Class:
		p.defaultTokens = map[string]string{"eos_token": endOfText, "unk_token": endOfText, "pad_token": endOfText}
		regex := regexQwen35
		if p.nfc = true; class == qwen2Class {
			regex, p.resetsSpecial = regexQwen2, true
		}
		p.stages = []stage{scannerStage(regex)}
		return p, p.addByteLevel(prefixSpace.Bool(), false)
	case gpt2Class:
		p.defaultTokens = map[string]string{"bos_token": endOfText, "eos_token": endOfText, "unk_token": endOfText}
	case neoXClass:
		p.defaultTokens = map[string]string{
			"bos_token": endOfText, "eos_token": endOfText, "unk_token": endOfText, "pad_token": "<|padding|>",
		}
		p.nfc, p.dropsFrame = true, true
	case cohereClass:
		p.defaultTokens = map[string]string{
			"bos_token": "<BOS_TOKEN>", "eos_token": "<|END_OF_TURN_TOKEN|>", "unk_token": "<UNK>", "sep_token": "<SEP>",
			"pad_token": "<PAD>", "cls_token": "<CLS>", "mask_token": "<MASK_TOKEN>",
		}
		p.nfc, p.stages = true, []stage{digitsStage(true)}
	default:
		return p, declined("the tokenizer class %.60q", class)
	}
	return p, p.addByteLevel(prefixSpace.Bool(), true)
}

// fixMistralRegex puts the tekken pattern first where transformers does: in large tokenizers that an older release
// saved for a Mistral model.
func fixMistralRegex(p *pipeline, f files) error {
	const large = 100_000
	version, modelType := f.model.Get("transformers_version").Text(), f.model.Get("model_type").Text()
	major, _, _ := strings.Cut(version, ".")
	isMistral := slices.Contains([]string{"", "mistral", "mistral3", "voxtral", "ministral", "pixtral"}, modelType)
	tokens := f.tokenizer.Get("model").Get("vocab").Len()
	switch {
	case !isSet(f.model), version != "" && (len(major) > 1 || major >= "5" || !isMistral),
		tokens+f.tokenizer.Get("added_tokens").Len()+f.config.Get("added_tokens_decoder").Len() <= large:
		return nil
	case tokens <= large || p.fromClass || !p.byteLevel || len(steps(f.tokenizer.Get("pre_tokenizer"), "pretokenizers")) < 2:
		return declined("fix_mistral_regex on a tokenizer unlike Mistral's")
	}
	p.stages[0] = scannerStage(regexTekken)
	return nil
}
