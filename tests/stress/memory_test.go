//go:build bench && linux

package stress

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/config"
)

// BenchmarkStalledReaders has clients take the head of a long answer and no more, from an engine that takes no time.
func BenchmarkStalledReaders(b *testing.B) {
	b.Run("http1", func(b *testing.B) { stallReaders(b, false) })
	b.Run("http2", func(b *testing.B) { stallReaders(b, true) })
}

func stallReaders(b *testing.B, http2 bool) {
	const limitMB = 30
	clients, protocol, settings := scaled(20), "HTTP/1.1", ""
	if http2 {
		protocol, settings = "HTTP/2.0", "upstream: {http2: true}"
	}
	s := newSheet(b, "%d clients stop reading, with %s on both sides", clients, protocol)
	engines := startEngines(b, 1, "--zero-latency --max-model-len 262144 --num-gpu-blocks-override 262144")
	g, c := startGateway(b, engines, settings), newClient(b, http2)
	idle := g.residentMB()

	request := chat{promptTokens: 100, answerTokens: 150_000, stream: true}
	responses := make([]*http.Response, clients)
	for i := range responses {
		request.seed = i
		resp, err := c.post(b.Context(), g.url, bytes.NewReader(request.body()))
		if err != nil {
			b.Fatal(err)
		}
		defer resp.Body.Close()
		if responses[i] = resp; resp.Proto != protocol {
			b.Fatalf("the gateway spoke %s", resp.Proto)
		}
	}
	// A gateway that went on reading from the engine would be busy, so the wait is for it to rest.
	if !within(45*time.Second, func() bool {
		finished, before := record(engines...).Finished, g.cpu()
		time.Sleep(time.Second)
		return int(finished) == clients && g.cpu()-before < 20*time.Millisecond
	}) {
		b.Errorf("the streams did not come to rest: the engine has %+v", record(engines...))
	}
	held, inKernel, inFlight := g.peakMB()-idle, g.queuedMB(), g.total().InFlight
	resumed := request.read(responses[0], nil)

	s.exactly("streams still open once the engine had made every token", inFlight, clients)
	s.atMost("MB of peak memory above the idle gateway's", held, limitMB)
	s.note("baseline: MB of the idle gateway", idle)
	s.atLeast("baseline: MB in the answers", float64(clients*resumed.bytes)/mb, 10*limitMB**scale)
	s.note("MB in the kernel's buffers of the gateway's sockets", inKernel)
	s.none("faults in the answer of a client that read on", []error{resumed.err})
}

// BenchmarkDistinctPrompts sends prompts that share nothing, each from a new user. The first fifth of them fills the
// index and the tokenizer's cache, and the second is the baseline.
func BenchmarkDistinctPrompts(b *testing.B) {
	b.Run("content", func(b *testing.B) { sendDistinct(b, 35_000, 1, "content", "") })
	b.Run("tokens", func(b *testing.B) { sendDistinct(b, 100_000, 3, "tokens", "tokenizer: {default: 'builtin:sim'}") })
}

func sendDistinct(b *testing.B, total, replicas int, keys, settings string) {
	const fifths, samples, promptTokens = 5, 20, 300
	batch := scaled(total / fifths / samples)
	prompts := fifths * samples * batch
	s := newSheet(b, "%d distinct prompts of %d tokens, keyed by %s", prompts, promptTokens, keys)
	engines := startEngines(b, replicas, "--zero-latency")
	g, c := startGateway(b, engines, settings), newClient(b, false)
	idle := g.residentMB()

	errs := make([]error, prompts)
	var medians, simulators [fifths]float64
	for fifth := range fifths {
		var resident []float64
		for sample := range samples {
			first := (fifth*samples + sample) * batch
			spread(batch, 16, func(i int) {
				errs[first+i] = c.send(b.Context(), g.url, chat{seed: first + i, promptTokens: promptTokens, answerTokens: 1}, nil).err
			})
			resident = append(resident, g.residentMB())
		}
		medians[fifth], simulators[fifth] = quantile(resident, 0.5), engines[0].peakMB()
	}
	var list struct{ Models []struct{ Keys string } }
	if ask(b, http.MethodGet, g.admin+"/admin/models", &list); len(list.Models) != 1 || list.Models[0].Keys != keys {
		b.Errorf("the models are %+v, want one keyed by %s", list.Models, keys)
	}

	s.exactly("prompts that the engines answered", int(record(engines...).Finished), prompts)
	s.none("failed requests", errs)
	s.note("MB of the idle gateway", idle)
	for fifth, median := range medians {
		s.note(fmt.Sprint("median MB during fifth ", fifth+1), median)
	}
	s.atMost("the last fifth's memory over the second's", medians[fifths-1]/medians[1], 1.1)
	s.atMost("MB by which a simulator's peak grew between the two", simulators[fifths-1]-simulators[1], 20)
	page := g.metrics()
	s.atMost("blocks in the index over the engines' capacity", page.sum("replica_index_blocks")/page.sum("replica_index_capacity_blocks"), 1)
}

// BenchmarkLargeUploads sends images of three times the budget for bodies, all at once. A body is held until its answer
// begins, and the engine is slow to begin, so the budget fills.
func BenchmarkLargeUploads(b *testing.B) {
	b.Run("sized", func(b *testing.B) { upload(b, "with", func(body []byte) io.Reader { return bytes.NewReader(body) }) })
	b.Run("chunked", func(b *testing.B) {
		upload(b, "without", func(body []byte) io.Reader { return io.MultiReader(bytes.NewReader(body)) })
	})
}

func upload(b *testing.B, with string, reader func(body []byte) io.Reader) {
	const uploads = 48
	budget, settings := int(config.Default().Server.MaxBufferedBytes), ""
	if *scale < 1 {
		budget = scaled(budget)
		settings = fmt.Sprintf("server: {max_buffered_bytes: %d, max_body_bytes: %d}", budget, budget/8)
	}
	imageBytes := 3 * budget / uploads &^ 3
	s := newSheet(b, "%d uploads of %s MB at once, %s a Content-Length", uploads, number(float64(imageBytes)/mb), with)
	engines := startEngines(b, 1, "--prefill-fixed-ms 200")
	g, c := startGateway(b, engines, settings), newClient(b, false)
	idle := g.residentMB()

	body := imageBody(imageBytes)
	errs := make([]error, uploads)
	paced(uploads, 0, func(i int) {
		resp, err := c.post(b.Context(), g.url, reader(body))
		if errs[i] = err; err == nil {
			errs[i] = chat{answerTokens: 1}.read(resp, nil).err
		}
	})()
	held, budgetMB := g.peakMB()-idle, float64(budget)/mb

	s.none("failed uploads", errs)
	s.note("MB of peak memory above the idle gateway's", held)
	s.note("baseline: MB of server.max_buffered_bytes", budgetMB)
	s.note("baseline: MB offered", float64(uploads*len(body))/mb)
	s.atLeast("memory over the budget, as a sign that it was in use", held/budgetMB, 0.4)
	s.atMost("memory over the budget", held/budgetMB, 1.25)
}

// BenchmarkTinyChunks sends one body with a chunk for each byte, so six times as much crosses the socket.
func BenchmarkTinyChunks(b *testing.B) {
	size := scaled(8<<20) &^ 3
	s := newSheet(b, "A body of %s MB in chunks of one byte", number(float64(size)/mb))
	g := startGateway(b, startEngines(b, 1, "--zero-latency"), "")
	idle := g.residentMB()
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	out := bufio.NewWriterSize(conn, 64<<10)
	fmt.Fprintf(out, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n", chatPath)
	for _, char := range imageBody(size) {
		_, _ = out.Write([]byte{'1', '\r', '\n', char, '\r', '\n'}) // Flush reports it
	}
	fmt.Fprint(out, "0\r\n\r\n")
	if err := out.Flush(); err != nil {
		b.Fatal(err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		b.Fatal(err)
	}
	s.none("faults in the answer", []error{chat{answerTokens: 1}.read(resp, nil).err})
	s.atMost("MB of peak memory above the idle gateway's", g.peakMB()-idle, 10+4*float64(size)/mb)
}

func imageBody(imageBytes int) []byte {
	return fmt.Appendf(nil, `{"model":%q,"max_tokens":1,"messages":[{"role":"user","content":[`+
		`{"type":"image_url","image_url":{"url":"data:image/png;base64,%s"}}]}]}`, model, strings.Repeat("A", imageBytes))
}
