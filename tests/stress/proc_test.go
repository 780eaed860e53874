//go:build bench && linux

package stress

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// mb is the unit of every figure of memory.
const mb = 1e6

func (p process) path(file string) string { return fmt.Sprintf("/proc/%d/%s", p.pid, file) }

func (p process) read(file string) string {
	text, err := os.ReadFile(p.path(file))
	if err != nil {
		p.b.Fatal(err)
	}
	return string(text)
}

func (p process) field(file, name string) (value float64) {
	_, rest, _ := strings.Cut(p.read(file), name+":")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		p.b.Fatalf("%s has no %s: %v", p.path(file), name, err)
	}
	return value
}

func (p process) residentMB() float64 { return p.field("status", "VmRSS") * 1024 / mb }

// peakMB is the most that the process has ever had resident, which no sampling can miss.
func (p process) peakMB() float64 { return p.field("status", "VmHWM") * 1024 / mb }

// cpu is the time that all of the process's threads have run, in user and kernel mode.
func (p process) cpu() (total time.Duration) {
	threads, _ := filepath.Glob(p.path("task/*/schedstat"))
	for _, path := range threads {
		var nanos int64
		if stat, err := os.ReadFile(path); err == nil {
			_, _ = fmt.Sscan(string(stat), &nanos)
		}
		total += time.Duration(nanos)
	}
	if total == 0 {
		p.b.Fatal("cannot read CPU time from /proc")
	}
	return total
}

// sockets returns the inodes of the process's sockets.
func (p process) sockets() map[string]bool {
	inodes := map[string]bool{}
	files, _ := filepath.Glob(p.path("fd/*"))
	for _, file := range files {
		target, _ := os.Readlink(file) // it may have been closed since
		if inode, ok := strings.CutPrefix(target, "socket:["); ok {
			inodes[strings.TrimSuffix(inode, "]")] = true
		}
	}
	if len(inodes) == 0 {
		p.b.Fatal("cannot read sockets from /proc")
	}
	return inodes
}

// queuedMB is what waits in the kernel's buffers of those sockets, and so is no part of the resident memory.
func (p process) queuedMB() (total float64) {
	const queuesColumn, inodeColumn = 4, 9
	own := p.sockets()
	for line := range strings.Lines(p.read("net/tcp")) {
		if columns := strings.Fields(line); len(columns) > inodeColumn && own[columns[inodeColumn]] {
			var unsent, unread int64
			if _, err := fmt.Sscanf(columns[queuesColumn], "%x:%x", &unsent, &unread); err != nil {
				p.b.Fatal(err)
			}
			total += float64(unsent+unread) / mb
		}
	}
	return total
}
