package simserver

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/wire/openai"
)

// No real engine has a route under controlPrefix.
const (
	controlPrefix = "/sim/"
	faultsPath    = controlPrefix + "faults"
)

func (s *Server) addControlRoutes(routes routes) {
	routes.add(http.MethodGet, controlPrefix+"record", func(w http.ResponseWriter, _ *http.Request) { writeValue(w, s.Record()) })
	routes.add(http.MethodGet, controlPrefix+"history", func(w http.ResponseWriter, _ *http.Request) { writeValue(w, s.History()) })
	routes.add(http.MethodGet, faultsPath, s.listFaults)
	routes.add(http.MethodDelete, faultsPath, func(w http.ResponseWriter, r *http.Request) {
		s.Disable(AllFaults)
		s.listFaults(w, r)
	})
	routes.add(http.MethodPut, faultsPath+"/*", s.switchFaults(s.Enable))
	routes.add(http.MethodDelete, faultsPath+"/*", s.switchFaults(s.Disable))
}

func (s *Server) listFaults(w http.ResponseWriter, _ *http.Request) {
	writeValue(w, map[string][]string{"faults": s.Faults().names()})
}

func (s *Server) switchFaults(apply func(Fault)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		faults, err := ParseFaults(strings.TrimPrefix(r.URL.Path, faultsPath+"/"))
		if err != nil {
			s.refuse(w, openai.Errorf(http.StatusNotFound, "Nothing was switched: %v.", err))
			return
		}
		apply(faults)
		s.listFaults(w, r)
	}
}

func writeValue(w http.ResponseWriter, value any) {
	body, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		openai.Errorf(http.StatusInternalServerError, "The answer cannot be written as JSON: %v.", err).Write(w)
		return
	}
	openai.WriteJSON(w, http.StatusOK, body)
}
