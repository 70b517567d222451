package resources

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/sqlstore"
)

// requestClient reads and writes other objects on behalf of one request. It is the define.Client of an action,
// the define.WriteContext of a kind's rules, and the define.Reader of admission.
type requestClient struct {
	ctx      context.Context
	registry *Registry
	cause    *Request
	// replacedKey is the damaged object that the request replaces, if any. Its unique keys count as free.
	replacedKey sqlstore.Key
}

func (r *Registry) clientFor(ctx context.Context, cause *Request) *requestClient {
	return &requestClient{ctx: ctx, registry: r, cause: cause}
}

func (c *requestClient) request(resource schema.GroupResource, namespace, name string) *Request {
	return &Request{
		Resource:      c.registry.catalog.Stored(resource.String()),
		Namespace:     namespace,
		Name:          name,
		DryRun:        c.cause.DryRun,
		FieldManager:  c.cause.FieldManager,
		Warn:          c.cause.Warn,
		User:          c.cause.User,
		Yielder:       c.cause.Yielder,
		SkipsWebhooks: true,
	}
}

func (c *requestClient) Get(resource schema.GroupResource, namespace, name string) (Object, error) {
	return c.registry.Read(c.ctx, c.request(resource, namespace, name))
}

func (c *requestClient) Each(name schema.GroupResource, namespace, labelSelector string, visit func(Object) error) (err error) {
	resource := c.registry.catalog.Stored(name.String())
	selection := resource.All(namespace)
	if selection.Labels, err = labels.Parse(labelSelector); err != nil {
		return err
	}
	damaged, err := c.registry.each(c.ctx, resource, selection, visit)
	if damaged != nil { // it may be the one that would refuse the request, as a disruption budget does
		return damaged
	}
	return err
}

func (c *requestClient) Edit(resource schema.GroupResource, namespace, name, subresource string, edit func(Object) error) error {
	req := c.request(resource, namespace, name)
	req.Subresource = subresource
	req.skipsFieldTracking = subresource != ""
	// Webhooks see an edit of the resource itself, as by a rollback, or that would be a way around them.
	req.SkipsWebhooks = subresource != ""
	_, err := c.registry.Edit(c.ctx, req, edit)
	return err
}

func (c *requestClient) Delete(resource schema.GroupResource, namespace, name string, options *metav1.DeleteOptions) error {
	_, err := c.registry.Delete(c.ctx, c.request(resource, namespace, name), options)
	return err
}

func (c *requestClient) IsKeyTaken(key string) (bool, error) {
	holder, isTaken, err := c.registry.store.Tags().First(c.ctx, sqlstore.ExclusiveTag(key))
	return isTaken && holder != c.replacedKey, err
}

func (c *requestClient) TakenKeys(prefix string) (keys []string, err error) {
	query := sqlstore.TagQuery{Tag: sqlstore.ExclusiveTag(prefix), AsPrefix: true}
	err = c.registry.store.Tags().EachPage(c.ctx, query, func(page []sqlstore.Tagged) error {
		for _, tagged := range page {
			keys = append(keys, tagged.Tag.Name())
		}
		return nil
	})
	return keys, err
}

func (c *requestClient) Now() metav1.Time { return metav1.NewTime(c.registry.now()) }

func (c *requestClient) Uptime() time.Duration { return c.registry.store.Uptime() }

func (c *requestClient) MakeDryRun() { c.cause.DryRun = true }

func (c *requestClient) Warn(texts ...string) { c.cause.warn(texts...) }
