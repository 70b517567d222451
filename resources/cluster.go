package resources

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/sqlstore"
)

// Each visits the selected objects as of one revision, with no more than a page of them in memory.
// It leaves out those that are damaged.
func (r *Registry) Each(ctx context.Context, resource *Resource, selection sqlstore.Selection, visit func(Object) error) error {
	_, err := r.each(ctx, resource, selection, visit)
	return err
}

// each also returns the first object that it has left out.
func (r *Registry) each(ctx context.Context, resource *Resource, selection sqlstore.Selection, visit func(Object) error,
) (damaged *sqlstore.DamagedError, _ error) {
	_, err := r.store.EachPage(ctx, sqlstore.ListQuery{Selection: selection, MaxBytes: 128 << 10}, func(page *sqlstore.Page) error {
		if damaged == nil && len(page.Damaged) > 0 {
			damaged = &sqlstore.DamagedError{Record: page.Damaged[0]}
		}
		for i := range page.Records {
			obj, err := resource.Decode(&page.Records[i])
			if err != nil {
				return err
			}
			if err := visit(obj); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return damaged, nil
}

// Read returns the current version of an object, decoded.
func (r *Registry) Read(ctx context.Context, req *Request) (Object, error) {
	record, err := r.Get(ctx, req)
	if err != nil {
		return nil, err
	}
	return req.Resource.Decode(&record)
}

// cluster is the define.Cluster of one request.
type cluster struct {
	ctx      context.Context
	registry *Registry
	cause    *Request
}

func (c cluster) request(resource schema.GroupResource, namespace, name string) *Request {
	return &Request{
		Resource: c.registry.catalog.Stored(resource.String()), Namespace: namespace, Name: name,
		DryRun: c.cause.DryRun, FieldManager: c.cause.FieldManager, Warn: c.cause.Warn,
		User: c.cause.User, Yielder: c.cause.Yielder, SkipsWebhooks: true,
	}
}

func (c cluster) Get(resource schema.GroupResource, namespace, name string) (Object, error) {
	return c.registry.Read(c.ctx, c.request(resource, namespace, name))
}

func (c cluster) Each(name schema.GroupResource, namespace, labelSelector string, visit func(Object) error) (err error) {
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

func (c cluster) Edit(resource schema.GroupResource, namespace, name, subresource string, edit func(Object) error) error {
	req := c.request(resource, namespace, name)
	// Webhooks see an edit of the resource itself, as by a rollback, or that would be a way around them.
	req.Subresource, req.untracked, req.SkipsWebhooks = subresource, subresource != "", subresource != ""
	_, err := c.registry.Edit(c.ctx, req, edit)
	return err
}

func (c cluster) Delete(resource schema.GroupResource, namespace, name string, options *metav1.DeleteOptions) error {
	_, err := c.registry.Delete(c.ctx, c.request(resource, namespace, name), options)
	return err
}

func (c cluster) IsClaimed(name string) (bool, error) {
	holder, isClaimed, err := c.registry.store.FirstTagged(c.ctx, sqlstore.ExclusiveTag(name))
	return isClaimed && (c.cause.overwrites == nil || holder != c.cause.key()), err
}

func (c cluster) Claimed(prefix string) (names []string, err error) {
	err = c.registry.store.EachTagged(c.ctx, sqlstore.TagQuery{Tag: sqlstore.ExclusiveTag(prefix), AsPrefix: true}, func(page []sqlstore.Tagged) error {
		for _, held := range page {
			names = append(names, held.Tag.Name())
		}
		return nil
	})
	return names, err
}

func (c cluster) Uptime() time.Duration { return c.registry.store.Uptime() }

func (c cluster) MakeDryRun() { c.cause.DryRun = true }

func (c cluster) Warn(texts ...string) { c.cause.warn(texts...) }

func (c cluster) Audit(obj Object, finding string) {
	if !c.cause.DryRun {
		c.registry.logger.Info("audit", "resource", c.cause.Resource.storedAs, "namespace", obj.GetNamespace(), "name", obj.GetName(), "finding", finding)
	}
}

// admit runs one of a definition's admission steps, unless the request is to a subresource.
func (r *Registry) admit(ctx context.Context, req *Request, step func(c define.Cluster, obj, old Object) error, obj, old Object) error {
	if req.Subresource != "" {
		return nil
	}
	err := step(cluster{ctx, r, req}, obj, old)
	if refusal, ok := errors.AsType[define.Refusal](err); ok {
		return apierrors.NewForbidden(req.Resource.groupResource(), obj.GetName(), refusal)
	}
	return err
}
