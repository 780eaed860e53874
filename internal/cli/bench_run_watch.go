package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/inferrail/inferrail/internal/bench/measure"
)

// hopelessFailures is how many of a run's first requests must fail, each in a way that load does not explain, to end it.
const hopelessFailures = 20

// runWatch shows a run's progress and the first error of each kind, and ends a run that cannot succeed.
type runWatch struct {
	stderr   io.Writer
	bar      *progressbar.ProgressBar // nil off a terminal
	stop     func()
	kinds    map[string]bool
	patience int // failures still to be borne; negative once the server has shown signs of life
	hopeless error
}

func newRunWatch(stderr io.Writer, requests int, stop func()) *runWatch {
	w := &runWatch{stderr: stderr, stop: stop, kinds: map[string]bool{}, patience: min(requests, hopelessFailures)}
	if isTerminal(stderr) {
		w.bar = progressbar.NewOptions(requests, progressbar.OptionSetWriter(stderr), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(200*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	return w
}

func (w *runWatch) add(s measure.Sample) {
	kind := s.ErrorKind()
	if kind != "" && !w.kinds[kind] {
		w.kinds[kind] = true
		w.clear()
		fmt.Fprintf(w.stderr, "A request failed: %s\n", s.Error)
	}
	if w.bar != nil {
		_ = w.bar.Add(1) // Nothing follows from a bar that cannot be drawn.
	}
	if kind == "" || kind == "timeout" || kind == "http 429" || kind == "http 503" || kind == "http 504" {
		w.patience = -1
	}
	if w.patience--; w.patience == 0 {
		w.hopeless = fmt.Errorf("stopped, because every request so far has failed: %s", s.Error)
		w.stop()
	}
}

// clear takes the bar off its line.
func (w *runWatch) clear() {
	if w.bar != nil {
		_ = w.bar.Clear()
	}
}
