package server

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/inferrail/inferrail/internal/admin"
	"github.com/inferrail/inferrail/internal/gateway"
	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/telemetry/access"
	"github.com/inferrail/inferrail/internal/telemetry/decisions"
	"github.com/inferrail/inferrail/internal/telemetry/journal"
	"github.com/inferrail/inferrail/internal/telemetry/recording"
	"github.com/inferrail/inferrail/internal/telemetry/tracing"
	"github.com/inferrail/inferrail/internal/wire/openai"
)

const (
	decisionsPath = "/admin/decisions"
	// listedDecisions is how many requests that page shows unless it is asked for another number.
	listedDecisions = 50
)

// wireJournals adds the observers that tell of single requests.
func (s *Server) wireJournals() error {
	s.wireRecentDecisions()
	for _, sink := range []struct {
		key  string
		wire func() error
	}{
		{"decision_log.path", s.wireDecisionLog},
		{"access_log", s.wireAccessLog},
		{"otlp_endpoint", s.wireTraces},
		{"recording.path", s.wireRecording},
	} {
		if err := sink.wire(); err != nil {
			return fmt.Errorf("observability.%s: %w", sink.key, err)
		}
	}
	return nil
}

func (s *Server) wireDecisionLog() error {
	settings := s.config.Observability.DecisionLog
	if settings.SampleRate == 0 {
		return nil
	}
	out, err := journal.Open(settings.Path, s.log)
	if err == nil {
		s.addSink("decision_log", decisions.NewLog(out.Write, settings.SampleRate), out)
	}
	return err
}

func (s *Server) wireAccessLog() error {
	path := s.config.Observability.AccessLog
	if path == "" {
		return nil
	}
	out, err := journal.Open(path, s.log)
	if err == nil {
		s.addSink("access_log", access.NewLog(out.Write), out)
	}
	return err
}

func (s *Server) wireTraces() error {
	settings := &s.config.Observability
	if settings.OTLPEndpoint == "" {
		return nil
	}
	tracer, err := tracing.New(settings.OTLPEndpoint, settings.TraceSampleRatio, s.log)
	if err == nil {
		s.addSink("traces", tracer, tracer)
	}
	return err
}

func (s *Server) wireRecording() error {
	settings := s.config.Observability.Recording
	if settings.Path == "" {
		return nil
	}
	recorder, err := recording.Open(settings, s.log)
	if err == nil {
		s.addSink("recording", recorder, recorder)
	}
	return err
}

// outlet carries an observer's records out of the process.
type outlet interface {
	Run(context.Context)
	Dropped() uint64
}

func (s *Server) addSink(name string, o telemetry.Observer, out outlet) {
	s.gateway.Observe(o)
	s.workers = append(s.workers, out.Run)
	s.metrics.CountDrops(name, out.Dropped)
}

func (s *Server) wireRecentDecisions() {
	requests := s.config.Observability.RecentDecisions
	handler := func(w http.ResponseWriter, _ *http.Request) {
		gateway.Refuse(w, openai.Errorf(http.StatusNotFound, "No decisions are kept, because observability.recent_decisions is 0."))
	}
	if requests > 0 {
		recent := decisions.NewRecent(requests)
		s.gateway.Observe(recent)
		handler = func(w http.ResponseWriter, r *http.Request) {
			if !gateway.Allow(w, r, http.MethodGet, http.MethodHead) {
				return
			}
			if page, refusal := decisionsPage(recent, r); refusal != nil {
				gateway.Refuse(w, refusal)
			} else {
				admin.WriteJSON(w, jsontext.Value(page))
			}
		}
	}
	s.admin.Handle(decisionsPath, handler)
	s.admin.Handle(decisionsPath+"/", handler)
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
