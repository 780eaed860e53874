//go:build bench && linux

package rivals

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The programs, by the names that the figures give them.
const (
	inferrail  = "Inferrail"
	nginx      = "nginx"
	vllmRouter = "vllm-router"
	smg        = "smg"
)

// route is the API that a prompt is sent by. The routers read different parts of each, so they are tried on both.
type route string

const (
	chat        route = "/v1/chat/completions"
	completions route = "/v1/completions"
)

func (r route) String() string {
	if r == chat {
		return "chat"
	}
	return "completions"
}

// entrant is one program on one route.
type entrant struct {
	process
	program string
	route   route
	flags   string // besides those that the program is always given; for Inferrail, YAML
}

func (e entrant) setting() string { return strings.TrimSpace(e.route.String() + " " + e.flags) }

// started returns e with a new process.
func (e entrant) started(b *testing.B, engines []process) entrant {
	switch e.program {
	case inferrail:
		e.process = startInferrail(b, *binary, engines, e.flags)
	case nginx:
		e.process = startNginx(b, engines)
	case vllmRouter:
		e.process = startRouter(b, vllmRouter, engines, "", "--worker-startup-check-interval 1 "+e.flags+e.eventSources(b, engines))
	case smg:
		e.process = startRouter(b, smg, engines, "launch", "--disable-tokenizer-autoload --max-concurrent-requests 0 "+e.flags)
	default:
		e.process = startInferrail(b, *baseline, engines, "")
	}
	return e
}

// field lists each program on each route that is tried. Inferrail gets chats, which cost it more.
func field() []entrant {
	all := []entrant{
		{program: inferrail, route: chat}, {program: nginx, route: chat},
		{program: vllmRouter, route: chat}, {program: vllmRouter, route: completions},
		{program: smg, route: chat}, {program: smg, route: completions},
	}
	if *baseline != "" {
		all = append(all, entrant{program: "baseline", route: chat})
	}
	return chosen(all)
}

func chosen(all []entrant) []entrant {
	return slices.DeleteFunc(all, func(e entrant) bool { return slices.Contains(strings.Split(*without, ","), e.program) })
}

func startField(b *testing.B, engines []process) (all []entrant) {
	for _, e := range field() {
		all = append(all, e.started(b, engines))
	}
	return all
}

// startInferrail has the default settings, except that no request is spared its tokenizing because the machine is busy.
func startInferrail(b *testing.B, binary string, engines []process, settings string) process {
	port, file := freePort(b), filepath.Join(b.TempDir(), "inferrail.yaml")
	must(b, os.WriteFile(file, []byte("tokenizer: {max_wait: 1m}\n"+settings), 0o600))
	args := []string{"serve", "--config", file, "--listen", "127.0.0.1:" + port, "--admin-listen", "127.0.0.1:0", "--tokenizer", *tokenizer}
	return start(b, port, "/ready", binary, append(args, urls(engines)...)...)
}

// startRouter runs the cache-aware policy. Both routers log every request by default, which would be charged to them.
func startRouter(b *testing.B, name string, engines []process, subcommand, flags string) process {
	port := freePort(b)
	args := slices.Concat(
		strings.Fields(subcommand+" --policy cache_aware --log-level error --host 127.0.0.1 --prometheus-host 127.0.0.1 "+flags),
		[]string{"--port", port, "--prometheus-port", freePort(b), "--worker-urls"}, urls(engines))
	return start(b, port, "/readiness", filepath.Join(*tools, name, "bin", name), args...)
}

// startNginx runs one process at its cheapest: no log, no body on disk, and connections kept open both ways. It has
// connections to spare, since it closes new ones when it nears its limit.
func startNginx(b *testing.B, engines []process) process {
	dir, port := b.TempDir(), freePort(b)
	conf := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections %d; }
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	client_max_body_size 2m; client_body_buffer_size 2m;
	keepalive_requests 10000000;
	upstream engines { least_conn; server %s; keepalive 256; keepalive_requests 10000000; keepalive_timeout 4s; }
	server {
		listen 127.0.0.1:%s;
		location / {
			proxy_pass http://engines; proxy_http_version 1.1; proxy_set_header Connection "";
			proxy_buffering off; proxy_read_timeout 10m;
		}
	}
}`, 4*wantedStreams, strings.ReplaceAll(strings.Join(urls(engines), "; server "), "http://", ""), port)
	must(b, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(conf), 0o600))
	return start(b, port, "/health", filepath.Join(*tools, "nginx/usr/sbin/nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr")
}
