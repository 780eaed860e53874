//go:build bench && unix

// Command encode is Inferrail's side of ../bench.py. It loads the tokenizer in a directory, encodes each text of a
// JSON list once without a piece cache, and prints the CPU time that each step took and a checksum of the ids.
package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/inferrail/inferrail/internal/prompt/tokenizer"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: encode MODEL_DIR TEXTS_JSON")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(dir, textsPath string) error {
	data, err := os.ReadFile(textsPath)
	if err != nil {
		return err
	}
	var texts []string
	if err := json.Unmarshal(data, &texts); err != nil {
		return fmt.Errorf("%s: %w", textsPath, err)
	}
	start := cpuSeconds()
	t, err := tokenizer.LoadDir(dir)
	if err != nil {
		return err
	}
	runtime.GC() // the loader's garbage is charged to the loader
	loaded := cpuSeconds()
	encoded, each := make([][]uint32, len(texts)), make([]float64, len(texts))
	for i, text := range texts {
		began := cpuSeconds()
		if encoded[i], err = t.Encode(make([]uint32, 0, len(text)/3), []byte(text)); err != nil {
			return err
		}
		each[i] = cpuSeconds() - began
	}
	end := cpuSeconds()

	sum := crc32.NewIEEE()
	for _, ids := range encoded {
		if err := binary.Write(sum, binary.LittleEndian, ids); err != nil {
			return err
		}
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{
		"load": loaded - start, "encode": end - loaded, "each": each, "crc": sum.Sum32(),
	})
}

// cpuSeconds reads the clock that Python's time.process_time does.
func cpuSeconds() float64 {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now); err != nil {
		panic(err)
	}
	return float64(now.Nano()) / 1e9
}
