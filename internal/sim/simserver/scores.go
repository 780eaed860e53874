package simserver

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

func (s *Server) prepareScore(c *call) (job, *openai.Error) {
	b := s.newBatch(c)
	names := [2]string{"text_1", "text_2"}
	for _, pair := range [...][2]string{{"data_1", "data_2"}, {"queries", "items"}, {"queries", "documents"}} {
		if b.isSet(pair[1]) {
			names = pair
		}
	}
	var data [][]byte
	for i, score := range b.score(b.texts(names[0]), b.texts(names[1])) {
		data = append(data, fmt.Appendf(nil, `{"index":%d,"object":"score","score":%s}`, i, appendFloat(nil, score)))
	}
	return b.answerList("score-", data)
}

func (s *Server) prepareRerank(c *call) (job, *openai.Error) {
	b := s.newBatch(c)
	b.require("query")
	query, documents, top := b.text("query"), b.texts("documents"), b.integer("top_n", 0)
	if top < 0 {
		b.fail(wrongType("top_n", "0 or more"))
	}
	scores := b.score([]string{query}, documents)
	if b.err != nil {
		return nil, b.err
	}
	order := make([]int, len(scores))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(scores[j], scores[i]) })
	var results [][]byte
	for _, i := range order[:min(cmp.Or(top, len(order)), len(order))] {
		results = append(results, fmt.Appendf(nil, `{"index":%d,"document":{"text":%s,"multi_modal":null},"relevance_score":%s}`,
			i, quote(documents[i]), appendFloat(nil, scores[i])))
	}
	return b.answer(fmt.Appendf(nil, `{"id":%s,"model":%s,"usage":{"prompt_tokens":%d,"total_tokens":%[3]d},"results":%s}`,
		b.id("score-"), quote(c.model.Name), b.tokens, list(results)))
}

// texts reads a string or a list of them.
func (b *batch) texts(name string) []string {
	value := b.body.Get(name)
	if value.Kind() == jsonview.String {
		return []string{value.Text()}
	}
	var texts []string
	for item := range value.Items() {
		if item.Kind() == jsonview.String {
			texts = append(texts, item.Text())
		}
	}
	if len(texts) == 0 || len(texts) < value.Len() {
		b.fail(wrongType(name, "a string or a non-empty list of strings"))
	}
	return texts
}

// score runs each pair as one prompt, query first, as a cross-encoder does, so the pairs of one query share its blocks.
// A score is the cosine of the two texts' vectors.
func (b *batch) score(queries, documents []string) []float64 {
	if len(queries) != 1 && len(queries) != len(documents) {
		b.fail(badRequest("", "There must be one query, or one for each document, but there are %d and %d.", len(queries), len(documents)))
	}
	var scores []float64
	for i, document := range documents {
		if b.err != nil {
			return nil
		}
		query := queries[min(i, len(queries)-1)]
		b.addPrompt(quote(query + "\n" + document))
		var cosine float64
		left, right := b.vector(query), b.vector(document)
		for j := range left {
			cosine += float64(left[j] * right[j])
		}
		scores = append(scores, min(cosine, 1))
	}
	return scores
}

// vector embeds text without the engine.
func (b *batch) vector(text string) []float32 {
	req, err := scan(openai.Completion, fmt.Appendf(nil, `{"prompt":%s,"add_special_tokens":false}`, quote(text)))
	if err == nil {
		err = b.server.encode(b.call, req)
	}
	b.fail(err)
	return embed(b.call.tokens, b.dimensions)
}
