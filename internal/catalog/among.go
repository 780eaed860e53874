package catalog

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// among returns the served models that the names or aliases stand for.
func (l *listing) among(names []string) (models []*Model) {
	for _, name := range names {
		if m := l.byName[name]; m != nil && !slices.Contains(models, m) {
			models = append(models, m)
		}
	}
	return models
}

// ResolveAmong is Resolve for a client that may use only the allowed models. It gets one answer for all others, whether
// they exist or not.
func (c *Catalog) ResolveAmong(name string, allowed []string) (*Model, *openai.Error) {
	l := c.current.Load()
	models := l.among(allowed)
	switch m := l.byName[name]; {
	case slices.Contains(models, m):
		return m, nil
	case name == "" && len(models) == 1:
		return models[0], nil
	case name == "" && len(models) > 1:
		return nil, openai.Errorf(http.StatusBadRequest, "The request must name a `model`. GET /v1/models lists those that this key may use.").About("model")
	case name == "" || slices.Contains(allowed, name):
		return nil, openai.Errorf(http.StatusServiceUnavailable, "No replica serves the model `%.200s` now.", cmp.Or(name, allowed[0]))
	}
	return nil, openai.Errorf(http.StatusForbidden, "This key may not use the model `%.200s`. It may use: %.1000s.", name, strings.Join(allowed, ", ")).About("model")
}

// PageAmong is Page for such a client.
func (c *Catalog) PageAmong(allowed []string) []byte {
	return newListing(c.current.Load().among(allowed), nil).page
}
