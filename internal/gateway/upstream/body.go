package upstream

import (
	"bufio"
	"io"
	"net/http"
)

// body ends an HTTP/1.1 exchange. Unlike net/http's, its Close never reads on: closing is how an engine is told to stop.
type body struct {
	chunked   bool
	chunks    chunks
	source    io.Reader // of a chunked body: the buffer that its head was read through, and then the connection itself
	err       error     // that a chunked body has ended with
	unchunked io.Reader // net/http's reader, for any other body

	client   *Client
	conn     *conn       // nil once closed
	stop     func() bool // keeps the end of the request's context from closing conn, and is false if that is too late
	reusable bool        // the whole request went out, the engine did not ask to close, and nothing followed the body
	ended    bool
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.chunked {
		n, err = b.readChunks(p)
	} else {
		n, err = b.unchunked.Read(p)
	}
	b.ended = b.ended || err == io.EOF //nolint:errorlint // a wrapped one is a failure
	return n, err
}

// readChunks reads until it has some data, since what has arrived may be framing alone.
func (b *body) readChunks(p []byte) (data int, _ error) {
	for data == 0 && b.err == nil && len(p) > 0 {
		if buffer, ok := b.source.(*bufio.Reader); ok && buffer.Buffered() == 0 {
			b.source = b.conn.Conn
		}
		n, err := b.source.Read(p)
		var used int
		data, used, b.err = b.chunks.strip(p[:n])
		switch {
		case b.err != nil:
		case b.chunks.state == atEnd:
			b.err = io.EOF
			b.reusable = b.reusable && used == n && err == nil
		case err == io.EOF:
			b.err = io.ErrUnexpectedEOF
		default:
			b.err = err
		}
	}
	return data, b.err
}

func (b *body) Close() error {
	cn := b.conn
	if b.conn = nil; cn == nil {
		return nil
	}
	b.err = http.ErrBodyReadAfterClose
	if b.stop() && b.reusable && b.ended && cn.reader.Buffered() == 0 && b.client.keepIdle(cn) {
		return nil
	}
	return cn.Close()
}
