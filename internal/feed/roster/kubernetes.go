package roster

import (
	"context"
	"log/slog"

	"github.com/inferrail/inferrail/internal/feed/kube"
)

// watch returns the source of a Kubernetes group.
func watch(service *kube.Service) source {
	return func(ctx context.Context, log *slog.Logger, tell func(census)) {
		service.Follow(ctx, log, func(set kube.Set) {
			var c census
			if set.Doubtful {
				c.trust = doubtful
			}
			for _, pod := range set.Pods {
				c.entries = append(c.entries, entry{Replica: pod.Replica, instance: pod.UID, ready: pod.Ready})
			}
			tell(c)
		}, func() { tell(census{trust: unknown}) })
	}
}
