//go:build unix

package probe

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const servePageVariable = "INFERRAIL_BENCH_SERVE_PAGE"

// fullPage is vllmPage among enough histogram buckets to make it the size of a real one.
func fullPage() []byte {
	page := []byte(vllmPage)
	for i := 0; len(page) < 55_000; i++ {
		page = fmt.Appendf(page, "vllm:request_phase_%d_seconds_bucket{engine=\"0\",le=\"%d.0\",model_name=\"Qwen/Qwen3-8B\"} %d.0\n", i/21, i%21, i)
	}
	return page
}

// servePage is the other end of BenchmarkScrape. It prints its address, and serves until its input ends.
func servePage() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	page := fullPage()
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:errcheck // It ends with the process.
		w.Header().Set("Content-Length", strconv.Itoa(len(page)))
		_, _ = w.Write(page)
	}))
	_, _ = io.WriteString(os.Stdout, listener.Addr().String()+"\n")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startPageServer runs servePage in another process, so that its CPU time is not counted.
func startPageServer(b *testing.B) (address string) {
	cmd := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkScrape$")
	cmd.Env = append(os.Environ(), servePageVariable+"=1")
	out, err := cmd.StdoutPipe()
	if err == nil {
		_, err = cmd.StdinPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() }) // The context has killed it.
	if address, err = bufio.NewReader(out).ReadString('\n'); err != nil {
		b.Fatal(err)
	}
	return strings.TrimSpace(address)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkScrape gives the CPU time of one scrape of a 55 KB page, beside three baselines: the bytes taken from a
// socket and ignored, the same scrape over http.Transport, and that with Prometheus's parser.
func BenchmarkScrape(b *testing.B) {
	if os.Getenv(servePageVariable) != "" {
		servePage()
		return
	}
	address := startPageServer(b)
	measure := func(name string, scrape func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			start := cpuTime(b)
			for b.Loop() {
				if err := scrape(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N), "cpu-ns/op")
		})
	}

	conn, err := net.Dial("tcp", address)
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	request, buffer, pageBytes := []byte("GET /metrics HTTP/1.1\r\nHost: e\r\n\r\n"), make([]byte, 64<<10), len(fullPage())
	measure("socket", func() error {
		_, err := conn.Write(request)
		for n, want := 0, len(buffer); n < want && err == nil; {
			var more int
			more, err = conn.Read(buffer[n:])
			n += more
			if head := bytes.Index(buffer[:n], []byte("\r\n\r\n")); head >= 0 {
				want = head + 4 + pageBytes
			}
		}
		return err
	})

	c := &Client{URL: "http://" + address, HTTP: NewHTTPClient(Options{})}
	defer c.HTTP.Transport.(*getter).CloseIdleConnections()
	load := func() error {
		ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
		defer cancel()
		_, err := c.Load(ctx)
		return err
	}
	measure("Load", load)
	c.HTTP.Transport = c.HTTP.Transport.(*getter).general
	measure("Load over http.Transport", load)
	measure("expfmt", func() error {
		resp, err := c.get(b.Context(), metricsPath, "text/plain")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		parser := expfmt.NewTextParser(model.UTF8Validation)
		_, err = parser.TextToMetricFamilies(resp.Body)
		return err
	})
}

func BenchmarkParseLoad(b *testing.B) {
	page := fullPage()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := parseLoad(page); err != nil {
			b.Fatal(err)
		}
	}
}
