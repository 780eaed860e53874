//go:build bench && linux

package stress

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inferrail/inferrail/internal/sim/simserver"
)

const model = "m"

// process is a server that a benchmark started. It ends with the benchmark.
type process struct {
	b   *testing.B
	pid int
	url string
	// kill sends SIGKILL, and waits for the end.
	kill func()
}

// start runs the binary, and returns once it has printed a match of announcement, whose first group is its URL.
func start(b *testing.B, announcement string, args ...string) (p process, groups []string) {
	log, err := os.Create(filepath.Join(b.TempDir(), "stderr"))
	if err != nil {
		b.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(*binary, args...)
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // an interrupted run has no cleanup
	// The collector's settings would change what is measured.
	cmd.Env = append(os.Environ(), "GOGC=", "GOMEMLIMIT=")
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	kill := func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	b.Cleanup(kill)
	var printed []byte
	pattern := regexp.MustCompile(announcement)
	if !within(time.Minute, func() bool {
		printed, _ = os.ReadFile(log.Name())
		groups = pattern.FindStringSubmatch(string(printed))
		return groups != nil
	}) {
		b.Fatalf("inferrail %s did not start: %s", args[0], printed)
	}
	return process{b, cmd.Process.Pid, groups[1], kill}, groups
}

// ask makes a request that must succeed, and decodes its answer.
func ask(b *testing.B, method, url string, into any) {
	b.Helper()
	req, err := http.NewRequest(method, url, nil)
	if err != nil {
		b.Fatal(err)
	}
	resp, err := (&http.Client{Timeout: time.Minute}).Do(req)
	if err != nil {
		b.Fatal(err)
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(into); err != nil || resp.StatusCode != http.StatusOK {
		b.Fatalf("%s %s: status %d: %v", method, url, resp.StatusCode, err)
	}
}

// call returns a request's status and body. It may be used from any goroutine.
func (c *client) call(method, url, body string) (status int, text []byte, err error) {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	text, err = io.ReadAll(resp.Body)
	return resp.StatusCode, text, err
}

// succeed is call for a request whose status must be 200.
func (c *client) succeed(method, url, body string) ([]byte, error) {
	status, text, err := c.call(method, url, body)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s %s: status %d: %.300s", method, url, status, text)
	}
	return text, err
}

// run returns what a command of the binary prints, and the CPU time that it took.
func run(b *testing.B, stdin string, args ...string) (string, time.Duration) {
	cmd := exec.Command(*binary, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok && len(out) == 0 {
		b.Fatalf("inferrail %s: %v: %s", args[0], err, failure.Stderr)
	} else if err != nil && !ok {
		b.Fatal(err)
	}
	return string(out), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

type engine struct{ process }

func (e engine) setFault(name string, on bool) {
	ask(e.b, map[bool]string{true: http.MethodPut, false: http.MethodDelete}[on], e.url+"/sim/faults/"+name, new(any))
}

// inTurn is round robin over the engines.
func inTurn(engines []engine) func(i int) string {
	return func(i int) string { return engines[i%len(engines)].url }
}

// startEngines takes the simulator's flags as one would type them.
func startEngines(b *testing.B, n int, flags string) (engines []engine) {
	for range n {
		p, _ := start(b, `at (http://\S+)\n`, append([]string{"sim", "--port", "0", "--model", model}, strings.Fields(flags)...)...)
		engines = append(engines, engine{p})
	}
	return engines
}

// id is the gateway's name for the engine.
func (e engine) id() string { return strings.TrimPrefix(e.url, "http://") }

// record is the sum of the engines' own counts.
func record(engines ...engine) (sum simserver.Record) {
	for _, e := range engines {
		var r simserver.Record
		ask(e.b, http.MethodGet, e.url+"/sim/record", &r)
		sum.Received += r.Received
		sum.Begun += r.Begun
		sum.Finished += r.Finished
		sum.Aborted += r.Aborted
		sum.Running += r.Running
		sum.Waiting += r.Waiting
	}
	return sum
}

type gateway struct {
	process
	admin string
}

// startGateway returns once every engine is healthy. Every setting but the ports and those in config is the default.
func startGateway(b *testing.B, engines []engine, config string) gateway {
	args := []string{"serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
	if config != "" {
		file := filepath.Join(b.TempDir(), "inferrail.yaml")
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			b.Fatal(err)
		}
		args = append(args, "--config", file)
	}
	for _, e := range engines {
		args = append(args, e.url)
	}
	p, groups := start(b, `listening.* url=(\S+) admin=(\S+)\n`, args...)
	g := gateway{p, groups[2]}
	if !within(time.Minute, func() bool { return g.count(func(r replica) bool { return r.Healthy }) == len(engines) }) {
		b.Fatalf("not every engine became healthy: %+v", g.replicas())
	}
	return g
}

func (g gateway) at(int) string { return g.url }

type replica struct {
	ID         string
	Healthy    bool
	State      string
	InFlight   int `json:"in_flight"`
	Waiting    int
	QueuedSecs float64 `json:"queued_secs"`
	Load       struct {
		Fresh                     bool
		AgeSecs                   float64 `json:"age_secs"`
		Running, Waiting, Outside int
	}
}

func (g gateway) replicas() []replica {
	var list struct{ Replicas []replica }
	ask(g.b, http.MethodGet, g.admin+"/admin/replicas", &list)
	return list.Replicas
}

// replica returns the zero value for an engine that the gateway does not list.
func (g gateway) replica(e engine) replica {
	list := append(g.replicas(), replica{ID: e.id()})
	return list[slices.IndexFunc(list, func(r replica) bool { return r.ID == e.id() })]
}

func (g gateway) count(matches func(replica) bool) int {
	return len(slices.DeleteFunc(g.replicas(), func(r replica) bool { return !matches(r) }))
}

// total is the sum of the replicas' counters.
func (g gateway) total() (sum replica) {
	for _, r := range g.replicas() {
		sum.InFlight += r.InFlight
		sum.Waiting += r.Waiting
	}
	return sum
}
