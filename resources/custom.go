package resources

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// Each version of a custom resource has rules of its own. So a write stays in its version
// all through the pipeline, and is converted only to be stored.

// mounted is one generation of a definition, while it is served.
type mounted struct {
	*custom.Definition
	versions []*Resource
	// state is the definition's newest summary, which can change within a generation.
	state    atomic.Pointer[summary]
	lifetime context.Context
	retire   context.CancelFunc
	// largeObjects is a budget of its own, if a conversion webhook could hold up whoever has a share.
	largeObjects *semaphore.Weighted
	// indexed is closed once all objects can be selected by the present fields.
	indexed     chan struct{}
	markIndexed func()
}

func (r *Registry) mount(s *summary) *mounted {
	around := custom.Surroundings{Cache: &r.definitions.cache, Read: r.readDefinition, Call: r.callConverter}
	m := &mounted{Definition: custom.NewDefinition(s.CustomResourceDefinition, s.revision, around), indexed: make(chan struct{})}
	m.markIndexed = sync.OnceFunc(func() { close(m.indexed) })
	m.lifetime, m.retire = context.WithCancel(context.Background())
	if m.ConvertsByWebhook() {
		m.largeObjects = semaphore.NewWeighted(largeObjectBudget)
	}
	names := &s.Status.AcceptedNames
	for _, version := range m.Versions {
		resource := newResource(version.Resource())
		resource.mounted, resource.custom, resource.Deprecation = m, version, version.Deprecation()
		resource.Singular, resource.ListKind = names.Singular, names.ListKind
		resource.schemaName, resource.listSchemaName = version.SchemaName(names.Kind), version.SchemaName(names.ListKind)
		if maps.Copy(resource.selectable, version.Selectable()); !resource.Namespaced {
			delete(resource.selectable, "metadata.namespace")
		}
		m.versions = append(m.versions, resource)
	}
	types := once(m, "types", func() (managedfields.TypeConverter, error) { return newTypeConverter(formsOf(m.versions)...) })
	for _, resource := range m.versions {
		resource.mount(class{}, classScheme{resource, m.versions}, types)
		slices.Reverse(resource.Subresources) // kube-apiserver lists status first
	}
	return m
}

func (r *Registry) callConverter(to webhook.Endpoint, timeout time.Duration, request, response any) error {
	return r.callWebhook(r.definitions.converting, to, timeout, request, response)
}

// StopConverting ends the calls to conversion webhooks, for good. They belong to no one request, and would hold up a stop.
func (r *Registry) StopConverting() { r.definitions.stopConverting() }

func (r *Registry) budgetFor(resource *Resource) *semaphore.Weighted {
	if m := resource.mounted; m != nil && m.largeObjects != nil {
		return m.largeObjects
	}
	return r.largeObjects
}

// survive is deferred around the libraries that run users' schemas, since no request may be there to catch their panic.
func (r *Registry) survive(err *error) {
	if cause := recover(); cause != nil {
		r.logger.Error("panic", "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("panic: %v", cause)
	}
}

func (r *Registry) readDefinition(ctx context.Context, name string) (*apiextensionsv1.CustomResourceDefinition, error) {
	obj, err := r.Read(ctx, &Request{Resource: r.catalog.Stored(storedDefinitions), Name: name})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	whole, _ := obj.(*apiextensionsv1.CustomResourceDefinition)
	return whole, err
}

// once builds something on first use. What is built for a custom resource can be dropped again.
func once[T any](m *mounted, name string, build func() (T, error)) func() (T, error) {
	if m == nil {
		return sync.OnceValues(build)
	}
	return func() (T, error) { return custom.Keep(m.Definition, name, build) }
}

// Lifetime ends when a custom resource's definition has changed or gone. It is nil for a built-in one.
func (r *Resource) Lifetime() context.Context {
	if r.mounted == nil {
		return nil
	}
	return r.mounted.lifetime
}

// ListedVerbs are the resource's verbs as discovery shows them: without the writes, once its definition is being deleted.
func (r *Resource) ListedVerbs() []string {
	if r.mounted != nil && r.mounted.state.Load().DeletionTimestamp != nil {
		return []string{"delete", "deletecollection", "get", "list", "watch"}
	}
	return r.Verbs("")
}

// otherKind is the refusal of a custom object that says it is of another kind, or nil.
func (req *Request) otherKind(obj any) error {
	own, isCustom := obj.(*custom.Object)
	if !isCustom || own.Kind == "" || own.APIVersion == "" {
		return nil
	}
	var errs field.ErrorList
	if want := req.Resource.Kind; own.Kind != want {
		errs = append(errs, field.Invalid(field.NewPath("kind"), own.Kind, "must be "+want))
	}
	if want := req.Resource.GroupVersion.String(); own.APIVersion != want {
		errs = append(errs, field.Invalid(field.NewPath("apiVersion"), own.APIVersion, "must be "+want))
	}
	if errs == nil {
		return nil
	}
	return invalid(schema.GroupKind{Group: req.Resource.GroupVersion.Group, Kind: fmt.Sprintf("%.100s", own.Kind)}, own.Name, errs)
}

// coerce prunes and defaults a custom object, and returns its unknown and repeated fields.
func (f *Representation) coerce(obj any) ([]error, error) {
	if f.custom == nil {
		return nil, nil
	}
	return f.custom.Coerce(obj.(*custom.Object))
}

func (req *Request) checkSchema(ctx context.Context, obj, old Object, found field.ErrorList) (field.ErrorList, error) {
	if req.Resource.custom == nil {
		return nil, nil
	}
	write := custom.Write{Object: obj.(*custom.Object), OnlyStatus: req.Subresource == "status", Warn: req.warn, Found: found}
	write.Old, _ = old.(*custom.Object)
	return req.Resource.custom.Validate(ctx, &write)
}

// commitCustom stores an object only under the generation whose rules it passed, and a new one only until its definition is deleted.
func (r *Registry) commitCustom(ctx context.Context, req *Request, write sqlstore.Write) (int64, error) {
	m := req.Resource.mounted
	for {
		state := m.state.Load()
		switch {
		case m.lifetime.Err() != nil:
			return 0, m.Changed(write.Record.Name)
		case write.Operation == sqlstore.Create && state.DeletionTimestamp != nil:
			return 0, apierrors.NewForbidden(req.Resource.groupResource(), write.Record.Name, errors.New("the definition is being deleted, and takes no new objects"))
		case req.DryRun:
			return write.Record.Revision, nil
		}
		write.Definition = sqlstore.Guard{Key: sqlstore.Key{Resource: storedDefinitions, Name: state.Name}, Revision: state.revision}
		revision, err := r.store.Commit(ctx, write)
		if !errors.Is(err, sqlstore.ErrRedefined) {
			return revision, err
		}
		if err := r.definitions.table.Refresh(ctx); err != nil {
			return 0, err
		}
	}
}
