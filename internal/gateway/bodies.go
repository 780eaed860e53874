package gateway

import (
	"context"
	"errors"
	"io"
	"math/bits"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	// Buffers from 4 KiB to 1 MiB are reused, in four sizes between each power of two and the next.
	minPooledShift, maxPooledShift = 12, 20
	maxPooledBody                  = 1 << maxPooledShift
	// trustedBytes is the most that is set aside on a client's word alone.
	trustedBytes = 64 << 10
	// maxBudgetWait is how long a body may wait for room.
	maxBudgetWait = 30 * time.Second
)

// Bodies reads requests' bodies into memory, within one budget for all of them. It is safe for concurrent use.
type Bodies struct {
	settings config.Server
	// Every buffer is paid for from all. Those over maxPooledBody also come out of large, which is an eighth smaller, so
	// that a flood of uploads leaves room for ordinary prompts.
	all, large purse
	spares     [4*(maxPooledShift-minPooledShift) + 1]sync.Pool // of *[]byte, by size
	// uncollected is the size of the large buffers that are in use, or released and not yet collected.
	uncollected atomic.Int64
}

// purse lends bytes. A request for more than it has in all is charged just that, and so is served alone.
type purse struct {
	*semaphore.Weighted
	size int64
}

// NewBodies returns a reader of bodies within the server's limits.
func NewBodies(settings config.Server) *Bodies {
	all := settings.MaxBufferedBytes
	return &Bodies{
		settings: settings,
		all:      purse{semaphore.NewWeighted(all), all},
		large:    purse{semaphore.NewWeighted(all - all/8), all - all/8},
	}
}

// body is a buffer and what has been paid for it. The zero value is empty.
type body struct {
	bytes       []byte
	spare       *[]byte // that bytes came from, if it is of a size that is reused
	paid, large int64
}

// sizeClass returns the smallest reused size that holds n bytes, and its place among them.
func sizeClass(n int64) (size int64, place int) {
	if n <= 1<<minPooledShift {
		return 1 << minPooledShift, 0
	}
	shift := bits.Len64(uint64(n-1)) - 1
	quarters := (n - 1) >> (shift - 2) // from 4 to 7
	return (quarters + 1) << (shift - 2), 4*(shift-minPooledShift) + int(quarters) - 3
}

func (p purse) raise(ctx context.Context, paid *int64, to int64) bool {
	due := min(to, p.size) - *paid
	if due > 0 && !p.TryAcquire(due) {
		ctx, cancel := context.WithTimeout(ctx, maxBudgetWait)
		defer cancel()
		if p.Acquire(ctx, due) != nil {
			return false
		}
	}
	*paid += max(due, 0)
	return true
}

func (p purse) lower(paid *int64, to int64) {
	if *paid > to {
		p.Release(*paid - to)
		*paid = to
	}
}

// pay waits until the budget has room for b to hold size bytes.
func (s *Bodies) pay(ctx context.Context, b *body, size int64) bool {
	if size <= maxPooledBody {
		size, _ = sizeClass(size)
		return s.all.raise(ctx, &b.paid, size)
	}
	return s.large.raise(ctx, &b.large, size) && s.all.raise(ctx, &b.paid, min(size, max(s.large.size, b.paid)))
}

// move puts b in a buffer of at least size bytes.
func (s *Bodies) move(b *body, size int64) {
	var spare *[]byte
	var room []byte
	if size <= maxPooledBody {
		size, place := sizeClass(size)
		if spare, _ = s.spares[place].Get().(*[]byte); spare == nil {
			spare = new(make([]byte, 0, size))
		}
		room = *spare
	} else {
		room = s.allocate(size)
	}
	room = append(room, b.bytes...)
	s.recycle(b)
	b.bytes, b.spare = room, spare
}

// allocate makes a large buffer. Left to its own pace, the collector would let released ones take a second budget,
// and the gaps between those of different sizes would stay resident.
func (s *Bodies) allocate(size int64) []byte {
	if s.uncollected.Add(size) > s.all.size {
		debug.FreeOSMemory()
	}
	room := make([]byte, size)
	runtime.AddCleanup(&room[0], func(n int64) { s.uncollected.Add(-n) }, size)
	return room[:0]
}

func (s *Bodies) recycle(b *body) {
	if b.spare != nil {
		_, place := sizeClass(int64(cap(*b.spare)))
		s.spares[place].Put(b.spare)
	}
	b.bytes, b.spare = nil, nil
}

// release gives back b's memory and its share of the budget. Later calls do nothing.
func (s *Bodies) release(b *body) {
	s.recycle(b)
	s.all.lower(&b.paid, 0)
	s.large.lower(&b.large, 0)
}

// read fills b, which the caller must release whatever comes of it. It makes its refusals before the first read where it
// can, so that a client which waits for 100 Continue never uploads in vain.
func (s *Bodies) read(b *body, r *http.Request) *openai.Error {
	limit, key := s.settings.MaxBodyBytes, "max_body_bytes"
	if s.all.size < limit {
		limit, key = s.all.size, "max_buffered_bytes"
	}
	tooLarge := func() *openai.Error {
		return openai.Errorf(http.StatusRequestEntityTooLarge, "The request body is larger than this gateway's server.%s, %d bytes.", key, limit)
	}
	if r.ContentLength > limit {
		return tooLarge()
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return openai.Errorf(http.StatusUnsupportedMediaType, "Send the request body uncompressed, without Content-Encoding.")
	}
	for {
		if len(b.bytes) == cap(b.bytes) {
			size, reserve := s.nextSize(int64(len(b.bytes)), r.ContentLength, limit)
			if !s.pay(r.Context(), b, reserve) {
				return openai.Errorf(http.StatusServiceUnavailable,
					"The bodies of other requests have filled this gateway's server.max_buffered_bytes, %d bytes.", s.all.size)
			}
			s.move(b, size)
		}
		n, err := r.Body.Read(b.bytes[len(b.bytes):cap(b.bytes)])
		switch b.bytes = b.bytes[:len(b.bytes)+n]; {
		case int64(len(b.bytes)) > limit:
			return tooLarge()
		case err == io.EOF:
			s.all.lower(&b.paid, int64(cap(b.bytes)))
			s.large.lower(&b.large, int64(cap(b.bytes)))
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return openai.Errorf(http.StatusRequestTimeout,
				"The request body did not arrive within server.request_timeout, %v.", s.settings.RequestTimeout)
		case err != nil:
			return openai.Errorf(http.StatusBadRequest, "The request body could not be read: %v.", err)
		}
	}
}

// nextSize returns the buffer for a body that has outgrown its own, with a byte to spare in which to see its end, and
// what to pay for. Uploads that each held a part and waited for more could wait for one another, so a large one pays
// for all that it may need at once.
func (s *Bodies) nextSize(have, announced, limit int64) (size, reserve int64) {
	switch {
	case announced >= 0 && (have > 0 || announced < trustedBytes):
		return announced + 1, announced + 1
	case have == 0:
		size = min(trustedBytes, limit+1, s.all.size/16+1)
	default:
		size = min(2*have, limit+1)
	}
	if size > maxPooledBody {
		return size, limit + 1
	}
	return size, size
}
