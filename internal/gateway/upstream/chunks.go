package upstream

import (
	"errors"
	"fmt"
)

// maxFramingBytes bounds what comes between two chunks' data, or after the last: sizes, extensions and trailers.
const maxFramingBytes = 16 << 10

var errFraming = errors.New("its chunked encoding is malformed")

// chunks takes the framing out of a chunked body that is cut anywhere, in the buffer that the socket filled. Each event
// of a stream comes this way, and net/http's reader would pass it through four more layers and another buffer.
// Extensions and trailers are dropped. The zero value is at the start of a body.
type chunks struct {
	state   chunkState
	left    uint64 // of the chunk's data
	framing int    // bytes since the last data
}

type chunkState uint8

const (
	beforeSize chunkState = iota
	inSize
	inExtension
	inData
	afterData
	afterDataCR
	beforeTrailer
	inTrailer
	atEnd
)

// strip moves the data in raw to its front. It uses all of raw unless the body ends sooner, or is malformed.
func (c *chunks) strip(raw []byte) (data, used int, err error) {
	for used < len(raw) && c.state != atEnd {
		if c.state == inData {
			n := int(min(c.left, uint64(len(raw)-used)))
			data, used = data+copy(raw[data:], raw[used:used+n]), used+n
			if c.left, c.framing = c.left-uint64(n), 0; c.left == 0 {
				c.state = afterData
			}
			continue
		}
		if c.framing++; c.framing > maxFramingBytes {
			return data, used, fmt.Errorf("%w: over %d bytes of it carry no data", errFraming, maxFramingBytes)
		} else if !c.step(raw[used]) {
			return data, used, errFraming
		}
		used++
	}
	return data, used, nil
}

// step takes one byte of framing, and reports whether it may stand there.
func (c *chunks) step(b byte) bool {
	switch c.state {
	case beforeSize, inSize:
		if digit, ok := hexDigit(b); ok {
			fits := c.left>>60 == 0
			c.state, c.left = inSize, c.left<<4|digit
			return fits
		}
		if c.state == beforeSize || b != '\r' && b != ';' && b != ' ' && b != '\t' {
			return false
		}
		c.state = inExtension
	case inExtension:
		if b == '\n' && c.left > 0 {
			c.state = inData
		} else if b == '\n' {
			c.state = beforeTrailer
		}
	case afterData:
		c.state = afterDataCR
		return b == '\r'
	case afterDataCR:
		c.state = beforeSize
		return b == '\n'
	case beforeTrailer:
		if b == '\n' {
			c.state = atEnd
		} else if b != '\r' {
			c.state = inTrailer
		}
	case inTrailer:
		if b == '\n' {
			c.state = beforeTrailer
		}
	}
	return true
}

func hexDigit(b byte) (value uint64, ok bool) {
	switch lower := b | 0x20; {
	case '0' <= b && b <= '9':
		return uint64(b - '0'), true
	case 'a' <= lower && lower <= 'f':
		return uint64(lower-'a') + 10, true
	}
	return 0, false
}
