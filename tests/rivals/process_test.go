//go:build bench && linux

package rivals

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/inferrail/inferrail/internal/feed/probe"
)

const model = "m"

// process is a server that a benchmark started. It ends with the benchmark, unless it is stopped sooner.
type process struct {
	b    *testing.B
	pid  int
	url  string
	stop func()
}

// command runs in a folder of its own, without the collector's settings and without the network's hubs.
func command(b *testing.B, program string, args ...string) *exec.Cmd {
	program, err := filepath.Abs(program)
	must(b, err)
	cmd := exec.CommandContext(b.Context(), program, args...)
	cmd.Dir = b.TempDir()
	cmd.Env = append(os.Environ(), "GOGC=", "GOMEMLIMIT=", "HF_HUB_OFFLINE=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // an interrupted run has no cleanup
	return cmd
}

// start returns once a GET of path on that port succeeds.
func start(b *testing.B, port, path, program string, args ...string) process {
	cmd := command(b, program, args...)
	log, err := os.Create(filepath.Join(cmd.Dir, "log"))
	must(b, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	must(b, cmd.Start())
	p := process{b, cmd.Process.Pid, "http://127.0.0.1:" + port, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}}
	b.Cleanup(p.stop)
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if resp, err := client.Get(p.url + path); err == nil {
			if resp.Body.Close(); resp.StatusCode == http.StatusOK {
				return p
			}
		}
	}
	printed, _ := os.ReadFile(log.Name())
	b.Fatalf("%s did not start: %s", program, printed)
	return process{}
}

func freePort(b *testing.B) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

// startEngines takes the simulator's flags as one would type them.
func startEngines(b *testing.B, n int, flags string) (engines []process) {
	for range n {
		port := freePort(b)
		args := append([]string{"sim", "--port", port, "--model", model, "--tokenizer", *tokenizer}, strings.Fields(flags)...)
		engines = append(engines, start(b, port, "/health", *binary, args...))
	}
	return engines
}

func urls(servers []process) (list []string) {
	for _, s := range servers {
		list = append(list, s.url)
	}
	return list
}

func (p process) probe() *probe.Client {
	return &probe.Client{URL: p.url, HTTP: &newClient(p.b).Client}
}

// cpu is the time that the process's threads have run, in user and kernel mode, those that have ended included.
func (p process) cpu() time.Duration {
	var t unix.Timespec
	must(p.b, unix.ClockGettime(int32(^p.pid<<3|2), &t)) // the clock that clock_getcpuclockid(3) names
	return time.Duration(t.Nano())
}

// memory returns a line of the process's status in bytes: VmRSS for what is resident, or VmHWM for its peak.
func (p process) memory(name string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	must(p.b, err)
	_, rest, _ := bytes.Cut(status, []byte(name+":"))
	var kibibytes float64
	_, err = fmt.Sscan(string(rest), &kibibytes)
	must(p.b, err)
	return kibibytes * 1024
}

// forgetPeak makes VmHWM start again from what is resident now.
func (p process) forgetPeak() {
	must(p.b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.pid), []byte("5"), 0o200))
}
