package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/patch"
	"github.com/coracle/coracle/sqlstore"
)

// Dispatcher takes one attempt at an operation through the admission webhooks. One goroutine uses it.
type Dispatcher struct {
	*Target
	Hooks        []*Hook // in the order of calling
	Caller       *Caller
	Host         Host
	Objects      define.Reader
	ReviewAccess ReviewAccess
	Logger       *slog.Logger

	Operation       v1.OperationType
	Namespace, Name string
	User            *authenticationv1.UserInfo
	DryRun          bool
	// Each of these may be nil. The objects are of the kind of Names[0].
	Object, Old, Options runtime.Object
	// Confidential keeps the object's values out of errors.
	Confidential bool
	// Internal marks a write by the server itself, whose errors go to the log. If it is also confidential,
	// a webhook's own messages are left out too.
	Internal bool

	namespaceLabels labels.Labels
	// upToDate are the hooks that have seen the object as it is now, and ask to see it again if it changes.
	upToDate []*Hook
	// outdated are those for which it has changed.
	outdated []*Hook
}

// Host is what a Dispatcher needs of the write pipeline. Names are indexes into Target.Names.
type Host interface {
	// Convert returns an object as another name serves it. The two may share parts.
	Convert(obj runtime.Object, from, to int) (runtime.Object, error)
	// Patch returns a new object, decoded and defaulted.
	Patch(obj runtime.Object, name int, p *patch.Patch) (runtime.Object, error)
	// WithLocksReleased calls wait without holding anything that other requests need.
	WithLocksReleased(ctx context.Context, wait func()) error
	// Warn sends the client warnings.
	Warn(texts ...string)
}

// Mutate takes Object through the mutating webhooks, one after the other, and reports whether they changed it.
func (d *Dispatcher) Mutate(ctx context.Context) (changed bool, err error) {
	return d.mutateWhere(ctx, func(*Hook) bool { return true })
}

// Reinvoke is a second Mutate, for the webhooks that ask to be called again and whose object has changed since their call.
func (d *Dispatcher) Reinvoke(ctx context.Context) (changed bool, err error) {
	return d.mutateWhere(ctx, func(h *Hook) bool { return slices.Contains(d.outdated, h) })
}

// ObjectChanged records a change to Object, for Reinvoke.
func (d *Dispatcher) ObjectChanged() {
	d.outdated = append(d.outdated, d.upToDate...)
	d.upToDate = nil
}

func (d *Dispatcher) mutateWhere(ctx context.Context, shouldCall func(*Hook) bool) (changed bool, err error) {
	for _, h := range d.Hooks {
		if !h.id.mutates || !shouldCall(h) {
			continue
		}
		before := d.Object
		wasCalled, err := d.mutateBy(ctx, h)
		if err != nil {
			return false, err
		}
		if before != d.Object && !equality.Semantic.DeepEqual(before, d.Object) {
			changed = true
			d.ObjectChanged()
		}
		if wasCalled && ptr.Deref(h.spec.ReinvocationPolicy, "") == v1.IfNeededReinvocationPolicy {
			d.upToDate = append(d.upToDate, h)
		}
	}
	return changed, nil
}

func (d *Dispatcher) mutateBy(ctx context.Context, h *Hook) (wasCalled bool, err error) {
	r, err := d.reviewFor(ctx, h)
	if r == nil {
		return false, err
	}
	if err := d.send(ctx, r); err != nil {
		return true, err
	}
	if err := d.checkResponse(r); err != nil || r.failure != nil || len(r.response.Patch) == 0 {
		return true, err
	}
	p, err := patch.Parse(types.JSONPatchType, r.response.Patch, nil)
	switch {
	case err != nil:
		return true, d.failed(h, d.redacted("its patch cannot be read", err))
	case p.IsEmpty:
		return true, nil
	case d.Object == nil:
		return true, h.callFailed(errors.New("it sent a patch, but a delete has no object to change"))
	}
	obj, err := d.Host.Patch(r.object, r.name, p)
	if apierrors.IsBadRequest(err) {
		return true, Error{
			apierrors.NewBadRequest(d.redacted(fmt.Sprintf("the object is refused as webhook %q leaves it", h.id.name), err).Error()),
		}
	} else if err != nil {
		return true, h.callFailed(d.redacted("its patch does not fit the object", err))
	}
	d.Object, err = d.Host.Convert(obj, r.name, 0)
	return true, err
}

// Validate asks all the validating webhooks at once. Of several refusals, that of the first webhook counts.
func (d *Dispatcher) Validate(ctx context.Context) error {
	var reviews []*review
	for _, h := range d.Hooks {
		if h.id.mutates {
			continue
		}
		if r, err := d.reviewFor(ctx, h); err != nil {
			return err
		} else if r != nil {
			reviews = append(reviews, r)
		}
	}
	if len(reviews) == 0 {
		return nil
	}
	if err := d.send(ctx, reviews...); err != nil {
		return err
	}
	var first error
	for _, r := range reviews {
		if err := d.checkResponse(r); first == nil {
			first = err
		}
	}
	return first
}

// send gives each review a response or a failure.
func (d *Dispatcher) send(ctx context.Context, reviews ...*review) error {
	reservations := make([]*reservation, len(reviews))
	for i, r := range reviews {
		var err error
		if reservations[i], err = d.Caller.limiter.reserve(ctx, r.hook, len(r.body)); err != nil {
			return err
		}
		defer reservations[i].release()
	}
	err := d.Host.WithLocksReleased(ctx, func() {
		var calls sync.WaitGroup
		for i, r := range reviews {
			calls.Go(func() {
				defer reservations[i].release()
				r.response, r.failure = r.post(ctx, d.Caller)
				r.body = nil
			})
		}
		calls.Wait()
	})
	if ctx.Err() != nil { // the request has ended, which a failure policy must not ignore
		return ctx.Err()
	}
	return err
}

func (d *Dispatcher) checkResponse(r *review) error {
	if errors.Is(r.failure, sqlstore.ErrUnavailable) { // its Service could not be read, which is not the webhook's failure
		return r.failure
	} else if r.failure != nil {
		return d.failed(r.hook, r.failure)
	}
	hideResponse := d.Confidential && d.Internal
	if !hideResponse {
		d.Host.Warn(r.response.Warnings...)
	}
	switch {
	case r.response.Allowed:
		return nil
	case hideResponse:
		return r.hook.denied(&admissionv1.AdmissionResponse{})
	}
	return r.hook.denied(r.response)
}

// failed applies a webhook's failure policy.
func (d *Dispatcher) failed(h *Hook, cause error) error {
	if !h.failsOpen() {
		return h.callFailed(cause)
	}
	d.Logger.Warn("a webhook failed, and its policy is to ignore that",
		"configuration", h.id.configuration, "webhook", h.id.name, "error", cause)
	return nil
}

// redacted leaves out a library's message where it could quote a Secret.
func (d *Dispatcher) redacted(what string, cause error) error {
	if d.Confidential {
		return errors.New(what)
	}
	return fmt.Errorf("%s: %.1024s", what, cause.Error())
}
