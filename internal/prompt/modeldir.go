package prompt

import "fmt"

func loadModelDir(dir string, _ Options) (model, error) {
	return nil, fmt.Errorf("the tokenizer in %s cannot be read by this build; use builtin:sim or builtin:text", dir)
}
