package journal

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/inferrail/inferrail/internal/config"
)

// handle is what is needed of an *os.File.
type handle interface {
	io.WriteCloser
	Stat() (os.FileInfo, error)
	Truncate(size int64) error
}

// file takes whole lines. One goroutine uses it.
type file struct {
	path string
	out  handle
	is   os.FileInfo // nil unless out is a regular file that we opened
	torn bool        // it ends in part of a line
}

func openFile(path string) (*file, error) {
	f := &file{path: path}
	if path == config.Stdout {
		// Otherwise a reader that goes away would end the process.
		signal.Ignore(syscall.SIGPIPE)
		f.out = os.Stdout
		return f, nil
	}
	if err := f.open(); err != nil {
		return nil, fmt.Errorf("%w (the folder must exist, and this user must be allowed to write there)", err)
	}
	return f, nil
}

func (f *file) open() error {
	// Without O_NONBLOCK, a named pipe that nobody reads would hold up the start for ever.
	out, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	if f.out != nil {
		f.out.Close()
	}
	f.out, f.is, f.torn = out, nil, false
	if is, err := out.Stat(); err == nil && is.Mode().IsRegular() {
		f.is, f.torn = is, endsTorn(f.path, is.Size())
	}
	return nil
}

// endsTorn reports whether an earlier process was cut off in the middle of a line.
func endsTorn(path string, size int64) bool {
	in, err := os.Open(path)
	if err != nil {
		return false
	}
	defer in.Close()
	var last [1]byte
	_, err = in.ReadAt(last[:], size-1)
	return err == nil && last[0] != '\n'
}

// append returns the length of the lines that were written whole.
func (f *file) append(lines []byte) (int, error) {
	f.followRotation()
	if f.torn {
		if _, err := f.out.Write(newline()); err != nil {
			return 0, err
		}
		f.torn = false
	}
	written, err := f.out.Write(lines)
	whole := bytes.LastIndexByte(lines[:written], '\n') + 1
	if whole < written {
		f.torn = !f.takeBack(int64(written - whole))
	}
	return whole, err
}

// followRotation moves to the file that is now at the path. Until one can be opened, lines go on to the old one.
// A file that is emptied in place needs nothing, as every write goes to the end.
func (f *file) followRotation() {
	if f.is == nil {
		return
	}
	if now, err := os.Stat(f.path); err != nil || !os.SameFile(now, f.is) {
		_ = f.open()
	}
}

func (f *file) takeBack(length int64) bool {
	now, err := f.out.Stat()
	return f.is != nil && err == nil && f.out.Truncate(now.Size()-length) == nil
}

func (f *file) close() error {
	if f.path == config.Stdout {
		return nil
	}
	return f.out.Close()
}
