package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/tests/rig"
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
	if r := g.get("/v1/models"); r.Body != want {
		t.Errorf("got  %s\nwant %s", r.Body, want)
	}
	for model, replica := range map[string]string{"m": "r0", "n": "r0", "kept": "r1", "lora": "r1", "hidden": ""} {
		for range 4 {
			if r := g.Chat(`{"model":"` + model + `"}`); r.Replica() != replica {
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
	rig.Eventually(t, "a late model is served", func() bool { return g.Chat(hello).Status == http.StatusOK })
	if r := g.get("/ready"); r.Status != http.StatusOK {
		t.Errorf("%+v", r)
	}
	engine.models.Store(`{"id":"other"}`)
	rig.Eventually(t, "a model that is gone is refused", func() bool { return g.Chat(hello).Status == http.StatusNotFound })
}

func TestAMissingTokenizerIsNamedOnceAndTheModelStillServed(t *testing.T) {
	dir := t.TempDir() + "/nowhere"
	g := start(t, func(c *config.Config) { c.Tokenizer.Default = dir }, newMock(t, echo).URL, newMock(t, echo).URL)
	if r := g.Chat(hello); r.Status != http.StatusOK || g.Logged("without a tokenizer") != 1 ||
		!strings.Contains(g.Log(), dir) {
		t.Errorf("%+v", r)
	}
}

func TestTheNamesOfOneModelShareItsCacheAndAnAdapterDoesNot(t *testing.T) {
	engine := newMock(t, echo)
	engine.models.Store(`{"id":"a","root":"weights"},{"id":"b","root":"weights"}`)
	g := start(t, quickProbes, engine.URL)
	long := func(model string) string { return chatOf(`"model":"`+model+`",`, rig.Message("user", words(1, 100))) }
	if r := g.Chat(long("")); !strings.Contains(r.Body, `"model":"a"`) || g.Explain(long("b")).Replicas[0].CachedTokens == 0 {
		t.Errorf("%+v", r)
	}
	engine.models.Store(`{"id":"a","root":"weights"},{"id":"lora","root":"weights","parent":"a"}`)
	rig.Eventually(t, "the adapter is listed", func() bool { return strings.Contains(g.get("/v1/models").Body, "lora") })
	if g.Explain(long("a")).Replicas[0].CachedTokens == 0 || g.Explain(long("lora")).Replicas[0].CachedTokens != 0 {
		t.Error("the base model should keep its cache, and the adapter start cold")
	}
}

func TestAPromptOverTheContextIsForwardedAndNotBooked(t *testing.T) {
	g := start(t, withSimTokenizer, newMock(t, echo).URL)
	long := chatOf("", rig.Message("user", words(1, 5000)))
	if r := g.Chat(long); r.Status != http.StatusOK || g.Explain(chatOf("", rig.Message("user", words(1, 500)))).Replicas[0].CachedTokens != 0 {
		t.Errorf("%d %v", r.Status, r.Header)
	}
}
