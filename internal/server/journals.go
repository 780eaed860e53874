package server

import (
	"context"
	"fmt"

	"github.com/inferrail/inferrail/internal/telemetry"
	"github.com/inferrail/inferrail/internal/telemetry/access"
	"github.com/inferrail/inferrail/internal/telemetry/decisions"
	"github.com/inferrail/inferrail/internal/telemetry/journal"
	"github.com/inferrail/inferrail/internal/telemetry/recording"
	"github.com/inferrail/inferrail/internal/telemetry/tracing"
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
	var recent *decisions.Recent
	if requests := s.config.Observability.RecentDecisions; requests > 0 {
		recent = decisions.NewRecent(requests)
		s.gateway.Observe(recent)
	}
	s.admin.ShowDecisions(recent)
}
