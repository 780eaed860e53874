package cli_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/bench/profile"
	"github.com/inferrail/inferrail/internal/cli"
	"github.com/inferrail/inferrail/internal/sim/engine"
	"github.com/inferrail/inferrail/internal/sim/simserver"
)

// Prefill is timed on the simulator's own timeline, so the fit does not depend on how busy this machine is.
func TestCalibrateWritesAProfileOverRealSockets(t *testing.T) {
	config := simserver.DefaultConfig()
	want := engine.Latency{PrefillToken: 4 * time.Microsecond, PrefillPairNanos: 2, PrefillFixed: time.Millisecond, DecodeToken: time.Millisecond}
	config.Engine.Latency = want
	sim, err := simserver.New(config)
	if err != nil {
		t.Fatal(err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error, 1)
	go func() { served <- sim.Serve(t.Context(), l) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})

	out := filepath.Join(t.TempDir(), "engine.yaml")
	calibrate := func(args ...string) (status int, stdout, stderr string) {
		var o, e strings.Builder
		args = append([]string{"calibrate", "--url", l.Addr().String(), "--max-prompt-tokens", "1024", "--rounds", "1"}, args...)
		return cli.Run(t.Context(), args, nil, &o, &e), o.String(), e.String()
	}
	status, stdout, stderr := calibrate("--out", out, "--seed", "7")
	p, err := profile.Load(out)
	if status != 0 || err != nil || !strings.HasPrefix(stdout, "cost_model:\n") {
		t.Fatalf("status %d, %v\n%s%s", status, err, stdout, stderr)
	}
	if got, want := p.Engine.Latency.Prefill(900, 100), want.Prefill(900, 100); (got - want).Abs() > want/100 {
		t.Errorf("the profile prices a prompt at %v, and the engine takes %v", got, want)
	}

	// A run that fails leaves the last result alone.
	before, _ := os.ReadFile(out)
	status, _, stderr = calibrate("--out", out, "--seed", "7")
	if after, _ := os.ReadFile(out); status != 1 || !strings.Contains(stderr, "seed 7: leave --seed out") || string(after) != string(before) {
		t.Errorf("with a used seed: status %d, file %q\n%s", status, after, stderr)
	}

	// With no seed the prompts are new, and with no --out the file goes to stdout.
	status, stdout, stderr = calibrate()
	if _, err := profile.Parse([]byte(stdout)); status != 0 || err != nil {
		t.Errorf("status %d, %v\n%s%s", status, err, stdout, stderr)
	}
}
