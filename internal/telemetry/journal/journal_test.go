package journal

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// disk is a real file that takes only so many bytes, as a full disk does, or hangs.
type disk struct {
	handle
	mu    sync.Mutex
	room  int
	stuck chan struct{}
}

func (d *disk) Write(p []byte) (int, error) {
	if d.stuck != nil {
		<-d.stuck
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.handle.Write(p[:min(len(p), d.room)])
	if d.room -= n; n < len(p) {
		err = syscall.ENOSPC
	}
	return n, err
}

func (d *disk) free(room int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room = room
}

type bed struct {
	*Writer
	t    *testing.T
	disk *disk
	log  bytes.Buffer
	stop func()
}

// run starts a writer, in a synctest bubble.
func run(t *testing.T, path string) *bed {
	b := &bed{t: t}
	var err error
	if b.Writer, err = Open(path, slog.New(slog.NewTextHandler(&b.log, nil))); err != nil {
		t.Fatal(err)
	}
	b.disk = &disk{handle: b.file.out, room: 1 << 30}
	b.file.out = b.disk
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { b.Run(ctx) })
	b.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(b.stop)
	return b
}

// flush writes lines, and lets their batch go to the file.
func (b *bed) flush(lines ...string) {
	for _, line := range lines {
		b.Write([]byte(line))
	}
	time.Sleep(2 * gatherTime)
	synctest.Wait()
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %.200q (%v), want %q", filepath.Base(path), got, err, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLinesAreAppendedToAPrivateFileAndDrainedAtTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "log")
		for _, text := range []string{"a", "b\n"} {
			b, line := run(t, path), []byte(text)
			b.Write(line)
			clear(line)
			if b.stop(); b.Write([]byte("late")) || b.Dropped() != 1 {
				t.Errorf("a line after the end was taken, or %d were dropped", b.Dropped())
			}
		}
		holds(t, path, "a\nb\n")
		if is, _ := os.Stat(path); is.Mode().Perm() != 0o600 {
			t.Errorf("the mode is %v", is.Mode())
		}
	})
}

func TestOpenNamesTheCause(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{filepath.Join(dir, "absent", "log"): "no such file", dir: "is a directory"} {
		if _, err := Open(path, slog.Default()); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestAFullDiskDropsWholeLinesAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "log")
		b := run(t, path)
		b.disk.free(6)
		b.flush("one", "two", "three")
		b.flush("four")
		b.disk.free(100)
		b.flush("five")
		time.Sleep(calmTime)
		b.flush("six")
		holds(t, path, "one\nfive\nsix\n")
		log := b.log.String()
		if b.Dropped() != 3 || strings.Count(log, "no space left") != 1 || strings.Count(log, "written again") != 1 {
			t.Errorf("%d dropped, and the log says:\n%s", b.Dropped(), log)
		}
	})
}

func TestEveryLineIsWrittenWholeOrCounted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	rapid.Check(t, func(t *rapid.T) {
		os.Remove(path) //nolint:errcheck // there is none at first
		f, err := openFile(path)
		if err != nil {
			t.Fatal(err)
		}
		defer f.close() //nolint:errcheck // the contents are checked
		d := &disk{handle: f.out}
		f.out = d
		var want []byte
		for _, lines := range rapid.SliceOf(rapid.StringMatching(`([a-z]{1,9}\n){1,4}`)).Draw(t, "batches") {
			d.free(rapid.IntRange(0, 40).Draw(t, "room"))
			fits := strings.LastIndexByte(lines[:min(len(lines), d.room)], '\n') + 1
			if n, err := f.append([]byte(lines)); n != fits || (err == nil) != (fits == len(lines)) {
				t.Fatalf("wrote %d (%v), want %d", n, err, fits)
			}
			want = append(want, lines[:fits]...)
		}
		if got, _ := os.ReadFile(path); !bytes.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestALineTornByACrashIsClosedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "log")
		must(t, os.WriteFile(path, []byte("whole\nto"), 0o600))
		run(t, path).flush("next")
		holds(t, path, "whole\nto\nnext\n")
	})
}

func TestRotationIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "log")
		b := run(t, path)
		b.flush("a")
		must(t, os.Rename(path, path+".1"))
		b.flush("b")
		must(t, os.Rename(path, path+".2"))
		must(t, os.WriteFile(path, nil, 0o600))
		b.flush("c")
		holds(t, path, "c\n")
		must(t, os.Truncate(path, 0))
		b.flush("d")
		holds(t, path+".1", "a\n")
		holds(t, path+".2", "b\n")
		holds(t, path, "d\n")
	})
}

func TestAStuckDiskHoldsUpNeitherWritersNorTheStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := run(t, filepath.Join(t.TempDir(), "log"))
		b.disk.stuck = make(chan struct{})
		defer close(b.disk.stuck)
		b.flush("stuck")
		line, taken := make([]byte, 1<<20-1), 0
		for range 20 {
			if b.Write(line) {
				taken++
			}
		}
		if taken != MaxPendingBytes>>20 || b.Dropped() != uint64(20-taken) {
			t.Errorf("took %d lines and dropped %d", taken, b.Dropped())
		}
		if b.stop(); b.Dropped() != 20 {
			t.Errorf("%d dropped at the end, want 20", b.Dropped())
		}
	})
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "log")
		b := run(t, path)
		var writers sync.WaitGroup
		for w := range 8 {
			writers.Go(func() {
				for n := range 2000 {
					b.Write(fmt.Appendf(nil, "%099d", w*2000+n))
				}
			})
		}
		writers.Wait()
		b.stop()
		text, _ := os.ReadFile(path)
		distinct := map[string]bool{}
		for line := range strings.Lines(string(text)) {
			distinct[line] = true
		}
		if len(distinct) != 16000 || len(text) != 100*16000 {
			t.Errorf("%d distinct lines in %d bytes", len(distinct), len(text))
		}
	})
}
