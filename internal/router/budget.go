package router

const (
	// A budget is counted in hundredths of a retry.
	retryCost = 100
	// retryReserve is what a quiet pool has saved up.
	retryReserve = 10 * retryCost
)

// budget keeps retries from multiplying the load on a pool that is already failing. Each request pays in a share of a
// retry, and each retry takes one out. The zero value is full.
type budget struct{ spent int }

func (b *budget) deposit(percent int) { b.spent = max(b.spent-percent, 0) }

func (b *budget) withdraw() { b.spent = min(b.spent+retryCost, retryReserve) }

func (b *budget) allows() bool { return b.spent+retryCost <= retryReserve }

// low says that retries are frequent, so that first attempts had better avoid the replicas which cause them.
func (b *budget) low() bool { return b.spent > retryReserve/2 }
