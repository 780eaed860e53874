package workload_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/inferrail/inferrail/internal/bench/workload"
)

func TestAPromptThatContinuesAnAnswerSharesItsBlocks(t *testing.T) {
	const first = `{"timestamp":0,"input_length":100,"output_length":70,"hash_ids":[1,2],"block_size":64,"answer_id":7}`
	for name, c := range map[string]struct {
		second string
		shared int // tokens, in blocks of 16
	}{
		"continued":         {`"input_length":200,"hash_ids":[1,3,4,5],"continues":7`, 160},
		"not continued":     {`"input_length":200,"hash_ids":[1,3,4,5]`, 64},
		"an unknown answer": {`"input_length":200,"hash_ids":[1,3,4,5],"continues":8`, 64},
		"too short for it":  {`"input_length":169,"hash_ids":[1,3,4],"continues":7`, 64},
	} {
		path := filepath.Join(t.TempDir(), "trace.jsonl")
		if err := os.WriteFile(path, fmt.Appendf(nil, `{"timestamp":9000,"output_length":1,"block_size":64,%s}`+"\n%s", c.second, first), 0o600); err != nil {
			t.Fatal(err)
		}
		source, err := workload.Load(workload.Spec{Trace: path})
		if err != nil {
			t.Fatal(err)
		}
		requests := source.Generate(0, 0, 1)
		earlier, later := requests[0].AppendBlocks(nil, 16), requests[1].AppendBlocks(nil, 16)
		n := 0
		for n < len(earlier) && earlier[n] == later[n] {
			n++
		}
		if len(earlier) != 170/16 || 16*n != c.shared {
			t.Errorf("%s: %d tokens of %d blocks are shared, want %d of 10", name, 16*n, len(earlier), c.shared)
		}
	}
}
