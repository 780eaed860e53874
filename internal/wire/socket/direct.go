//go:build linux && !386 && !race

package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// Nothing can interrupt a call, not even the collector, so each moves a bounded amount.
const (
	maxCallBytes  = 512 << 10
	maxCallPieces = 4
)

// Direct returns a connection that behaves as c does, errors included. Any but a TCP connection is returned as it is.
func Direct(c net.Conn) net.Conn {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return c
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return c
	}
	d := &conn{TCPConn: tcp, raw: raw}
	d.in.try, d.out.try = d.in.read, d.out.write
	return d
}

type conn struct {
	*net.TCPConn
	raw syscall.RawConn
	in  reading
	out writing
}

// transfer is a Read or a Write in progress. It is kept with the connection, since a closure would be allocated each time.
type transfer struct {
	mu    sync.Mutex // held throughout
	try   func(fd uintptr) (done bool)
	moved int
	errno syscall.Errno
}

type reading struct {
	transfer
	into []byte
}

type writing struct {
	transfer
	pieces [][]byte // what is left
	one    [1][]byte
}

func (c *conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return c.TCPConn.Read(p)
	}
	r := &c.in
	r.mu.Lock()
	defer r.mu.Unlock()
	r.into = p[:min(len(p), maxCallBytes)]
	err := c.raw.Read(r.try)
	switch r.into = nil; {
	case err != nil || r.errno != 0:
		return 0, c.failure("read", err, r.errno)
	case r.moved == 0:
		return 0, io.EOF
	}
	return r.moved, nil
}

func (r *reading) read(fd uintptr) (done bool) {
	for {
		n, _, errno := syscall.RawSyscall6(syscall.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&r.into[0])), uintptr(len(r.into)), 0, 0, 0)
		if r.moved, r.errno = int(n), errno; errno != syscall.EINTR {
			return errno != syscall.EAGAIN
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	c.out.one[0] = p
	return c.send(c.out.one[:])
}

func (c *conn) writeAll(pieces [][]byte) (int, error) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	return c.send(pieces)
}

func (c *conn) send(pieces [][]byte) (int, error) {
	w := &c.out
	w.pieces, w.moved, w.errno = pieces, 0, 0
	err := c.raw.Write(w.try)
	if w.pieces, w.one[0] = nil, nil; err != nil || w.errno != 0 {
		return w.moved, c.failure("write", err, w.errno)
	}
	return w.moved, nil
}

func (w *writing) write(fd uintptr) (done bool) {
	for w.skip(0); len(w.pieces) > 0; {
		switch n, errno := sendSome(fd, w.pieces); errno {
		case 0:
			w.moved += int(n)
			w.skip(int(n))
		case syscall.EINTR:
		case syscall.EAGAIN:
			return false
		default:
			w.errno = errno
			return true
		}
	}
	return true
}

// skip drops n bytes, and any empty pieces after them.
func (w *writing) skip(n int) {
	for len(w.pieces) > 0 && len(w.pieces[0]) <= n {
		n, w.pieces = n-len(w.pieces[0]), w.pieces[1:]
	}
	if n > 0 {
		w.pieces[0] = w.pieces[0][n:]
	}
}

// sendSome makes one system call. The first piece is not empty.
func sendSome(fd uintptr, pieces [][]byte) (sent uintptr, errno syscall.Errno) {
	if p := pieces[0]; len(pieces) == 1 {
		sent, _, errno = syscall.RawSyscall6(syscall.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(min(len(p), maxCallBytes)), syscall.MSG_NOSIGNAL, 0, 0)
		return sent, errno
	}
	var vectors [maxCallPieces]syscall.Iovec
	count, room := min(len(pieces), len(vectors)), maxCallBytes
	for i, p := range pieces[:count] {
		n := min(len(p), room)
		vectors[i].Base, room = unsafe.SliceData(p), room-n
		vectors[i].SetLen(n)
	}
	sent, _, errno = syscall.RawSyscall(syscall.SYS_WRITEV, fd, uintptr(unsafe.Pointer(&vectors[0])), uintptr(count))
	return sent, errno
}

// failure words an error as the net package does, since net/http tells a client's departure by that.
func (c *conn) failure(op string, waiting error, errno syscall.Errno) error {
	if err, ok := errors.AsType[*net.OpError](waiting); ok {
		err.Op = op
		return err
	} else if waiting != nil {
		return waiting
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
}
