package e2e

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// Inform runs an informer. awaitCache waits until the descriptions of what it holds, sorted, are as wanted.
func Inform[T runtime.Object](
	c *Cluster, namespace, resource string, kind T, describe func(T) string,
) (awaitCache func(want string), stop func()) {
	t := c.T
	informer := cache.NewSharedInformer(cache.NewListWatchFromClient(c.Typed.Core.RESTClient(), resource, namespace, fields.Everything()),
		kind, 0)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return func(want string) {
		Eventually(t, "the cache holds "+want, func() bool {
			var found []string
			for _, held := range informer.GetStore().List() {
				found = append(found, describe(held.(T)))
			}
			slices.Sort(found)
			return strings.Join(found, " ") == want
		})
	}, stop
}

// InformOnConfigMaps is Inform for the default namespace's ConfigMaps, each described as "name=value".
func (c *Cluster) InformOnConfigMaps() (awaitCache func(want string), stop func()) {
	return Inform(c, "default", "configmaps", &corev1.ConfigMap{}, func(m *corev1.ConfigMap) string { return m.Name + "=" + m.Data["v"] })
}
