//go:build !linux || 386 || race

package socket

import "net"

// Direct returns c. Only Linux has stable system calls, and the race detector learns from the ordinary ones that a read
// follows its write.
func Direct(c net.Conn) net.Conn { return c }
