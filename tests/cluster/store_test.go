//go:build outside

package cluster_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

// store is a real server, which keeps nothing on disk.
type store struct {
	t         testing.TB
	host, dir string
	port      string
	args      []string
	process   *exec.Cmd
}

var stores atomic.Int32

// freeAddress gives each store a loopback address of its own where the system has them, so that no other socket can take
// its port while it is down.
func freeAddress(t testing.TB) (host, port string) {
	l, err := net.Listen("tcp", fmt.Sprintf("127.63.%d.%d:0", os.Getpid()%256, 1+stores.Add(1)%250))
	if err != nil {
		l = listen(t)
	}
	defer l.Close()
	host, port, _ = net.SplitHostPort(l.Addr().String())
	return host, port
}

func newStore(t testing.TB, args ...string) *store {
	s := &store{t: t, dir: t.TempDir(), args: args}
	s.host, s.port = freeAddress(t)
	t.Cleanup(s.kill)
	return s
}

func startStore(t testing.TB, args ...string) *store { return newStore(t, args...).start() }

func (s *store) address() string { return net.JoinHostPort(s.host, s.port) }

// config is the section of a gateway's config that names the store.
func (s *store) config() string {
	return fmt.Sprintf("cluster: {redis_url: 'redis://%s'}\n", s.address())
}

func (s *store) start() *store {
	s.t.Helper()
	log := filepath.Join(s.dir, "log")
	args := append([]string{"--bind", s.host, "--port", s.port, "--save", "", "--dir", s.dir, "--logfile", log, "--protected-mode", "no"}, s.args...)
	process := exec.Command(cmp.Or(os.Getenv("INFERRAIL_VALKEY"), "valkey-server"), args...)
	if err := process.Start(); err != nil {
		s.t.Fatalf("%v: run 'make test-cluster', or set INFERRAIL_VALKEY to a valkey-server or redis-server", err)
	}
	s.process = process
	eventually(s.t, "the store listens", func() error {
		conn, err := net.Dial("tcp", s.address())
		if err != nil {
			said, _ := os.ReadFile(log)
			return fmt.Errorf("%w, and it logged:\n%s", err, said)
		}
		return conn.Close()
	})
	return s
}

func (s *store) kill() {
	if s.process != nil {
		s.signal(syscall.SIGKILL)
		_ = s.process.Wait() // it reports the signal
		s.process = nil
	}
}

func (s *store) signal(signal syscall.Signal) { must(s.t, s.process.Process.Signal(signal)) }

// do runs one command that must succeed, on a store without a password.
func (s *store) do(args ...any) *redis.Cmd {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.address(), ReadTimeout: patience})
	defer client.Close()
	result := client.Do(context.Background(), args...)
	must(s.t, result.Err())
	return result
}
