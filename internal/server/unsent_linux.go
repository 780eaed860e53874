package server

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsentBytes is what the kernel may queue for a client beyond what is on the wire. It would otherwise take megabytes
// for each one that has stopped reading.
const maxUnsentBytes = 128 << 10

// limitUnsent is for a listener, whose connections inherit it.
func limitUnsent(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes) // some sandboxes lack it
	})
}
