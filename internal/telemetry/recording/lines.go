package recording

import (
	"log/slog"
	"strconv"

	"github.com/inferrail/inferrail/internal/kv"
	"github.com/inferrail/inferrail/internal/telemetry/journal"
)

// Format names the version of the lines. Fields may be added without a new one.
const Format = "inferrail-trace/1"

// maxModels is how many models get a number. Any more share 0.
const maxModels = 4096

// lines turns requests into lines, in the order in which they end. One goroutine uses it.
type lines struct {
	blockSize int
	log       *slog.Logger
	ids       *ids
	ruler     ruler
	answers   answers
	models    map[string]int
	line      []byte
}

func newLines(blockSize int, log *slog.Logger) *lines {
	return &lines{blockSize: blockSize, log: log, ids: newIDs(), models: map[string]int{}}
}

// make returns a line, with its newline, that lasts until the next call.
func (l *lines) make(req *request) []byte {
	b := strconv.AppendInt(append(l.line[:0], `{"timestamp":`...), req.arrived.Milliseconds(), 10)
	b = journal.Int(b, `,"input_length":`, req.input)
	b = journal.Int(b, `,"output_length":`, req.output)
	b = l.appendBlocks(append(b, `,"hash_ids":[`...), req)
	b = journal.Int(b, `],"block_size":`, l.blockSize)
	b = journal.Int(b, `,"model_id":`, l.numberOf(req.model))
	if req.session != 0 {
		b = appendID(b, `,"session_id":`, l.ids.ofSession(req.session))
	}
	answer := l.ids.fresh()
	b = appendID(b, `,"answer_id":`, answer)
	if earlier, ok := l.answers.follow(req, answer); ok {
		b = appendID(b, `,"continues":`, earlier)
	}
	if req.estimated {
		b = append(b, `,"estimated":true`...)
	}
	b = append(b, `,"format":"`+Format+"\"}\n"...)
	l.line = b
	return b
}

// appendBlocks names each of the trace's blocks after the first of the prompt's hashes that covers all of it, so that
// equal ids never claim more than is known to be equal. The last may have to do with one that covers its beginning.
func (l *lines) appendBlocks(b []byte, req *request) []byte {
	hashes, ends := req.prompt.Blocks, l.ruler.ends(req)
	comma, i := "", 0
	for start := 0; start < req.input; start += l.blockSize {
		end := min(start+l.blockSize, req.input)
		for i < len(ends) && ends[i] < end {
			i++
		}
		var hash kv.Hash
		if i < len(ends) {
			hash = hashes[i]
		} else if end == req.input && end%l.blockSize != 0 && i > 0 && ends[i-1] > start {
			hash = hashes[i-1]
		}
		if hash == (kv.Hash{}) {
			b = appendID(b, comma, l.ids.fresh())
		} else {
			b = appendID(b, comma, l.ids.ofBlock(hash, start))
		}
		comma = ","
	}
	return b
}

// numberOf keeps the model's name out of the trace, and tells it to the log.
func (l *lines) numberOf(model string) int {
	if l.models[model] == 0 && len(l.models) < maxModels {
		l.models[model] = len(l.models) + 1
		l.log.Info("recording a model", "model", model, "model_id", l.models[model])
	}
	return l.models[model]
}

func appendID(b []byte, key string, id uint64) []byte {
	return strconv.AppendUint(append(b, key...), id, 10)
}
