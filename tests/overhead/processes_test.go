//go:build bench

package overhead

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// process is a server that the benchmark started.
type process struct {
	pid  int
	addr string
}

func build(b *testing.B, flags ...string) (binary string) {
	binary = filepath.Join(b.TempDir(), "inferrail")
	cmd := exec.Command("go", slices.Concat([]string{"build", "-o", binary}, flags, []string{"../../cmd/inferrail"})...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return binary
}

// buildUnwatched builds the binary with an empty list of observers, which no setting gives.
func buildUnwatched(b *testing.B) (binary string) {
	dir := b.TempDir()
	list, empty, overlay := "../../internal/server/telemetry.go", filepath.Join(dir, "empty.go"), filepath.Join(dir, "overlay.json")
	if err := errors.Join(
		os.WriteFile(empty, []byte("package server\nfunc (s *Server) telemetry() []func() error { return nil }"), 0o600),
		os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, list, empty), 0o600),
	); err != nil {
		b.Fatal(err)
	}
	return build(b, "-overlay", overlay)
}

func freeAddr(b *testing.B) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// start runs a command, and returns once it lists models at addr.
func start(b *testing.B, addr, command string, args ...string) process {
	cmd := exec.Command(command, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	stop := func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	b.Cleanup(stop)
	client := http.Client{Timeout: time.Minute}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if resp, err := client.Get("http://" + addr + "/v1/models"); err == nil {
			resp.Body.Close()
			return process{cmd.Process.Pid, addr}
		}
	}
	stop()
	b.Fatalf("%s did not start: %s", command, &stderr)
	return process{}
}

// startNginx runs one nginx process at its cheapest: no log, no body on disk, and connections kept open both ways.
func startNginx(b *testing.B, engines []string) process {
	dir, addr := b.TempDir(), freeAddr(b)
	conf := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	client_body_buffer_size 128k;
	keepalive_requests 10000000;
	upstream engines { server %s; keepalive 64; keepalive_requests 10000000; keepalive_timeout 4s; }
	server {
		listen %s;
		location / { proxy_pass http://engines; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }
	}
}`, strings.Join(engines, "; server "), addr)
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(conf), 0o600); err != nil {
		b.Fatal(err)
	}
	return start(b, addr, "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
}

// cpu is the time that all of the process's threads have run, in user and kernel mode. It needs Linux.
func (p process) cpu(b *testing.B) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.pid))
	for _, path := range threads {
		var nanos int64
		if stat, err := os.ReadFile(path); err == nil {
			_, _ = fmt.Sscan(string(stat), &nanos)
		}
		total += time.Duration(nanos)
	}
	if total == 0 {
		b.Fatal("cannot read CPU time from /proc")
	}
	return total
}
