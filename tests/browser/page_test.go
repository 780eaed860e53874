//go:build browser

package browser

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/demo"
	"github.com/inferrail/inferrail/tests/rig"
)

func TestTheDemoFillsThePage(t *testing.T) {
	t.Parallel()
	clients, admins, ready := rig.Listen(t, rig.AnyPort), rig.Listen(t, rig.AnyPort), make(chan string, 1)
	rig.Background(t, func(ctx context.Context) error {
		defer close(ready)
		return demo.Run(ctx, config.Default(), clients, admins, io.Discard, slog.New(slog.DiscardHandler), func(url string) { ready <- url })
	})
	url := <-ready
	b := open(t, url)

	for _, figure := range []string{"#hit-rate", "#ttft", "#saved"} {
		readings := map[string]bool{}
		b.until(figure+" moves and has a line", func() bool {
			if reading := b.text(figure + " strong"); strings.ContainsAny(reading, "0123456789") {
				readings[reading] = true
			}
			return len(readings) > 1 && b.eval(`document.querySelector("`+figure+` .line").getTotalLength() > 0`) == "true"
		})
	}
	b.until("the hit rate is the engines'", func() bool {
		return regexp.MustCompile(`engines(’ own count\.| counted)`).MatchString(b.text("#hit-rate"))
	})
	b.until("every index is exact", func() bool { return strings.Count(b.text("#replicas"), "exact") == 3 })
	b.expect("#arms", "fleet_cost 100%")
	b.until("a shadow has picked", func() bool { return regexp.MustCompile(`least_request [1-9]\d* \d+%`).MatchString(b.text("#shadows")) })
	b.until("reuse is shown", func() bool { return regexp.MustCompile(`Reusable\D+\d+%`).MatchString(b.text("#reuse")) })

	b.until("the sample is found in a cache", func() bool {
		b.do(chromedp.SendKeys("#ask", kb.Enter))
		b.expect("#explanation", "chosen")
		return b.eval(`[...document.querySelectorAll("#explanation .gauge")].some(e => e.innerText > 200)`) == "true"
	})
	b.checkLooks()
	b.checkQuiet(strings.TrimSuffix(url, "/"))

	b.do(chromedp.SendKeys("#request", "}"), chromedp.Click("#ask"))
	b.expect("#explanation", "not valid JSON")
}

func TestNamesStayTextAndAPredictionSaysSo(t *testing.T) {
	t.Parallel()
	const model, replica = `<img src=x onerror=alert(1)>`, `"><script>alert(2)</script><b>`
	long := strings.Repeat("pod", 30)
	cfg := configOf(config.Replica{ID: replica, URL: startEngine(t, model)}, config.Replica{ID: long, URL: startEngine(t, "other")})
	cfg.Routing.Split = []config.Arm{{Policy: "fleet_cost", Percent: 75}, {Policy: "round_robin", Percent: 25}}
	cfg.Routing.Shadow = []string{"random"}
	g := rig.Start(t, rig.Setup{Config: cfg})
	b := open(t, g.Admin)
	b.expect("#hit-rate", "No answers in the last minute")
	b.expect("#arms", "25% 0.0 – – –")

	for range 2 {
		post(g, g.URL+"/v1/completions", fmt.Sprintf(`{"model":%q,"prompt":%q,"max_tokens":1}`, model, strings.Repeat("word ", 200)))
	}
	b.expect("#hit-rate .reading", "predicted")
	b.expect("#hit-rate", "own counters say")
	b.expect("#ttft", "Only a stream")
	b.do(chromedp.Click("#ask"))
	for _, section := range []string{"#replicas", "#arms", "#shadows", "#reuse", "#explanation"} {
		b.expect(section, model)
	}
	b.expect("#replicas", replica)
	b.expect("#explanation", replica)
	if made := b.eval(`document.querySelectorAll("main img, main script, main b").length`); made != "0" {
		t.Errorf("the names made %s elements", made)
	}
	b.checkLooks()
	b.checkQuiet(g.Admin)
}

func TestTheTokenIsAskedForAndAnOutageIsShown(t *testing.T) {
	t.Parallel()
	cfg := configOf(config.Replica{ID: "gpu-0", URL: startEngine(t, "m")})
	cfg.Server.AdminToken = "sesame"
	g := rig.Start(t, rig.Setup{Config: cfg})
	b := open(t, g.Admin)
	b.expect("#login", "Admin token")
	b.do(chromedp.KeyEvent("barley" + kb.Enter)) // the field must have the focus
	b.expect("#refusal", "did not accept")
	if shown := b.text("main"); shown != "" {
		t.Errorf("without the token, the page shows %s", shown)
	}
	b.checkLooks()
	b.do(chromedp.KeyEvent("sesame" + kb.Enter))
	b.expect("#replicas", "gpu-0")
	b.do(chromedp.Reload())
	b.expect("#replicas", "gpu-0")
	b.do(chromedp.Click("#ask"))
	b.expect("#explanation", "It would go to gpu-0")
	b.checkQuiet(g.Admin, "401")

	g.Stop()
	b.expect("#connection", "Disconnected")
	b.expect("#trouble", "These figures are from")
	cfg.Replicas = nil
	rig.Start(t, rig.Setup{Config: cfg, AdminListen: strings.TrimPrefix(g.Admin, "http://")})
	b.expect("#connection", "Live")
	b.expect("#replicas", "No replicas yet")
}

func TestFiveHundredReplicasFitAndTroubleComesFirst(t *testing.T) {
	t.Parallel()
	engine, cfg := startEngine(t, "m"), configOf()
	for i := range 500 {
		cfg.Replicas = append(cfg.Replicas, config.Replica{ID: fmt.Sprint("gpu-", i), URL: engine})
	}
	cfg.Index.KVEvents, cfg.Health.Timeout, cfg.Health.Interval, cfg.Load.ScrapeInterval = false, patience, time.Hour, time.Hour
	g := rig.Start(t, rig.Setup{Config: cfg})
	post(g, g.Admin+"/admin/replicas/gpu-417/cordon", "")
	b := open(t, g.Admin)
	b.expect("#fleet-note", "499 usable, 1 cordoned")
	b.expect("#replicas tbody tr", "gpu-417")
	if got := b.eval(`[".map i", "#replicas tbody tr"].map(s => document.querySelectorAll(s).length)`); got != "500,12" {
		t.Errorf("cells and rows: %s", got)
	}
	b.checkLooks()
	b.do(chromedp.SendKeys("#next", kb.Enter))
	b.expect("#shown", "13 to 24 of 500")
	b.do(chromedp.SendKeys("#filter", "gpu-499"))
	b.expect("#replicas tbody tr", "gpu-499")
	b.checkQuiet(g.Admin)
}

func TestAPageElsewhereCanChangeNothing(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, rig.Setup{Config: configOf(config.Replica{ID: "gpu-0", URL: startEngine(t, "m")})})
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><iframe src="%s/"></iframe><form method="post" action="%[1]s/admin/reload"><button id="go">Go</button></form>`, g.Admin)
	}))
	t.Cleanup(elsewhere.Close)
	patch := `fetch("` + g.Admin + `/admin/config", {method: "PATCH", body: '{"routing":{"default_policy":"random"}}'})` +
		`.then(r => r.json()).then(answer => answer.result ?? answer.error.message, () => "blocked")`

	b := open(t, elsewhere.URL)
	b.until("the frame is refused", func() bool {
		return slices.ContainsFunc(b.noted(&b.complaints), func(line string) bool { return strings.Contains(line, "frame-ancestors") })
	})
	if got := b.eval(patch); got != "blocked" {
		t.Errorf("the patch was %s", got)
	}
	// A form needs no preflight, so only the gateway itself can stop it.
	answer, err := chromedp.RunResponse(b.ctx, chromedp.Click("#go"))
	if rig.Must(t, err); answer.Status != http.StatusForbidden {
		t.Errorf("the reload got a %d", answer.Status)
	}

	b.do(chromedp.Navigate(g.Admin))
	if got := b.eval(patch); got != "applied" { // it would be "unchanged" had the first got through
		t.Errorf("from the gateway's own page, the patch was %s", got)
	}
	b.expect("#arms", "random 100%")
}
