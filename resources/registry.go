package resources

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/resources/internal/document"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// MaxBodyBytes is the limit on a request body, and on the JSON of a stored object.
const MaxBodyBytes = document.MaxBytes

// Registry reads and writes objects. Every write, a client's or a controller's, takes the same steps:
// decode, default, track managed fields, admit, prepare, validate, vet, commit.
type Registry struct {
	store        *sqlstore.Store
	catalog      *Catalog
	cache        *cache.Cache
	logger       *slog.Logger
	now          func() time.Time
	namespaces   namespaceGuards
	definitions  definitions
	contended    keyLocks
	largeObjects *semaphore.Weighted
	caller       *webhook.Caller
	hooks        *configuredHooks
	reviewAccess func(context.Context, *authorizationv1.SubjectAccessReview) error
}

// NewRegistry returns a registry over a store. The logger gets the findings of pod security's audit mode,
// and the clock is for timestamps alone.
func NewRegistry(store *sqlstore.Store, catalog *Catalog, logger *slog.Logger, now func() time.Time) *Registry {
	r := &Registry{store: store, catalog: catalog, logger: logger, now: now, largeObjects: semaphore.NewWeighted(largeObjectBudget)}
	r.cache = cache.New(store, logger)
	r.followDefinitions()
	r.hooks = newConfiguredHooks(r.cache, catalog)
	r.DialWebhooksWith(new(net.Dialer).DialContext)
	return r
}

// Catalog returns the resources that the registry reads and writes.
func (r *Registry) Catalog() *Catalog { return r.catalog }

// Request says what a call is aimed at, and how to write.
type Request struct {
	Resource *Resource
	// Name is empty for Create, which takes it from the object.
	Namespace, Name, Subresource string

	DryRun       bool
	FieldManager string
	// FieldValidation is Ignore, Warn or Strict. The default is Warn.
	FieldValidation string
	// Force makes an apply take over the fields that it conflicts on.
	Force bool
	// Warn, if set, receives warnings for the client.
	Warn func(text string)
	// WriteAuthorizer, if set, has a say in creates and updates.
	WriteAuthorizer WriteAuthorizer
	// User is the caller, as webhooks are told. Nil stands for the server itself.
	User *authenticationv1.UserInfo
	// Yielder, if set, is left while a webhook is waited for.
	Yielder Yielder
	// IsManagerImplied says that the caller did not name the FieldManager, so webhooks are not told it.
	IsManagerImplied bool
	// SkipsWebhooks is for a write that only follows from another, or from the passing of time.
	SkipsWebhooks bool

	untracked  bool
	overwrites *overwritten
	admission  *admission
}

// WriteAuthorizer makes the checks of a caller's rights that depend on the objects. Each retry of a write asks again.
type WriteAuthorizer interface {
	// MayCreate is asked when an update or an apply finds no object.
	MayCreate(ctx context.Context) error
	// MayWrite is shown the valid object in its stored form, and the old one or nil.
	MayWrite(ctx context.Context, obj, old Object) error
}

// Body is the undecoded content of a request.
type Body struct {
	MediaType string
	Data      []byte
}

// Decode fills into from the body, ignoring unknown fields.
func (b Body) Decode(into runtime.Object) error {
	_, err := document.Decode(b.MediaType, b.Data, into)
	return err
}

// Result is the outcome of a write.
type Result struct {
	// Record is the object as it now is, or as it last was.
	Record           sqlstore.Record
	Created, Deleted bool
	// Status is set when the reply should be this instead of the object.
	Status *metav1.Status
}

// Get returns the current version of an object.
func (r *Registry) Get(ctx context.Context, req *Request) (sqlstore.Record, error) {
	record, err := r.store.Get(ctx, req.key())
	if errors.Is(err, sqlstore.ErrNotFound) {
		err = req.notFound()
	}
	return record, err
}

func (req *Request) key() sqlstore.Key { return req.Resource.key(req.Namespace, req.Name) }

func (req *Request) facet() *facet { return req.Resource.facets[req.Subresource] }

// Representation returns the kind that the request carries and is answered with.
func (req *Request) Representation() *Representation { return req.facet().form }

func (req *Request) notFound() error {
	return apierrors.NewNotFound(req.Resource.groupResource(), req.Name)
}

func (req *Request) conflict(format string, args ...any) error {
	return apierrors.NewConflict(req.Resource.groupResource(), req.Name, fmt.Errorf(format, args...))
}

func (req *Request) warn(texts ...string) {
	if req.Warn != nil {
		for _, text := range texts {
			req.Warn(text)
		}
	}
}

// Decode returns the object in the body of a create. For an update there is Registry.DecodeUpdate.
func (req *Request) Decode(body Body) (Object, error) {
	obj := req.Representation().newObject()
	return obj, req.decodeInto(obj, body, noOld)
}

func (req *Request) decodeInto(obj runtime.Object, body Body, findOld findOld, otherVersions ...schema.GroupVersion) (err error) {
	defer req.beDiscreet(&err)
	sloppy, err := req.Representation().decodeBody(body, obj, findOld)
	if err == nil {
		err = req.checkKind(obj, otherVersions...)
	}
	if err != nil {
		return err
	}
	unknown, err := req.Representation().coerce(obj)
	if err != nil {
		return err
	}
	if err := req.judgeSloppyFields(append(sloppy, unknown...)); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}

// checkKind lets a built-in object leave out its kind or apiVersion, but not have others.
func (req *Request) checkKind(obj runtime.Object, otherVersions ...schema.GroupVersion) error {
	want, got := req.Representation(), obj.GetObjectKind().(*metav1.TypeMeta)
	isGiven := func(version schema.GroupVersion) bool { return version.String() == got.APIVersion }
	mustSay := want.custom != nil
	if err := req.otherKind(obj); err != nil && isGiven(want.GroupVersion) {
		return err
	}
	if (mustSay || got.Kind != "") && got.Kind != want.Kind || (mustSay || got.APIVersion != "") && !isGiven(want.GroupVersion) && !slices.ContainsFunc(otherVersions, isGiven) {
		return apierrors.NewBadRequest(fmt.Sprintf("this path takes kind %q of apiVersion %q, but the object is kind %.100q of apiVersion %.100q",
			want.Kind, want.GroupVersion, got.Kind, got.APIVersion))
	}
	return nil
}

func (req *Request) judgeSloppyFields(sloppy []error) error {
	switch {
	case len(sloppy) == 0 || req.FieldValidation == metav1.FieldValidationIgnore:
	case req.FieldValidation == metav1.FieldValidationStrict:
		return runtime.NewStrictDecodingError(sloppy)
	default:
		for _, err := range sloppy {
			req.warn(strings.Join(strings.Fields(err.Error()), " "))
		}
	}
	return nil
}

// invalid keeps the first errors only: a large object can have thousands, and joining them is quadratic.
func invalid(kind schema.GroupKind, name string, errs field.ErrorList) error {
	const mostErrors, longestValue = 100, 1024
	errs = errs[:min(len(errs), mostErrors)]
	for _, err := range errs {
		if text, ok := err.BadValue.(string); ok && len(text) > longestValue {
			err.BadValue = strings.ToValidUTF8(text[:longestValue], "") + "..."
		}
	}
	return apierrors.NewInvalid(kind, fmt.Sprintf("%.*s", longestValue, name), errs)
}
