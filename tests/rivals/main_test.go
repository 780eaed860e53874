//go:build bench && linux

// Package rivals measures Inferrail beside the programs that a user would pick instead: nginx, vllm-router and smg.
// All are real processes on loopback, in front of the same simulated engines, and are sent the same requests.
//
// Each benchmark is one part of the comparison. It saves its figures in the folder that -out names, and the table and
// the charts there are rebuilt from all the parts that it holds. `make rivals` installs the programs and runs this.
package rivals

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

var (
	tokenizer = flag.String("tokenizer", "", "a model `directory`, such as Qwen3's")
	traces    = flag.String("traces", "", "the `directory` that holds coding_agent.jsonl.gz")
	tools     = flag.String("tools", "../../.cache", "the `directory` in which make installs the other programs")
	out       = flag.String("out", "../../bench/rivals", "the `directory` for the figures, the table and the charts")
	binary    = flag.String("binary", "", "the inferrail to measure; by default it is built from this tree")
	baseline  = flag.String("baseline", "", "another inferrail to measure, such as the one before a change")
	without   = flag.String("without", "", "`programs` to leave out, with commas")
	rounds    = flag.Int("rounds", 9, "how many turns each program gets where they take turns")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if err := prepareAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}

func prepareAndRun(m *testing.M) error {
	if *tokenizer == "" || *rounds < 1 {
		return errors.New("give a model directory in -tokenizer, and -rounds of 1 or more")
	}
	if *binary == "" {
		dir, err := os.MkdirTemp("", "inferrail-rivals")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		if *binary, err = build(dir); err != nil {
			return err
		}
	}
	m.Run() // the test binary exits with its status
	return writeReport(*out)
}

func build(dir string, flags ...string) (string, error) {
	file := filepath.Join(dir, "inferrail")
	cmd := exec.Command("go", slices.Concat([]string{"build", "-o", file}, flags, []string{"../../cmd/inferrail"})...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if printed, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building inferrail: %w: %s", err, printed)
	}
	return file, nil
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
