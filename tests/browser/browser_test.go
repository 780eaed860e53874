//go:build browser

// Package browser tests the status page in headless Chromium, against gateways and simulated engines in this process.
package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/inferrail/inferrail/tests/rig"
)

const patience = 90 * time.Second

// chromium is the one browser that all tests open their tabs in.
var chromium context.Context

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 { // Chromium will not start as root with its sandbox
		options = append(options, chromedp.NoSandbox)
	}
	if path := os.Getenv("CHROMIUM"); path != "" {
		options = append(options, chromedp.ExecPath(path))
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	defer stop()
	chromium, stop = chromedp.NewContext(allocator)
	defer stop()
	if err := chromedp.Do(chromium); err != nil {
		fmt.Fprintln(os.Stderr, "cannot start Chromium: install it, or name it in CHROMIUM:", err)
		return 1
	}
	return m.Run()
}

// tab is an open page, with all that it has complained of and asked for.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu                   sync.Mutex // guards the rest
	complaints, requests []string
}

func open(t *testing.T, url string) *tab {
	// A tab behind another is hidden, and the page then stops asking.
	ctx, closeTab := chromedp.NewContext(chromium, chromedp.WithNewWindow(true))
	b := &tab{t: t, ctx: ctx}
	var reading sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		reading.Wait()
	})
	console := chromedp.Console(ctx)
	reading.Go(func() {
		for m, err := range console {
			if err != nil {
				return
			}
			b.note(&b.complaints, m.String()+" at "+m.URL)
		}
	})
	rig.Must(b.t, chromedp.Listen(ctx, func(event any) {
		if e, ok := event.(*network.EventRequestWillBeSent); ok {
			b.note(&b.requests, e.Request.URL)
		}
	}))
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return b
}

func (b *tab) note(list *[]string, line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, line)
}

func (b *tab) noted(list *[]string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(*list)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	rig.Must(b.t, chromedp.Do(ctx, steps...))
}

// eval returns an expression's value as a string.
func (b *tab) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	rig.Must(b.t, err)
	return value
}

// text returns what a person can read in an element, with single spaces. That is nothing if it is hidden.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(b.eval(fmt.Sprintf(`(e => e?.checkVisibility() ? e.innerText : "")(document.querySelector(%q))`, selector))), " ")
}

func (b *tab) until(what string, holds func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never happened: %s\nthe page reads: %s\nits console: %q", what, b.text("body"), b.noted(&b.complaints))
		}
	}
}

func (b *tab) expect(selector, words string) {
	b.t.Helper()
	b.until(fmt.Sprintf("%s reads %q", selector, words), func() bool { return strings.Contains(b.text(selector), words) })
}

// checkQuiet fails on any console message but the expected ones, and on any request that left origin.
func (b *tab) checkQuiet(origin string, expected ...string) {
	b.t.Helper()
	for _, line := range b.noted(&b.complaints) {
		if !slices.ContainsFunc(expected, func(words string) bool { return strings.Contains(line, words) }) {
			b.t.Errorf("the console says %s", line)
		}
	}
	requests := b.noted(&b.requests)
	if !slices.Contains(requests, origin+"/admin/status") {
		b.t.Errorf("the page's requests were not seen: %q", requests)
	}
	for _, url := range requests {
		if !strings.HasPrefix(url, origin+"/") {
			b.t.Errorf("the page asked for %s", url)
		}
	}
}

// checkLooks tries a phone's, a tablet's and a desktop's width, light and dark in turn. With SCREENSHOTS set, it leaves
// a picture of each in that folder.
func (b *tab) checkLooks() {
	b.t.Helper()
	faint, err := os.ReadFile("testdata/faint.js")
	rig.Must(b.t, err)
	for i, width := range []int64{340, 860, 1280} {
		scheme := []string{"light", "dark"}[i%2]
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
			emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		rig.Must(b.t, err)
		b.do(chromedp.EmulateViewport(width, 800))
		if wide := b.eval(`[document.documentElement, ...document.querySelectorAll(".card")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText.slice(0, 20))`); wide != "" {
			b.t.Errorf("at %d px, these run over sideways: %q", width, wide)
		}
		if texts := b.eval(string(faint)); texts != "" {
			b.t.Errorf("too little contrast in %s: %s", scheme, texts)
		}
		if folder := os.Getenv("SCREENSHOTS"); folder != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			rig.Must(b.t, err)
			rig.Must(b.t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s-%d.png", b.t.Name(), width)), picture, 0o644))
		}
	}
}
