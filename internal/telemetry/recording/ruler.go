package recording

const (
	// spanKeys content keys in a row, 512 bytes of text, are taken to be equally dense.
	spanKeys = 4
	// maxSpans are remembered at least, which is some 50 million tokens of distinct text.
	maxSpans = 400_000
	// A content key is 128 bytes, and no tokenizer makes fewer or more tokens of that.
	minKeyTokens, maxKeyTokens = 8, 128
)

// ruler places a prompt's hashes among its tokens.
//
// Content keys are cut by bytes, so where they end has to be worked out from the prompt's length. But a prefix must be
// cut alike in every prompt that has it, or its ids would differ. So each span of text keeps the density that it was
// first given, and a prompt's new text takes whatever makes the total right.
type ruler struct {
	keyTokens memory[float32] // by a span's first hash
	scratch   []int
}

// ends returns the number of tokens up to the end of each hash. It lasts until the next call.
func (r *ruler) ends(req *request) []int {
	p, ends := &req.prompt, r.scratch[:0]
	keys := max(float64(p.Tokens)/float64(p.BlockTokens), float64(len(p.Blocks))) // the last, partial one included
	end, each := 0.0, float32(p.BlockTokens)
	for i, hash := range p.Blocks {
		if !p.Exact && i%spanKeys == 0 {
			var known bool
			if each, known = r.keyTokens.get(hash.Lo); !known {
				each = float32(min(max((float64(req.input)-end)/(keys-float64(i)), minKeyTokens), maxKeyTokens))
			}
			r.keyTokens.put(hash.Lo, each, maxSpans)
		}
		end += float64(each)
		ends = append(ends, int(end+0.5))
	}
	r.scratch = ends
	return ends
}

// memory is a map that forgets what has not been put for a long time.
type memory[V any] struct{ young, old map[uint64]V }

func (m *memory[V]) get(key uint64) (value V, ok bool) {
	if value, ok = m.young[key]; !ok {
		value, ok = m.old[key]
	}
	return value, ok
}

// put keeps the latest limit keys at least, and twice as many at most.
func (m *memory[V]) put(key uint64, value V, limit int) {
	if m.young == nil || len(m.young) >= limit {
		m.young, m.old = map[uint64]V{}, m.young
	}
	m.young[key] = value
}
