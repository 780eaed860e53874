package kube

import (
	"log/slog"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// klogRouted guards klog's one logger for the whole process, which cannot be changed once it is in use.
var klogRouted sync.Once

// routeKlog keeps client-go from writing to stderr in a format of its own.
func routeKlog(log *slog.Logger) {
	klogRouted.Do(func() { klog.SetLoggerWithOptions(klogInto(log), klog.ContextualLogger(true)) })
}

// klogInto makes client-go's remarks debug lines, and leaves its errors errors. Its verbose levels, which print whole
// requests, fall below any that the config can ask for.
func klogInto(log *slog.Logger) logr.Logger {
	return logr.FromSlogHandler(log.Handler()).V(int(slog.LevelInfo - slog.LevelDebug))
}
