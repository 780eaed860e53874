package tenant

import (
	"math"
	"time"
)

// Every gateway of a cluster keeps whole buckets, refills them by itself, and takes out what the others say they have
// spent. What is admitted twice while the news travels leaves the buckets in debt, so the rate holds all the same.

// Report is what a gateway tells the others of one tenant.
type Report struct {
	Tenant   string
	InFlight int
	Buckets  [2]Balance // of requests, and of tokens
}

// Balance is the state of one bucket.
type Balance struct {
	// Spent is this gateway's spending since its last report, net of refunds.
	Spent int64
	// Lacks is how far the bucket is from full, on the scale of the whole limit.
	Lacks int64
}

// HasSpent reports whether anything was spent or refunded.
func (r Report) HasSpent() bool { return r.Buckets[0].Spent != 0 || r.Buckets[1].Spent != 0 }

func (a *account) buckets() [2]*bucket { return [2]*bucket{&a.requests, &a.tokens} }

// Export reports the tenants that have spent since the last call, or have requests in flight that count towards a cap.
// With whole, it adds those whose buckets are not full.
func (r *Roll) Export(now time.Time, whole bool) (reports []Report) {
	for _, t := range r.Tenants {
		a, report, lacking := t.account, Report{Tenant: t.Name}, false
		if a.lock(now); a.most > 0 {
			report.InFlight = a.inFlight
		}
		for i, b := range a.buckets() {
			report.Buckets[i] = Balance{Spent: b.spent, Lacks: int64(math.Round(b.burst - b.level/b.share))}
			b.spent, lacking = 0, lacking || report.Buckets[i].Lacks > 0
		}
		a.mu.Unlock()
		if report.HasSpent() || report.InFlight > 0 || whole && lacking {
			reports = append(reports, report)
		}
	}
	return reports
}

// adjust changes the level of each bucket that has a limit, if the tenant is known here.
func (r *Roll) adjust(now time.Time, report Report, level func(*bucket, Balance) float64) {
	t := r.Named(report.Tenant)
	if t == nil {
		return
	}
	t.account.lock(now)
	defer t.account.mu.Unlock()
	for i, b := range t.account.buckets() {
		if b.limited() {
			b.level = min(level(b, report.Buckets[i]), b.capacity())
		}
	}
}

// Absorb takes another gateway's spending out of the buckets.
func (r *Roll) Absorb(now time.Time, report Report) {
	r.adjust(now, report, func(b *bucket, theirs Balance) float64 { return b.level - float64(theirs.Spent) })
}

// Lower brings the buckets down to another gateway's, as those would have refilled since a report of the given age. It is
// for when some of that one's spending has not been heard of.
func (r *Roll) Lower(now time.Time, report Report, age time.Duration) {
	r.adjust(now, report, func(b *bucket, theirs Balance) float64 {
		return min(b.level, (b.burst-float64(theirs.Lacks)+age.Minutes()*b.perMinute)*b.share)
	})
}

// SetShare scales every limit to share, which is above 0 and at most 1, leaving each bucket as full as it was. elsewhere
// is the requests in flight, by tenant, at the gateways with which this one has that share in common.
func (r *Roll) SetShare(now time.Time, share float64, elsewhere map[string]int) {
	for _, t := range r.Tenants {
		a := t.account
		a.lock(now)
		for _, b := range a.buckets() {
			b.level, b.share = b.level*(share/b.share), share
		}
		a.elsewhere = elsewhere[t.Name]
		a.mu.Unlock()
	}
}

// atCap reports whether max_concurrency allows no more. A share of it is rounded up, so that none is 0.
func (a *account) atCap() bool {
	const roundingError = 1e-9
	return a.most > 0 && float64(a.inFlight+a.elsewhere) >= float64(a.most)*a.requests.share-roundingError
}
