package simserver

import (
	"context"
	"sync"
	"testing"

	"github.com/inferrail/inferrail/internal/sim/engine"
)

func TestFreeStepsAdmitNewcomers(t *testing.T) {
	const longest = 1 << 24
	d, err := newDriver(engine.Config{BlockSize: longest, NumBlocks: 3, MaxNumSeqs: 2, MaxNumBatchedTokens: 2, MaxModelLen: longest}, 1, newSwitchboard())
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { d.run(ctx) })
	defer running.Wait()
	defer cancel()

	for _, output := range []int{longest - 1, 1} {
		g := &generation{request: engine.Request{PromptTokens: 1, OutputTokens: output}, streamed: true}
		if err := d.submit(g); err != nil {
			t.Fatal(err)
		}
		<-g.changed
	}
	if stats := d.stats(); stats.Running != 1 || stats.Finished != 1 {
		t.Errorf("the short request waited for the long one: %+v", stats)
	}
}
