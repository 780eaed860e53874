//go:build bench && linux

package rivals

import (
	"cmp"
	"path/filepath"
	"slices"
	"testing"
)

// BenchmarkSettings tries the routers' settings, on another seed than BenchmarkGoodput's.
func BenchmarkSettings(b *testing.B) {
	w1, w3, agents := traffics()
	for _, t := range []traffic{w1, w3, agents} {
		b.Run(t.row, func(b *testing.B) {
			s := newSheet(b)
			t.row = search + t.row
			for batch := range slices.Chunk(candidates(), 6) {
				t.offer(b, s, 1, batch)()
			}
		})
	}
}

// candidates end, for each router, with a policy that keeps a conversation in place by its x-session-id.
func candidates() []entrant {
	// By default smg takes conversations away from an engine whose cache is four fifths in use, and from the others to a new one.
	const steady = "--disable-worker-overload-protection --worker-warmup-secs 0 --load-monitor-interval 1"
	return []entrant{
		{program: vllmRouter, route: chat},
		{program: vllmRouter, route: completions},
		{program: vllmRouter, route: completions, flags: "--balance-abs-threshold 16"},
		{program: vllmRouter, route: completions, flags: "--cache-threshold 0.7"},
		{program: vllmRouter, route: completions, flags: "--cache-threshold 0.7 --balance-abs-threshold 16"},
		{program: vllmRouter, route: chat, flags: "--policy sticky_least_loaded"},
		{program: smg, route: chat},
		{program: smg, route: chat, flags: steady},
		{program: smg, route: completions, flags: steady},
		{program: smg, route: chat, flags: steady + " --cache-threshold 0.7"},
		{program: smg, route: chat, flags: steady + " --cache-threshold 0.7 --balance-rel-threshold 3"},
		{program: smg, route: chat, flags: steady + " --policy manual --assignment-mode min_load --routing-key-headers x-session-id"},
	}
}

// finalists are Inferrail, nginx, and each router both at its defaults and at its best in the saved search.
func finalists(b *testing.B, name string) []entrant {
	all := []entrant{{program: inferrail, route: chat}, {program: nginx, route: chat}, {program: vllmRouter, route: completions}, {program: smg, route: chat}}
	searched, err := readSheet(filepath.Join(*out, "settings-"+name+".json"))
	if err != nil {
		b.Fatalf("run the part Settings first: %v", err)
	}
	for _, program := range []string{vllmRouter, smg} {
		figures := slices.DeleteFunc(searched.find(search+name), func(f *figure) bool { return f.Program != program })
		best := slices.MaxFunc(figures, func(x, y *figure) int { return cmp.Compare(x.median(), y.median()) })
		isBest := func(e entrant) bool { return e.program == program && e.setting() == best.Setting }
		if at := slices.IndexFunc(candidates(), isBest); at < 0 {
			b.Fatalf("%s %s is no longer a candidate: run the part Settings again", program, best.Setting)
		} else if !slices.ContainsFunc(all, isBest) {
			all = append(all, candidates()[at])
		}
	}
	return chosen(all)
}
