package workload

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// A seed has one stream of random numbers for each purpose, so that drawing more from one never shifts another.
const (
	arrivalStream = iota + 1
	libraryStream
	requestStream
	jitterStream
)

// span is a uniform range of whole numbers, both ends included.
type span struct{ low, high int }

func (s span) draw(r *rand.Rand) int { return s.low + r.IntN(s.high-s.low+1) }

// shape is a synthetic workload: either conversations, or requests that stand alone, each of one of its forms.
type shape struct {
	name     string
	forms    []form // equally likely
	dialogue *dialogue
	arrivals arrivals
}

// form is a kind of request: what it takes from each library, and then a question of its own.
type form struct {
	libraries        []library
	question, output span
}

// library is a set of texts that requests share.
type library struct {
	role   Role
	size   int
	tokens span
	picks  span    // how many different ones a request takes
	zipf   float64 // the exponent of their popularity; 0 is even
}

func shapes() []shape {
	system := func(size int, tokens span, zipf float64) library {
		return library{role: System, size: size, tokens: tokens, picks: span{1, 1}, zipf: zipf}
	}
	prompts := func(zipf float64) form {
		return form{[]library{system(32, span{2000, 8000}, zipf)}, span{50, 500}, span{16, 64}}
	}
	documents := library{role: User, size: 2000, tokens: span{300, 1100}, picks: span{1, 4}, zipf: 1}
	unshared := form{nil, span{500, 2600}, span{32, 96}}
	return []shape{
		{name: "w1", forms: []form{prompts(0)}},
		{name: "w2", dialogue: &dialogue{
			shared: 100, minGap: 10 * time.Second, maxGap: 20 * time.Second,
			script: randomScript(span{4, 10}, span{40, 240}, span{48, 144}),
		}},
		{name: "w3", dialogue: &dialogue{
			shared: 3000, minGap: 3 * time.Second, maxGap: 7 * time.Second,
			script: randomScript(span{10, 20}, span{300, 1300}, span{32, 96}),
		}},
		{name: "w4", forms: []form{{[]library{system(1, span{200, 200}, 0), documents}, span{30, 100}, span{32, 96}}}},
		{name: "w5", forms: []form{{[]library{system(1, span{3000, 3000}, 0)}, span{30, 200}, span{4, 32}}}},
		{name: "w6", forms: []form{unshared}},
		{name: "w8", forms: []form{prompts(0)}, arrivals: arrivals{cv: defaultCV, diurnal: true}},
		{name: "mix", forms: []form{prompts(0), unshared}},
		{name: "hot", forms: []form{prompts(1.1)}},
	}
}

func (s shape) generate(a arrivals, count int, length time.Duration, seed uint64) []Request {
	stock := rand.New(rand.NewPCG(seed, libraryStream))
	shelves := make([][]shelf, len(s.forms))
	for i, f := range s.forms {
		for _, l := range f.libraries {
			shelves[i] = append(shelves[i], l.fill(stock))
		}
	}

	r := rand.New(rand.NewPCG(seed, requestStream))
	requests := make([]Request, count)
	var store segmentStore
	var prompt []Segment
	for i, at := range a.times(count, length, seed) {
		form := r.IntN(len(s.forms))
		prompt = prompt[:0]
		for j := range shelves[form] {
			prompt = shelves[form][j].appendPicks(prompt, r)
		}
		prompt = append(prompt, newSegment(User, r.Uint64(), s.forms[form].question.draw(r)))
		output := newSegment(Assistant, r.Uint64(), s.forms[form].output.draw(r))
		requests[i] = Request{At: at, Prompt: store.keep(prompt), Output: output}
	}
	return requests
}

// shelf is a library's texts for one seed.
type shelf struct {
	picks   span
	texts   []Segment
	weights []float64 // cumulative
}

func (l library) fill(r *rand.Rand) shelf {
	s := shelf{picks: l.picks, texts: make([]Segment, l.size), weights: make([]float64, l.size)}
	total := 0.0
	for i := range l.size {
		total += math.Pow(float64(i+1), -l.zipf)
		s.texts[i], s.weights[i] = newSegment(l.role, r.Uint64(), l.tokens.draw(r)), total
	}
	return s
}

func (s *shelf) appendPicks(prompt []Segment, r *rand.Rand) []Segment {
	for want := len(prompt) + s.picks.draw(r); len(prompt) < want; {
		i, _ := slices.BinarySearch(s.weights, r.Float64()*s.weights[len(s.weights)-1])
		if !slices.Contains(prompt, s.texts[i]) {
			prompt = append(prompt, s.texts[i])
		}
	}
	return prompt
}

// segmentStore keeps many short prompts in few allocations.
type segmentStore struct{ free []Segment }

// keep returns a copy with no spare capacity, so that appending to one prompt cannot change another.
func (s *segmentStore) keep(prompt []Segment) []Segment {
	const chunk = 4096
	n := len(prompt)
	if n > chunk/8 {
		return slices.Clip(slices.Clone(prompt))
	}
	if n > len(s.free) {
		s.free = make([]Segment, chunk)
	}
	kept := s.free[:n:n]
	s.free = s.free[n:]
	copy(kept, prompt)
	return kept
}
