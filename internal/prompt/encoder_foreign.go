package prompt

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/inferrail/inferrail/internal/prompt/chat"
	"github.com/inferrail/inferrail/internal/prompt/tokenizer"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// foreignCode is code of an engine's own that prepares a model's requests. Such a model often comes with a Jinja
// template too, which would give plausible ids that are wrong. The zero value stands for none.
type foreignCode struct {
	name            string
	onlyResponses   bool
	alsoCompletions bool
}

// findForeignCode goes by what the engines go by: the model's type, its architecture and the names of its files.
func findForeignCode(dir fs.FS, o Options) foreignCode {
	config, _ := tokenizer.ReadJSON(dir, "config.json") // the tokenizer reports a broken one
	kind := config.Get("model_type").Text()
	if kind == "gpt_oss" {
		return foreignCode{name: "Harmony", onlyResponses: o.Dialect == chat.SGLang}
	}
	names := kind
	for architecture := range config.Get("architectures").Items() {
		names += " " + architecture.Text()
		break
	}
	names = strings.ToLower(strings.ReplaceAll(names, "_", ""))
	families := []string{"DeepseekV32", "DeepseekV4", "KimiK3", "Inkling"}
	if o.Dialect == chat.SGLang {
		families = append(families, "ErgoForCausalLM", "Ernie55")
	} else {
		families = append(families, "HYV4VL", "MoonshotKimia", "UnlimitedOCR2", "ShieldGemma2")
	}
	for _, family := range families {
		if strings.Contains(names, strings.ToLower(family)) {
			return foreignCode{name: "their own code for " + family}
		}
	}
	// vLLM also wants Mistral's weights beside these files, but they are seldom fetched for a router. Whoever names a
	// template has told the engines to use Jinja.
	for _, pattern := range [...]string{"tekken.json", "tokenizer.model.v*"} {
		if found, _ := fs.Glob(dir, pattern); len(found) > 0 && o.ChatTemplate == "" && o.Dialect == chat.VLLM {
			return foreignCode{name: "mistral-common", alsoCompletions: true}
		}
	}
	return foreignCode{}
}

// decline returns an error if the code prepares this kind of request.
func (f foreignCode) decline(kind openai.Kind) error {
	if f.name == "" || f.onlyResponses && kind != openai.Responses || kind == openai.Completion && !f.alsoCompletions {
		return nil
	}
	return fmt.Errorf("%w: the engines prepare it with %s and not with the model's template; "+
		"use the tokenizer builtin:engine to ask them for its tokens", ErrUnsupported, f.name)
}
