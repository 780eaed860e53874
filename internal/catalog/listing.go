package catalog

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/wire/jsonview"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

// maxDeparted is how many models that have lost their last replica are remembered.
const maxDeparted = 256

// listing is the models served at one moment.
type listing struct {
	models   []*Model
	byName   map[string]*Model // aliases too
	names    []string          // in the order of page
	page     []byte
	departed []string // the oldest first
}

func newListing(models []*Model, departed []string) *listing {
	l := &listing{models: models, departed: departed, byName: map[string]*Model{}, page: []byte(`{"object":"list","data":[`)}
	for _, m := range models {
		// Configured models come first, so an alias wins over a published model of the same name.
		for _, name := range append([]string{m.Name}, m.aliases...) {
			if l.byName[name] != nil {
				continue
			}
			if len(l.names) > 0 {
				l.page = append(l.page, ',')
			}
			l.byName[name], l.names, l.page = m, append(l.names, name), appendCard(l.page, name, m.card)
		}
		if l.byName[m.WireName] == nil {
			l.byName[m.WireName] = m
		}
	}
	l.page = append(l.page, "]}"...)
	return l
}

// appendCard appends the engine's own card under the given name, or a bare one if no engine has published any.
func appendCard(dst []byte, name string, card Card) []byte {
	if root, err := jsonview.Parse(card.Raw); err == nil && root.Get("id").Kind() == jsonview.String {
		start, end := root.Get("id").Span()
		return append(openai.AppendString(append(dst, card.Raw[:start]...), name), card.Raw[end:]...)
	}
	dst = openai.AppendString(append(dst, `{"id":`...), name)
	return append(dst, `,"object":"model","created":0,"owned_by":"inferrail"}`...)
}

// model returns the model of this very name, or nil.
func (l *listing) model(name string) *Model {
	if m := l.byName[name]; m == nil || m.Name == name {
		return m
	}
	for _, m := range l.models { // an alias hides it
		if m.Name == name {
			return m
		}
	}
	return nil
}

// Models returns the models that are served, which the caller must not change.
func (c *Catalog) Models() []*Model { return c.current.Load().models }

// Page returns the body of GET /v1/models, which the caller must not change.
func (c *Catalog) Page() []byte { return c.current.Load().page }

// Resolve returns the model that a request names. An empty name stands for the only model, if there is just one.
func (c *Catalog) Resolve(name string) (*Model, *openai.Error) {
	l := c.current.Load()
	switch m := l.byName[name]; {
	case m != nil:
		return m, nil
	case slices.Contains(l.departed, name), len(l.models) == 0 && len(l.departed) > 0 && name == "":
		return nil, openai.Errorf(http.StatusServiceUnavailable, "No replica serves the model `%.200s` now.", cmp.Or(name, l.departed[0]))
	case len(l.models) == 0:
		return nil, openai.Errorf(http.StatusServiceUnavailable, "No engine has listed a model yet. The gateway's log says why.")
	case name != "":
		return nil, openai.Errorf(http.StatusNotFound, "The model `%.200s` does not exist. %s", name, l.hint()).About("model")
	case !slices.ContainsFunc(l.models, func(m *Model) bool { return m.weights != l.models[0].weights }):
		return l.models[0], nil
	}
	return nil, openai.Errorf(http.StatusBadRequest, "The request must name a `model`. %s", l.hint()).About("model")
}

func (l *listing) hint() string {
	const most = 8
	if len(l.names) > most {
		return "GET /v1/models lists those served here."
	}
	return "Served here: " + strings.Join(l.names, ", ") + "."
}
