package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
)

func TestModelsAreListedWithTheirEnginesCards(t *testing.T) {
	first, second := newMock(t, echo), newMock(t, echo)
	first.models.Store(`{"id":"n", "extra":[1]},{"id":"m","max_model_len":4096}`)
	second.models.Store(`{"id":"kept"},{"id":"hidden"},{"id":"lora","parent":"kept"}`)
	g := start(t, func(c *config.Config) {
		c.Models = []config.Model{{Name: "m", Aliases: []string{`"m"`}}}
		c.Replicas[1].Models = []string{"kept", "unlisted"}
	}, first.URL, second.URL)
	want := `{"object":"list","data":[{"id":"m","max_model_len":4096},{"id":"\"m\"","max_model_len":4096},{"id":"n", "extra":[1]},` +
		`{"id":"kept"},{"id":"unlisted","object":"model","created":0,"owned_by":"inferrail"},{"id":"lora","parent":"kept"}]}`
	if r := g.get("/v1/models"); r.body != want {
		t.Errorf("got  %s\nwant %s", r.body, want)
	}
	for model, replica := range map[string]string{"m": "r0", "n": "r0", "kept": "r1", "lora": "r1", "hidden": ""} {
		for range 4 {
			if r := g.chat(`{"model":"` + model + `"}`); r.replica != replica {
				t.Errorf("%s: %+v", model, r)
			}
		}
	}
}

func TestModelsFollowTheEngine(t *testing.T) {
	engine := newMock(t, echo)
	engine.models.Store("")
	g := start(t, quickProbes, engine.URL)
	refused(t, g.get("/ready"), 503, "No replica")

	engine.models.Store(`{"id":"m"}`)
	eventually(t, "a late model is served", func() bool { return g.chat(hello).status == http.StatusOK })
	if r := g.get("/ready"); r.status != http.StatusOK {
		t.Errorf("%+v", r)
	}
	engine.models.Store(`{"id":"other"}`)
	eventually(t, "a model that is gone is refused", func() bool { return g.chat(hello).status == http.StatusNotFound })
}

func TestAMissingTokenizerIsNamedOnceAndTheModelStillServed(t *testing.T) {
	dir := t.TempDir() + "/nowhere"
	g := start(t, func(c *config.Config) { c.Tokenizer.Default = dir }, newMock(t, echo).URL, newMock(t, echo).URL)
	if r := g.chat(hello); r.status != http.StatusOK || strings.Count(g.log.String(), "without a tokenizer") != 1 ||
		!strings.Contains(g.log.String(), dir) {
		t.Errorf("%+v", r)
	}
}

func TestTheNamesOfOneModelShareItsCacheAndAnAdapterDoesNot(t *testing.T) {
	engine := newMock(t, echo)
	engine.models.Store(`{"id":"a","root":"weights"},{"id":"b","root":"weights"}`)
	g := start(t, quickProbes, engine.URL)
	long := func(model string) string { return chatOf(`"model":"`+model+`",`, message("user", words(1, 100))) }
	if r := g.chat(long("")); !strings.Contains(r.body, `"model":"a"`) || g.explain(long("b")).Replicas[0].CachedTokens == 0 {
		t.Errorf("%+v", r)
	}
	engine.models.Store(`{"id":"a","root":"weights"},{"id":"lora","root":"weights","parent":"a"}`)
	eventually(t, "the adapter is listed", func() bool { return strings.Contains(g.get("/v1/models").body, "lora") })
	if g.explain(long("a")).Replicas[0].CachedTokens == 0 || g.explain(long("lora")).Replicas[0].CachedTokens != 0 {
		t.Error("the base model should keep its cache, and the adapter start cold")
	}
}

func TestAPromptOverTheContextIsForwardedAndNotBooked(t *testing.T) {
	g := start(t, withSimTokenizer, newMock(t, echo).URL)
	long := chatOf("", message("user", words(1, 5000)))
	if r := g.chat(long); r.status != http.StatusOK || g.explain(chatOf("", message("user", words(1, 500)))).Replicas[0].CachedTokens != 0 {
		t.Errorf("%d %v", r.status, r.header)
	}
}
