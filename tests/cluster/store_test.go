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
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/inferrail/inferrail/tests/rig"
)

// store is a real server, which keeps nothing on disk.
type store struct {
	t         testing.TB
	host, dir string
	port      string
	args      []string
	process   *exec.Cmd
}

func newStore(t testing.TB, args ...string) *store {
	s, free := &store{t: t, dir: t.TempDir(), args: args}, rig.Listen(t, rig.OwnHost()+":0")
	defer free.Close()
	s.host, s.port, _ = net.SplitHostPort(free.Addr().String())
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
	rig.Until(s.t, func() error {
		conn, err := net.Dial("tcp", s.address())
		if err != nil {
			said, _ := os.ReadFile(log)
			return fmt.Errorf("the store does not listen: %w, and it logged:\n%s", err, said)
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

func (s *store) signal(signal syscall.Signal) { rig.Must(s.t, s.process.Process.Signal(signal)) }

// do runs one command that must succeed, on a store without a password.
func (s *store) do(args ...any) *redis.Cmd {
	s.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.address(), ReadTimeout: rig.Patience})
	defer client.Close()
	result := client.Do(context.Background(), args...)
	rig.Must(s.t, result.Err())
	return result
}
