package kube

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	// The pause before the next list doubles from minPause to maxPause while rounds end early, and is up to half as long
	// again by chance. A reflector's own would reach a minute, which is long to miss a terminating pod.
	minPause = 100 * time.Millisecond
	maxPause = 3 * time.Second
)

// Follow calls changed with the whole set after each list and each event, until ctx is done. While the API server fails it
// calls only failed, so the last set stands. The calls come one at a time. It logs what goes wrong, once.
func (s *Service) Follow(ctx context.Context, log *slog.Logger, changed func(Set), failed func()) {
	ctx = klog.NewContext(ctx, klogInto(log))
	f := &follower{Service: s, log: log, changed: changed}
	for pause := minPause; ; {
		began := time.Now()
		err := f.round(ctx)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			f.note(&f.outage, s.explain(err), "keeping the group's replicas: ", "")
			failed()
		}
		if err == nil && time.Since(began) >= min(s.group.Resync, maxPause) {
			pause = minPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(pause, 0.5)):
			pause = min(2*pause, maxPause)
		}
	}
}

// follower is both the source and the store of a reflector. Only Follow's goroutine touches its own fields.
type follower struct {
	*Service
	log     *slog.Logger
	changed func(Set)

	slices        map[string]*endpointSlice // by name
	outage, fault string                    // as they were last logged
}

// round lists, and then watches until the next list is due. A reflector's own resync only replays what it has heard, so it
// would not find an event that was lost.
func (f *follower) round(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var watchErr error
	due := time.AfterFunc(math.MaxInt64, cancel) // set once the list is in, however long that takes
	defer due.Stop()
	arm := sync.OnceFunc(func() { due.Reset(f.group.Resync) })
	source := plainListWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) { return f.list(ctx) },
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			arm()
			w, err := f.watch(ctx, o.ResourceVersion)
			if err == nil && f.outage != "" {
				f.note(&f.outage, nil, "", "the group can be watched again")
				f.publish()
			} else if err != nil && ctx.Err() == nil {
				watchErr = err
				cancel() // or the reflector would try again, unheard
			}
			return w, err
		},
	}}
	err := cache.NewReflectorWithOptions(source, new(endpointSlice), f, cache.ReflectorOptions{Name: f.group.Name}).ListAndWatchWithContext(ctx)
	if ctx.Err() != nil {
		return watchErr
	}
	return errors.Unwrap(err) // the list's own
}

// plainListWatch keeps a reflector from asking for the list as a stream, which older servers refuse.
type plainListWatch struct{ *cache.ListWatch }

func (plainListWatch) IsWatchListSemanticsUnSupported() bool { return true }

// note logs an error unless it is the last one again, and its end.
func (f *follower) note(last *string, err error, before, ended string) {
	switch {
	case err != nil && err.Error() != *last:
		*last = err.Error()
		f.log.Warn(before + *last)
	case err == nil && *last != "":
		*last = ""
		f.log.Info(ended)
	}
}

func (f *follower) publish() {
	set := setOf(f.group, slices.Collect(maps.Values(f.slices)))
	f.note(&f.fault, set.Fault, "", "the group's Service is in order again")
	set.Unwatched = f.outage != ""
	f.changed(set)
}

func (f *follower) Replace(items []any, _ string) error {
	f.slices = make(map[string]*endpointSlice, len(items))
	for _, item := range items {
		f.put(item.(*endpointSlice))
	}
	f.publish()
	return nil
}

func (f *follower) put(slice *endpointSlice) { f.slices[slice.Name] = slice }

func (f *follower) Add(item any) error { return f.Update(item) }

func (f *follower) Update(item any) error {
	f.put(item.(*endpointSlice))
	f.publish()
	return nil
}

func (f *follower) Delete(item any) error {
	delete(f.slices, item.(*endpointSlice).Name)
	f.publish()
	return nil
}

func (f *follower) Resync() error { return nil }
