package workload

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func mustLoad(t rapid.TB, spec Spec) *Source {
	t.Helper()
	source, err := Load(spec)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func generate(t *testing.T, name string, rate float64, count int) []Request {
	t.Helper()
	return mustLoad(t, Spec{Workload: name}).Generate(rate, count, 1)
}

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %.4g, want %.4g within %.2g", what, got, want, tolerance)
	}
}

// wantRange expects values to stay within a range and come close to both of its ends.
func wantRange(t *testing.T, what string, values []int, low, high int) {
	t.Helper()
	least, most, slack := slices.Min(values), slices.Max(values), (high-low)/8
	if least < low || least > low+slack || most > high || most < high-slack {
		t.Errorf("%s run from %d to %d, want %d to %d", what, least, most, low, high)
	}
}

func TestRequestsThatStandAloneHaveTheirShapes(t *testing.T) {
	for _, c := range []struct {
		name                     string
		systems                  int
		system, question, output span
	}{
		{"w1", 32, span{2000, 8000}, span{50, 500}, span{16, 64}},
		{"W8", 32, span{2000, 8000}, span{50, 500}, span{16, 64}},
		{"Hot", 32, span{2000, 8000}, span{50, 500}, span{16, 64}},
		{"w4", 1, span{200, 200}, span{30, 100}, span{32, 96}},
		{"w5", 1, span{3000, 3000}, span{30, 200}, span{4, 32}},
		{"w6", 0, span{}, span{500, 2600}, span{32, 96}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var systemTokens, questions, outputs []int
			systems, own := map[Segment]bool{}, map[uint64]bool{}
			requests := generate(t, c.name, 10, 4000)
			for _, r := range requests {
				if first := r.Prompt[0]; first.Role() == System {
					systems[first], systemTokens = true, append(systemTokens, first.Tokens)
				}
				question := r.Prompt[len(r.Prompt)-1]
				questions, outputs = append(questions, question.Tokens), append(outputs, r.Output.Tokens)
				own[question.ID], own[r.Output.ID] = true, true
			}
			if len(systems) != c.systems || len(own) != 2*len(requests) {
				t.Fatalf("%d system prompts and %d distinct questions and outputs", len(systems), len(own))
			}
			if c.systems > 0 {
				wantRange(t, "system prompts", systemTokens, c.system.low, c.system.high)
			}
			wantRange(t, "questions", questions, c.question.low, c.question.high)
			wantRange(t, "outputs", outputs, c.output.low, c.output.high)
		})
	}
}

func TestPopularity(t *testing.T) {
	const count = 20000
	topShare := func(name string, position int) float64 {
		counts, top := map[Segment]int{}, 0
		for _, r := range generate(t, name, 10, count) {
			counts[r.Prompt[position]]++
			top = max(top, counts[r.Prompt[position]])
		}
		return float64(top) / count
	}
	wantNear(t, "w1's top share", topShare("w1", 0), 1.0/32, 0.005)
	wantNear(t, "hot's top share", topShare("hot", 0), 1/3.524, 0.01) // the sum of k^-1.1 up to 32
	wantNear(t, "w4's top share", topShare("w4", 1), 1/8.178, 0.01)   // the sum of 1/k up to 2,000

	shared := 0
	for _, r := range generate(t, "mix", 10, count) {
		shared += len(r.Prompt) - 1
	}
	wantNear(t, "mix's share with a system prompt", float64(shared)/count, 0.5, 0.02)
}

func TestRetrievalTakesDifferentDocuments(t *testing.T) {
	var counts, tokens []int
	for _, r := range generate(t, "w4", 10, 2000) {
		documents := r.Prompt[1 : len(r.Prompt)-1]
		counts = append(counts, len(documents))
		for i, d := range documents {
			if tokens = append(tokens, d.Tokens); slices.Contains(documents[:i], d) {
				t.Fatalf("a document twice in %v", r.Prompt)
			}
		}
	}
	wantRange(t, "documents a request", counts, 1, 4)
	wantRange(t, "documents", tokens, 300, 1100)
}

func TestConversationsHaveTheirShapes(t *testing.T) {
	for _, c := range []struct {
		name                            string
		shared                          int
		turns, question, output, millis span
	}{
		{"w2", 100, span{4, 10}, span{40, 240}, span{48, 144}, span{10000, 20000}},
		{"w3", 3000, span{10, 20}, span{300, 1300}, span{32, 96}, span{3000, 7000}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var turns, questions, outputs, gaps []int
			last := map[int]Request{}
			requests := generate(t, c.name, 10, 10000)
			for _, r := range requests {
				if r.Prompt[0] != requests[0].Prompt[0] || r.Prompt[0].Tokens != c.shared {
					t.Fatalf("a prompt opens with %v", r.Prompt[0])
				}
				questions, outputs = append(questions, r.Prompt[len(r.Prompt)-1].Tokens), append(outputs, r.Output.Tokens)
				if previous, ok := last[r.Session]; ok {
					gaps = append(gaps, int((r.At - previous.At).Milliseconds()))
				}
				last[r.Session] = r
			}
			short := 0
			for _, r := range last {
				if n := len(r.Prompt) / 2; r.At > 900*time.Second {
					continue // it may have been cut by the end of the run
				} else if n < c.turns.low {
					short++
				} else {
					turns = append(turns, n)
				}
			}
			if short > 1 {
				t.Errorf("%d conversations are short, and only one may be, to make the count", short)
			}
			wantRange(t, "turns", turns, c.turns.low, c.turns.high)
			wantRange(t, "questions", questions, c.question.low, c.question.high)
			wantRange(t, "outputs", outputs, c.output.low, c.output.high)
			wantRange(t, "gaps", gaps, c.millis.low, c.millis.high)
		})
	}
}

// A run of 30 s is far shorter than a conversation, so starting from nothing would show at once.
func TestConversationsAreInSteadyStateThroughout(t *testing.T) {
	for name, meanPrompt := range map[string]float64{"w2": 1015, "w3": 10125} {
		var counts, tokens [5]float64
		for _, r := range generate(t, name, 2000, 60000) {
			counts[r.At/(6*time.Second)]++
			tokens[r.At/(6*time.Second)] += float64(r.PromptTokens())
		}
		for i := range counts {
			wantNear(t, name+"'s rate in a fifth of the run", counts[i]/6, 2000, 60)
			wantNear(t, name+"'s mean prompt in a fifth of the run", tokens[i]/counts[i], meanPrompt, 0.03*meanPrompt)
		}
	}
}

// checkRun tests what holds for the requests of every source.
func checkRun(t rapid.TB, requests []Request, repeatsOutputs bool) {
	t.Helper()
	last := map[int]Request{}
	for i, r := range requests {
		if r.At < 0 || i > 0 && r.At < requests[i-1].At {
			t.Fatalf("request %d is out of order, at %v", i, r.At)
		}
		if r.Output.Tokens < 1 || len(r.Prompt) == 0 || cap(r.Prompt) > len(r.Prompt) ||
			slices.ContainsFunc(r.Prompt, func(s Segment) bool { return s.Tokens < 1 }) {
			t.Fatalf("request %d is malformed: %+v", i, r)
		}
		previous, later := last[r.Session]
		switch {
		case !later && (r.Think != 0 || r.Session != 0 && r.Session != len(last)+1):
			t.Fatalf("request %d opens session %d after %d others, and thinks for %v", i, r.Session, len(last), r.Think)
		case later && r.Think != r.At-previous.At:
			t.Fatalf("request %d thinks for %v, %v after its previous turn", i, r.Think, r.At-previous.At)
		case later && repeatsOutputs && !slices.Equal(r.Prompt[:len(r.Prompt)-1], append(previous.Prompt, previous.Output)):
			t.Fatalf("request %d does not repeat its previous turn", i)
		}
		if r.Session != 0 {
			last[r.Session] = r
		}
	}
}

func TestEveryRunIsWellFormedAndRepeatable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := mustLoad(t, Spec{
			Workload: rapid.SampledFrom(Names()).Draw(t, "workload"),
			CV:       rapid.SampledFrom([]float64{0, minCV, 2, maxCV}).Draw(t, "cv"),
			Ramp:     rapid.SampledFrom([]string{"", "diurnal", "none"}).Draw(t, "ramp"),
		})
		rate, count := rapid.Float64Range(MinRate, MaxRate).Draw(t, "rate"), rapid.IntRange(1, 300).Draw(t, "count")
		seed := rapid.Uint64().Draw(t, "seed")
		requests := source.Generate(rate, count, seed)
		if len(requests) != count || requests[count-1].At.Seconds() > float64(count)/rate {
			t.Fatalf("%d requests, the last at %v", len(requests), requests[len(requests)-1].At)
		}
		checkRun(t, requests, true)
		if !reflect.DeepEqual(requests, source.Generate(rate, count, seed)) {
			t.Fatal("equal arguments gave different requests")
		}
		if reflect.DeepEqual(requests, source.Generate(rate, count, seed+1)) {
			t.Fatal("another seed gave the same requests")
		}
	})
}

func TestRateAndCountLeaveTheTextsAlone(t *testing.T) {
	for _, name := range []string{"w1", "w4", "mix", "w8"} {
		slow, fast := generate(t, name, 1, 200), generate(t, name, 90, 900)
		for i := range slow {
			if !slices.Equal(slow[i].Prompt, fast[i].Prompt) || slow[i].Output != fast[i].Output {
				t.Fatalf("%s: request %d differs", name, i)
			}
		}
	}
}

func TestBadSpecsAreExplained(t *testing.T) {
	for want, spec := range map[string]Spec{
		"name the traffic":          {},
		`no workload "w7"`:          {Workload: "w7"},
		"traffic of its own":        {Workload: "w1", Trace: "t"},
		"its own arrival times":     {Trace: "t", Ramp: "diurnal"},
		"block size must be":        {Trace: "t", BlockSize: -1},
		"there is no trace":         {Workload: "w1", BlockSize: 16},
		"replayed as w2":            {Workload: "w3", ShareGPT: "s"},
		`poisson or gamma, not "x"`: {Workload: "w1", Arrivals: "x"},
		"needs gamma":               {Workload: "w1", Arrivals: "poisson", CV: 2},
		"cv must be":                {Workload: "w1", CV: math.NaN()},
		"diurnal or none":           {Workload: "w1", Ramp: "daily"},
	} {
		if _, err := Load(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", spec, err, want)
		}
	}
}

func BenchmarkGenerate(b *testing.B) {
	for _, name := range Names() {
		b.Run(name, func(b *testing.B) {
			source := mustLoad(b, Spec{Workload: name})
			b.ReportAllocs()
			for b.Loop() {
				source.Generate(100, 60000, 1)
			}
		})
	}
}
