//go:build unix

package kvevent_test

import (
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/tinylib/msgp/msgp"

	"github.com/inferrail/inferrail/internal/wire/kvevent"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkDecode runs beside msgp's decoding of the same payloads into maps and slices.
func BenchmarkDecode(b *testing.B) {
	const blocks = 512
	rng := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		name  string
		form  kvevent.Form
		batch func() *kvevent.Batch
	}{
		{"prefill", kvevent.VLLM, func() *kvevent.Batch { return stores(rng, blocks, 64, 16) }},
		{"one-block-stores", kvevent.VLLM, func() *kvevent.Batch { return stores(rng, blocks, 1, 16) }},
		{"removals", kvevent.VLLM, func() *kvevent.Batch { return removals(rng, blocks) }},
		{"array-removals", kvevent.VLLMArrays, func() *kvevent.Batch { return removals(rng, blocks) }},
		{"one-token-pages", kvevent.SGLang, func() *kvevent.Batch { return stores(rng, blocks, blocks, 1) }},
	} {
		// Enough of them that the branch predictor cannot learn the tokens.
		payloads := make([][]byte, 64)
		for i := range payloads {
			payloads[i] = kvevent.Encoder{Form: c.form}.Append(nil, c.batch())
		}
		measure := func(name string, decode func([]byte) error) {
			b.Run(c.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				start := cpuTime()
				for i := 0; b.Loop(); i++ {
					if err := decode(payloads[i%len(payloads)]); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(cpuTime()-start)/float64(b.N*blocks), "cpu-ns/block")
			})
		}
		var d kvevent.Decoder
		measure("ours", func(p []byte) error { _, err := d.Decode(p); return err })
		measure("msgp", func(p []byte) error { _, _, err := msgp.ReadIntfBytes(p); return err })
	}
}
