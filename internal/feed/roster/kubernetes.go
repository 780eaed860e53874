package roster

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/feed/kube"
)

// ReadyPods returns the replicas that a group stands for now, and what a person has to fix. There may be both.
func ReadyPods(ctx context.Context, g config.KubernetesGroup) (ready []config.Replica, err error) {
	service, err := kube.Open(g, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	set, err := service.Pods(ctx)
	for _, pod := range set.Pods {
		if pod.Ready {
			ready = append(ready, pod.Replica)
		}
	}
	if err == nil && len(ready) == 0 {
		err = fmt.Errorf("the Service %s has no ready pod", g.Service)
	}
	return ready, err
}

// watch returns the source of a Kubernetes group.
func watch(service *kube.Service) source {
	return func(ctx context.Context, log *slog.Logger, tell func(census)) {
		service.Follow(ctx, log, func(set kube.Set) {
			c := census{troubled: set.Fault != nil || set.Unwatched}
			if set.Doubtful {
				c.trust = doubtful
			}
			for _, pod := range set.Pods {
				c.entries = append(c.entries, entry{Replica: pod.Replica, instance: pod.UID, ready: pod.Ready})
			}
			tell(c)
		}, func() { tell(census{trust: unknown, troubled: true}) })
	}
}
