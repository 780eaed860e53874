package admin

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/telemetry/decisions"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	decisionsPath = "/admin/decisions"
	// listedDecisions is how many requests that page shows unless it is asked for another number.
	listedDecisions = 50
)

// ShowDecisions adds the routes that tell of recent requests. recent is nil if none are kept.
func (a *Admin) ShowDecisions(recent *decisions.Recent) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		if recent == nil {
			gateway.Refuse(w, openai.Errorf(http.StatusNotFound, "No decisions are kept, because observability.recent_decisions is 0."))
			return
		}
		if !gateway.Allow(w, r, http.MethodGet, http.MethodHead) {
			return
		}
		if page, refusal := decisionsPage(recent, r); refusal != nil {
			gateway.Refuse(w, refusal)
		} else {
			writeJSON(w, jsontext.Value(page))
		}
	}
	a.Handle(decisionsPath, handler)
	a.Handle(decisionsPath+"/", handler)
}

func decisionsPage(recent *decisions.Recent, r *http.Request) ([]byte, *openai.Error) {
	if id, ok := strings.CutPrefix(r.URL.Path, decisionsPath+"/"); ok && id != "" {
		if page := recent.Find(id); page != nil {
			return page, nil
		}
		return nil, openai.Errorf(http.StatusNotFound, "No recent request has the id %.128q. This gateway remembers its own "+
			"last observability.recent_decisions requests; the decision log keeps older ones.", id)
	}
	query := r.URL.Query()
	if !query.Has("limit") {
		return recent.Latest(listedDecisions), nil
	}
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 1 || limit > decisions.MaxListed {
		return nil, openai.Errorf(http.StatusBadRequest, "limit must be a whole number from 1 to %d, not %.40q.", decisions.MaxListed, query.Get("limit"))
	}
	return recent.Latest(limit), nil
}
