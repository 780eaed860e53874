package cluster

import (
	"strconv"
	"strings"
)

const (
	// entryOverhead is about what the store spends on an entry besides its data.
	entryOverhead = 64
	// markBytes is the grain at which a stream is trimmed.
	markBytes = 64 << 10

	// A read asks for as many entries as should come to readBytes, within these bounds.
	readBytes                  = 2 << 20
	minReadCount, maxReadCount = 16, 1024
)

// entryID is the store's name for an entry: its clock in milliseconds, and a serial number within that.
type entryID struct{ ms, serial uint64 }

func parseID(s string) (id entryID, ok bool) {
	ms, serial, _ := strings.Cut(s, "-")
	var msErr, serialErr error
	id.ms, msErr = strconv.ParseUint(ms, 10, 64)
	id.serial, serialErr = strconv.ParseUint(serial, 10, 64)
	return id, msErr == nil && serialErr == nil
}

func (id entryID) String() string {
	return strconv.FormatUint(id.ms, 10) + "-" + strconv.FormatUint(id.serial, 10)
}

func (id entryID) after(other entryID) bool {
	return id.ms > other.ms || id.ms == other.ms && id.serial > other.serial
}

// window follows one stream. The store can cap a stream only by its number of entries, which vary a thousandfold in
// size. So the gateways, which read them all, tell it where to cut.
type window struct {
	limit int // of the stream's bytes

	cursor entryID // the last entry read
	count  int     // to ask for next
	behind bool    // the last read did not reach the end
	marks  []mark  // oldest first
	bytes  int
	cut    entryID // what precedes it is to be dropped
}

// mark is a stretch of the stream.
type mark struct {
	first entryID
	bytes int
}

func newWindow(limit int) window { return window{limit: limit, count: minReadCount, behind: true} }

// read moves on past the answer to a read of w.count entries.
func (w *window) read(entries []entry) {
	w.behind = len(entries) >= w.count
	total := 0
	for _, e := range entries {
		if len(w.marks) == 0 || w.marks[len(w.marks)-1].bytes >= markBytes {
			w.marks = append(w.marks, mark{first: e.id})
		}
		w.marks[len(w.marks)-1].bytes += e.size()
		w.cursor, total = e.id, total+e.size()
	}
	if total > 0 {
		w.count = min(max(readBytes/(total/len(entries)), minReadCount), maxReadCount)
	}
	for w.bytes += total; w.bytes > w.limit && len(w.marks) > 1; w.marks = w.marks[1:] {
		w.bytes, w.cut = w.bytes-w.marks[0].bytes, w.marks[1].first
	}
}
