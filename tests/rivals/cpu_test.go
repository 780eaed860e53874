//go:build bench && linux

package rivals

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

const (
	clients      = 16
	answerTokens = 16
	// instant engines leave the proxies as busy as two cores allow.
	instant = "--zero-latency --max-model-len 131072 --num-gpu-blocks-override 131072"
)

// takeTurns has each entrant serve the same requests, round after round, so that a change in the machine's speed meets
// them all alike. It notes the CPU that each used, in microseconds for each of units. A round's opening is not measured,
// nor are the first two rounds, in which heaps grow to their working size.
func takeTurns(b *testing.B, s *sheet, row string, all []entrant, units int, next func() (opening, measured [][]request)) {
	c := newClient(b)
	const warmUp = 2
	for round := range warmUp + *rounds {
		opening, measured := next()
		for turn := range all {
			e := all[(round+turn)%len(all)] // whoever goes first finds the engines' caches cold
			c.sendAll(b, e, opening)
			before := e.cpu()
			if c.sendAll(b, e, measured); round >= warmUp {
				s.add(row, e, float64((e.cpu()-before).Microseconds())/float64(units))
			}
		}
	}
}

// chats returns a maker of chats of about that many tokens, each one of 8 system prompts and a new question.
func chats(w *writer, tokens int) func() request {
	var systems [8]string
	for i := range systems {
		systems[i] = w.prose(tokens - 60)
	}
	return func() request {
		return request{[]string{systems[w.random.IntN(len(systems))], w.prose(50)}, tokens, answerTokens, false}
	}
}

func takeTurnsAtChats(b *testing.B, s *sheet, row string, all []entrant) {
	const each = 100
	next := chats(newWriter(b), 8000)
	takeTurns(b, s, row, all, clients*each, func() (_, measured [][]request) {
		measured = make([][]request, clients)
		for i := range clients * each {
			measured[i%clients] = append(measured[i%clients], next())
		}
		return nil, measured
	})
}

// BenchmarkChat is the CPU for a chat whose system prompt is known.
func BenchmarkChat(b *testing.B) {
	takeTurnsAtChats(b, newSheet(b), rowChat, startField(b, startEngines(b, 3, instant)))
}

// BenchmarkTurn is the CPU for one more turn of a conversation of 100 turns and 100,000 tokens. Each round has new
// conversations, and each request adds an answer and a question to the one before it.
func BenchmarkTurn(b *testing.B) {
	const turns = 20
	s, w := newSheet(b), newWriter(b)
	takeTurns(b, s, rowTurn, startField(b, startEngines(b, 3, instant)), clients*turns, func() (opening, measured [][]request) {
		for range clients {
			messages := []string{w.prose(1000), w.prose(300)}
			for range 100 {
				messages = append(messages, w.prose(665), w.prose(300))
			}
			var all []request
			for range 1 + turns {
				all = append(all, request{slices.Clone(messages), 100_000, answerTokens, false})
				messages = append(messages, w.prose(60), w.prose(40))
			}
			opening, measured = append(opening, all[:1]), append(measured, all[1:])
		}
		return opening, measured
	})
}

// BenchmarkChunk is the CPU for each event of streams that are under way, from engines that take a step every 20 ms.
func BenchmarkChunk(b *testing.B) {
	const streams = 192
	s, w := newSheet(b), newWriter(b)
	all := startField(b, startEngines(b, 3, "--prefill-fixed-ms 0.1 --prefill-token-us 2 --decode-seq-us 0 --num-gpu-blocks-override 131072"))
	for range *rounds {
		requests := longAnswers(w, streams, 10_000)
		for _, e := range all {
			open := holdOpen(b, e, requests)
			cpu, events := e.cpu(), open.events.Load()
			time.Sleep(1500 * time.Millisecond)
			s.add(rowChunk, e, float64((e.cpu()-cpu).Microseconds())/float64(open.events.Load()-events))
			open.hangUp()
		}
	}
}

// BenchmarkTelemetry is BenchmarkChat for Inferrail with every observer on, and with none.
func BenchmarkTelemetry(b *testing.B) {
	const everything = `routing: {shadow: [cost_model, kv_aware, prefix_hash, least_request, p2c, round_robin]}
observability: {decision_log: {path: decisions.jsonl, sample_rate: 1}}`
	s, engines := newSheet(b), startEngines(b, 3, instant)
	takeTurnsAtChats(b, s, rowTelemetry, []entrant{
		{startInferrail(b, buildUnwatched(b), engines, ""), inferrail, chat, "with no observer"},
		{startInferrail(b, *binary, engines, ""), inferrail, chat, "with metrics, the default"},
		{startInferrail(b, *binary, engines, everything), inferrail, chat, "with metrics, a full decision log and six shadows"},
	})
}

// buildUnwatched builds the binary with an empty list of observers, which no setting gives.
func buildUnwatched(b *testing.B) string {
	dir := b.TempDir()
	list, empty, overlay := "../../internal/server/telemetry.go", filepath.Join(dir, "empty.go"), filepath.Join(dir, "overlay.json")
	must(b, errors.Join(
		os.WriteFile(empty, []byte("package server\nfunc (s *Server) telemetry() []func() error { return nil }"), 0o600),
		os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, list, empty), 0o600),
	))
	file, err := build(dir, "-overlay", overlay)
	must(b, err)
	return file
}
