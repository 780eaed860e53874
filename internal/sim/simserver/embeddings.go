package simserver

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func (s *Server) prepareEmbeddings(c *call) (job, *openai.Error) {
	b := s.newBatch(c)
	if c.path == "/v2/embed" {
		return b.answerCohere()
	}
	b.readDimensions("dimensions")
	encoding := b.oneOf("encoding_format", "float", "base64")
	b.oneOf("embed_dtype", "float32")
	b.oneOf("endianness", "native", "little")
	prefix, object, member := "embd-", "embedding", "embedding"
	if c.path == "/pooling" {
		prefix, object, member = "pooling-", "pooling", "data"
	}
	var data [][]byte
	for i, vector := range b.embedInputs("input") {
		data = append(data, fmt.Appendf(nil, `{"index":%d,"object":"%s","%s":%s}`, i, object, member, encodeVector(vector, encoding)))
	}
	return b.answerList(prefix, data)
}

func (b *batch) answerCohere() (job, *openai.Error) {
	b.readDimensions("output_dimension")
	for _, name := range [...]string{"images", "inputs"} {
		if b.isSet(name) {
			b.fail(notSimulated(name))
		}
	}
	if b.isSet("embedding_types") && b.body.Get("embedding_types").Kind() != jsonview.Array {
		b.fail(wrongType("embedding_types", "a list"))
	}
	asked := map[string]bool{"float": b.body.Get("embedding_types").Len() == 0}
	for encoding := range b.body.Get("embedding_types").Items() {
		if asked[encoding.Text()] = true; !encoding.Is("float") && !encoding.Is("base64") {
			b.fail(notSimulated("embedding_types"))
		}
	}
	vectors := b.embedInputs("texts")
	var byType []byte
	for _, encoding := range [...]string{"float", "base64"} {
		if asked[encoding] {
			var encoded [][]byte
			for _, vector := range vectors {
				encoded = append(encoded, encodeVector(vector, encoding))
			}
			byType = fmt.Appendf(byType, `,"%s":%s`, encoding, list(encoded))
		}
	}
	if b.require("texts"); b.err != nil {
		return nil, b.err
	}
	return b.answer(fmt.Appendf(nil, `{"id":%s,"embeddings":{%s},"texts":%s,"meta":{"api_version":{"version":"2"},`+
		`"billed_units":{"input_tokens":%d,"image_tokens":0}},"response_type":"embeddings_by_type"}`,
		b.id("embd-"), byType[1:], b.body.Get("texts").Raw(), b.tokens))
}

func (b *batch) readDimensions(name string) {
	if n := b.integer(name, defaultDimensions); n >= 1 && n <= maxDimensions {
		b.dimensions = n
	} else {
		b.fail(badRequest(name, "`%s` must be from 1 to %d.", name, maxDimensions))
	}
}

func encodeVector(vector []float32, encoding string) []byte {
	if encoding == "base64" {
		var packed []byte
		for _, x := range vector {
			packed = binary.LittleEndian.AppendUint32(packed, math.Float32bits(x))
		}
		return append(base64.StdEncoding.AppendEncode([]byte(`"`), packed), '"')
	}
	numbers := make([][]byte, len(vector))
	for i, x := range vector {
		numbers[i] = appendFloat(nil, float64(x))
	}
	return list(numbers)
}

// prepareClassify stands for a model with two classes, and with the labels that transformers gives unnamed ones.
func (s *Server) prepareClassify(c *call) (job, *openai.Error) {
	b := s.newBatch(c)
	b.dimensions = 2
	var data [][]byte
	for i, vector := range b.embedInputs("input") {
		if b.err != nil {
			return nil, b.err
		}
		first := vector[0] / (vector[0] + vector[1])
		label := "LABEL_" + strconv.Itoa(max(cmp.Compare(1-first, first), 0))
		data = append(data, fmt.Appendf(nil, `{"index":%d,"label":"%s","probs":%s,"num_classes":2}`,
			i, label, encodeVector([]float32{first, 1 - first}, "float")))
	}
	return b.answerList("classify-", data)
}
