package tenant

import (
	"math"
	"time"
)

// longestWait keeps a deep debt from overflowing a duration.
const longestWait = 365 * 24 * time.Hour

// bucket is a quota that refills evenly. What turns out dearer than was reserved leaves it in debt, so that the rate holds
// in the long run. With no rate it is never short.
type bucket struct {
	perMinute, burst float64
	share            float64 // of both that is this gateway's
	level            float64
	filledAt         time.Time
	spent            int64 // by this gateway since its last report, net of refunds
}

func (b *bucket) limited() bool { return b.perMinute > 0 }

func (b *bucket) capacity() float64 { return b.burst * b.share }

// setLimit keeps what has been spent of the old burst, as far as the new one has room for it.
func (b *bucket) setLimit(now time.Time, perMinute, burst int) {
	b.refill(now)
	used, debt := b.capacity()-b.level, min(b.level, 0)
	if b.perMinute, b.burst = float64(perMinute), float64(burst); burst == 0 {
		b.burst = b.perMinute
	}
	if b.level = max(b.capacity()-used, debt); !b.limited() {
		b.level = 0
	}
}

func (b *bucket) refill(now time.Time) {
	if now.After(b.filledAt) {
		b.level = min(b.level+now.Sub(b.filledAt).Minutes()*b.perMinute*b.share, b.capacity())
		b.filledAt = now
	}
}

// take spends n, or with a negative n gives back.
func (b *bucket) take(n int) {
	if b.limited() {
		b.level, b.spent = min(b.level-float64(n), b.capacity()), b.spent+int64(n)
	}
}

// wait is the time until the bucket holds n, or is full.
func (b *bucket) wait(n float64) time.Duration {
	short := min(n, b.capacity()) - b.level
	if !b.limited() || short <= 0 {
		return 0
	}
	return time.Duration(math.Ceil(min(short/(b.perMinute*b.share)*float64(time.Minute), float64(longestWait))))
}

// Quota is where a tenant stands with one of its limits. PerMinute is 0 if it has no such limit.
type Quota struct {
	PerMinute, Remaining int
	Reset                time.Duration // until it has its whole burst again
}

func (b *bucket) quota() Quota {
	return Quota{PerMinute: int(b.perMinute), Remaining: int(max(b.level, 0)), Reset: b.wait(b.burst)}
}
