package fleetsim

import "time"

type eventKind uint8

const (
	arrives eventKind = iota
	reachesEngine
	reachesPrefill
	stepEnds
	prefillReturns
	firstTokenReturns
	answerReturns
	scrapeStarts
	scrapeReturns
	batchArrives
	replayReturns
	exchanges
	tick
)

// event is something due to happen. Its kind says which of the later fields it has.
type event struct {
	at     time.Duration
	serial uint64 // orders events of one instant as they were scheduled
	kind   eventKind

	request int // or the number of a batch
	call    *call
	replica *replica
	view    *view
	gateway *gateway
}

func (e *event) before(other *event) bool {
	return e.at < other.at || (e.at == other.at && e.serial < other.serial)
}

// events is a binary heap. container/heap would allocate for each of the millions of events in a run.
type events struct {
	heap   []event
	pushed uint64
}

func (q *events) push(e event) {
	q.pushed++
	e.serial = q.pushed
	i := len(q.heap)
	q.heap = append(q.heap, e)
	for ; i > 0 && e.before(&q.heap[(i-1)/2]); i = (i - 1) / 2 {
		q.heap[i] = q.heap[(i-1)/2]
	}
	q.heap[i] = e
}

func (q *events) pop() event {
	first, n := q.heap[0], len(q.heap)-1
	last, i := q.heap[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && q.heap[child+1].before(&q.heap[child]) {
			child++
		}
		if !q.heap[child].before(&last) {
			break
		}
		q.heap[i] = q.heap[child]
	}
	q.heap[i], q.heap = last, q.heap[:n]
	return first
}
