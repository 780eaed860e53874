// Package socket reads and writes TCP connections without telling Go's scheduler that a system call has begun. It imports
// nothing from this module.
//
// The sockets never block, but the runtime treats every call as one that might: it wakes its monitor thread, which hands
// the processor to another thread if the call lasts 20 µs, as writing a prompt does. A proxy does little else than such
// calls. Waiting for a socket, deadlines and closing remain the net package's. The price is that the monitor, which also
// interrupts a goroutine that computes for long, may sleep on until the process's next timer.
package socket

import "net"

// Listener returns l with every connection passed through Direct.
func Listener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return Direct(c), nil
}

// WriteAll sends the pieces in order, in as few system calls as c allows. It may change the list, but no byte of a piece.
func WriteAll(c net.Conn, pieces [][]byte) error {
	if direct, ok := c.(interface{ writeAll([][]byte) (int, error) }); ok {
		_, err := direct.writeAll(pieces)
		return err
	}
	buffers := net.Buffers(pieces)
	_, err := buffers.WriteTo(c)
	return err
}
