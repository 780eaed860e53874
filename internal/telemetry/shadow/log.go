package shadow

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/router"
)

// repeatEvery is how many of a model's decisions pass before its config is logged again, for a file that has been rotated.
const repeatEvery = 128

// Log takes lines without waiting, and may lose any of them, at once or later.
type Log interface {
	Write(line []byte) bool
	Dropped() uint64
}

// logger is the worker's.
type logger struct {
	out  Log
	head []byte // how every line of this run starts
	seq  uint64 // of the last line, lost or not
	line []byte
}

// announcement is what has been logged of a lineup.
type announcement struct {
	id        uint64 // the number of its first config line, or 0
	decisions int    // since its last
	dropped   uint64 // the log's losses at the time of that
}

func newLogger(out Log) *logger {
	head := []byte(`{"format":"` + Format + `","version":` + strconv.Itoa(Version) + `,"run":`)
	return &logger{out: out, head: appendWord(head, rand.Uint64())}
}

// begin starts the next line, which is about a lineup.
func (g *logger) begin(kind string, l *lineup) []byte {
	if g.seq++; l.logged.id == 0 {
		l.logged.id = g.seq
	}
	b := strconv.AppendUint(append(append(g.line[:0], g.head...), `,"seq":`...), g.seq, 10)
	b = appendText(append(append(append(b, `,"type":"`...), kind...), `","model":`...), l.model)
	return strconv.AppendUint(append(b, `,"config":`...), l.logged.id, 10)
}

func (g *logger) end(line []byte) {
	g.line = seal(line)
	g.out.Write(g.line) // a loss shows in Dropped, and to a reader in the lines' numbers
}

func (g *logger) config(l *lineup) {
	b := g.begin(configLine, l)
	l.logged.decisions, l.logged.dropped = 0, g.out.Dropped()
	shadows := make([]loggedShadow, len(l.shadows))
	for i, sh := range l.shadows {
		if sh.since == 0 {
			sh.since = g.seq
		}
		shadows[i] = loggedShadow{sh.name, sh.since}
	}
	members, _ := json.Marshal(struct { // a config holds nothing that JSON cannot
		Time       time.Time      `json:"time"`
		Generation uint64         `json:"generation"`
		Shadows    []loggedShadow `json:"shadows"`
		Settings   loggedSettings `json:"settings"`
		Columns    jsontext.Value `json:"columns"`
	}{time.Now().UTC(), l.generation, shadows, logSettings(l.settings), jsontext.Value(columnNames)})
	g.end(append(append(b, ','), members[1:len(members)-1]...))
}

func (g *logger) decision(r *request, s *sight, targets []router.Offered, picks []int) {
	l := r.lineup
	if l.logged.id == 0 || l.logged.decisions == repeatEvery || l.logged.dropped != g.out.Dropped() {
		g.config(l)
	}
	l.logged.decisions++
	b := appendText(append(g.begin(decisionLine, l), `,"policy":`...), r.policy)
	b = append(appendInt(b, `,"active":`, s.active), `,"picks":{`...)
	for i, pick := range picks {
		b = appendInt(appendText(comma(b, i), l.shadows[i].name), ":", pick)
	}
	b = appendWord(append(appendInt(b, `},"now_ns":`, s.view.Now), `,"chance":`...), s.view.Chance)
	if s.view.Session != 0 {
		b = appendWord(append(b, `,"session":`...), s.view.Session)
	}
	if t := s.view.Trunk; t.Blocks > 0 || t.Branches > 0 {
		b = appendInt(appendInt(appendInt(b, `,"trunk":{"blocks":`, t.Blocks), `,"branches":`, t.Branches), `,"added_tokens":`, t.AddedTokens)
		b = append(appendFloat(b, `,"share":`, t.Share), '}')
	}
	b = strconv.AppendBool(append(appendInt(b, `,"tokens":`, s.prompt.Tokens), `,"exact":`...), s.prompt.Exact)
	b = append(appendInt(appendInt(b, `,"block_tokens":`, s.prompt.BlockTokens), `,"blocks":`, s.blocks), `,"hashes":[`...)
	for i, h := range s.hashes {
		b = appendWord(append(appendWord(comma(b, i), h.Hi), ','), h.Lo)
	}
	b = append(b, `],"candidates":[`...)
	for i := range s.candidates {
		c := &s.candidates[i]
		if b = appendText(append(comma(b, i), `{"replica":`...), targets[i].Replica.ID); targets[i].Rank >= 0 {
			b = appendInt(b, `,"rank":`, targets[i].Rank)
		}
		b = appendFloat(appendFloat(appendWord(append(b, `,"key":`...), c.Key), `,"pace":`, c.Pace), `,"kv_usage":`, c.KVUsage)
		b = append(b, `,"counts":[`...)
		for column, n := range rowOf(c) {
			if b = comma(b, column); n >= 0 && n < 10 {
				b = append(b, '0'+byte(n))
			} else {
				b = strconv.AppendInt(b, n, 10)
			}
		}
		b = append(b, "]}"...)
	}
	g.end(append(b, ']'))
}

// comma goes before the item at a place in a list.
func comma(dst []byte, place int) []byte {
	if place == 0 {
		return dst
	}
	return append(dst, ',')
}

func appendInt[T ~int | ~int64](dst []byte, before string, n T) []byte {
	return strconv.AppendInt(append(dst, before...), int64(n), 10)
}

// appendFloat leaves out a zero.
func appendFloat(dst []byte, before string, x float64) []byte {
	if x == 0 {
		return dst
	}
	return strconv.AppendFloat(append(dst, before...), x, 'g', -1, 64)
}

func appendText(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it replaces what is not UTF-8
	return dst
}
