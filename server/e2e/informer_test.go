package e2e

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1" // the factory would take a minute to compile those of every group
	"k8s.io/client-go/tools/cache"
)

// inform runs an informer. awaitCache waits until the descriptions of what it holds, sorted, are as wanted.
func inform[T any](t *testing.T, informer cache.SharedIndexInformer, describe func(T) string) (awaitCache func(want string), stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return func(want string) {
		eventually(t, "the cache holds "+want, func() bool {
			var found []string
			for _, held := range informer.GetStore().List() {
				found = append(found, describe(held.(T)))
			}
			slices.Sort(found)
			return strings.Join(found, " ") == want
		})
	}, stop
}

func (c *cluster) informOnConfigMaps() (awaitCache func(want string), stop func()) {
	return inform(c.t, coreinformers.NewConfigMapInformer(c.typed, "default", 0, nil), func(m *corev1.ConfigMap) string { return m.Name + "=" + m.Data["v"] })
}
