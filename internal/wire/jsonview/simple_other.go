//go:build !amd64

package jsonview

func crossWide([]byte, []byte, bool) (written, read int) { return 0, 0 }
