package gateway

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/inferrail/inferrail/internal/config"
)

func upload(content []byte, announced bool) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", iotest.HalfReader(bytes.NewReader(content)))
	if announced {
		r.ContentLength = int64(len(content))
	}
	return r
}

func TestABodyArrivesWholeOrIsRefusedAndItsBudgetComesBack(t *testing.T) {
	content := bytes.Repeat([]byte("0123456789a"), 300_000)
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.OneOf(rapid.IntRange(1, 70_000), rapid.IntRange(1, len(content)), rapid.SampledFrom([]int{4096, 64 << 10, 1 << 20}))
		limits := config.Server{MaxBodyBytes: int64(sizes.Draw(t, "max")), MaxBufferedBytes: int64(sizes.Draw(t, "budget"))}
		sent := content[:sizes.Draw(t, "size")-rapid.IntRange(0, 1).Draw(t, "less")]
		s, b := NewBodies(limits), body{}
		refusal := s.read(&b, upload(sent, rapid.Bool().Draw(t, "announced")))
		if fits := int64(len(sent)) <= min(limits.MaxBodyBytes, limits.MaxBufferedBytes); fits && (refusal != nil || !bytes.Equal(b.bytes, sent)) ||
			!fits && (refusal == nil || refusal.Status != http.StatusRequestEntityTooLarge) {
			t.Fatalf("read %d of %d bytes: %v", len(b.bytes), len(sent), refusal)
		}
		s.release(&b)
		s.release(&b)
		if !s.all.TryAcquire(s.all.size) || !s.large.TryAcquire(s.large.size) {
			t.Fatal("some of the budget is lost")
		}
	})
}

func TestUploadsTakeTurnsWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget = 16 << 20
		s := NewBodies(config.Server{MaxBodyBytes: 4 << 20, MaxBufferedBytes: budget})
		content := make([]byte, 3<<20)
		var held atomic.Int64
		var uploads sync.WaitGroup
		for i := range 20 {
			uploads.Go(func() {
				var b body
				defer s.release(&b)
				if refusal := s.read(&b, upload(content, i%4 > 0)); refusal != nil || held.Add(int64(cap(b.bytes))) > budget {
					t.Errorf("%d bytes are held: %v", held.Load(), refusal)
				}
				time.Sleep(time.Second)
				held.Add(-int64(cap(b.bytes)))
			})
		}
		uploads.Wait()
	})
}

func TestLargeUploadsLeaveRoomForSmallOnesAndWaitABoundedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewBodies(config.Server{MaxBodyBytes: 8 << 20, MaxBufferedBytes: 8 << 20})
		var first, second, small body
		if refusal := s.read(&first, upload(make([]byte, 6<<20), true)); refusal != nil {
			t.Fatal(refusal)
		}
		start, waited := time.Now(), make(chan struct{})
		go func() {
			defer close(waited)
			refusal := s.read(&second, upload(make([]byte, 2<<20), true))
			if refusal == nil || refusal.Status != http.StatusServiceUnavailable || time.Since(start) != maxBudgetWait {
				t.Errorf("after %v: %v", time.Since(start), refusal)
			}
		}()
		synctest.Wait()
		if refusal := s.read(&small, upload(make([]byte, 500<<10), true)); refusal != nil || time.Since(start) > 0 {
			t.Errorf("an ordinary prompt waited for %v: %v", time.Since(start), refusal)
		}
		<-waited
	})
}

func TestAnUploadThatOnlyClaimsASizeIsGivenLittle(t *testing.T) {
	s, b := NewBodies(config.Default().Server), body{}
	r := httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader("{"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	r.ContentLength = 60 << 20
	if s.read(&b, r) == nil || b.paid > trustedBytes {
		t.Errorf("%d bytes were set aside", b.paid)
	}
}
