package recording

import (
	"slices"
	"time"
)

// maxAnswers are remembered at least.
const maxAnswers = 100_000

// answers finds the prompts that repeat an earlier answer. An engine caches what it generates, which in a chat can be a
// fifth of the next prompt, and the ids of prompts alone would show that part as new. The gateway does not tokenize
// answers, so it goes by a prompt that extends an earlier one by at least the length of its answer.
type answers struct {
	byLastHash memory[answer] // of the prompt that was answered
}

type answer struct {
	id            uint64
	began         time.Duration
	input, output int32
	// A longer prompt has gone on from here. If others do too, this is a system prompt or a document, and no conversation.
	passed bool
}

// follow remembers the answer to a request, and returns the id of the answer that its prompt repeats.
func (a *answers) follow(req *request, id uint64) (earlier uint64, ok bool) {
	hashes := req.prompt.Blocks
	if len(hashes) == 0 {
		return 0, false
	}
	for _, hash := range slices.Backward(hashes[:len(hashes)-1]) {
		if before, known := a.byLastHash.get(hash.Lo); known {
			earlier, ok = before.id, !before.passed && before.isRepeatedBy(req)
			a.byLastHash.put(hash.Lo, answer{passed: true}, maxAnswers)
			break
		}
	}
	last := hashes[len(hashes)-1].Lo
	if before, _ := a.byLastHash.get(last); !before.passed {
		a.byLastHash.put(last, answer{id: id, began: req.answered, input: int32(req.input), output: int32(req.output)}, maxAnswers)
	}
	return earlier, ok
}

func (a answer) isRepeatedBy(req *request) bool {
	input, output, cached := int(a.input), int(a.output), req.usage.CachedTokens
	// An engine that had the earlier prompt to its last block, and nothing after it, was sent other text than it wrote.
	denied := req.usage.HasCached && output > req.engineBlock && cached <= input && cached > input-req.engineBlock
	return req.arrived >= a.began && req.input >= input+output && !denied
}
