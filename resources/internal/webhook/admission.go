package webhook

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/patch"
	"github.com/coracle/coracle/sqlstore"
)

// Admission is one operation on its way through the webhooks. One goroutine uses it.
type Admission struct {
	*Target
	Hooks  []*Hook // in the order of calling
	Caller *Caller
	Host   Host
	Logger *slog.Logger

	Operation       v1.OperationType
	Namespace, Name string
	User            *authenticationv1.UserInfo
	DryRun          bool
	// Each of these may be nil. The objects are of the kind of Names[0].
	Object, Old, Options runtime.Object
	// Confidential keeps the object's values out of errors. Unattended does so even for a webhook's
	// own words, because no client reads them and they would go to the log.
	Confidential, Unattended bool

	namespaceLabels labels.Labels
}

// Host is the pipeline in which an Admission takes place. Names are indexes into Target.Names.
type Host interface {
	Convert(obj runtime.Object, from, to int) (runtime.Object, error)
	// Patched returns a new object, decoded and defaulted.
	Patched(obj runtime.Object, name int, p *patch.Patch) (runtime.Object, error)
	NamespaceLabels(ctx context.Context, name string) (map[string]string, error)
	// Aside calls wait without holding anything that other requests need.
	Aside(ctx context.Context, wait func()) error
	Warn(texts ...string)
	Authorizer
}

// Mutate takes Object through the mutating webhooks, one after the other. If they change it, it goes through
// a second time, for those that ask to see what came after them. Before each round comes builtIn, which may change it in place.
func (a *Admission) Mutate(ctx context.Context, builtIn func(runtime.Object) error) error {
	var haveSeen []*Hook // the object as it is now, and want to see it again if it changes
	due := sets.New[*Hook]()
	noteChange := func(before runtime.Object) bool {
		if equality.Semantic.DeepEqual(before, a.Object) {
			return false
		}
		due.Insert(haveSeen...)
		haveSeen = nil
		return true
	}
	round := func(isDue func(*Hook) bool) (changed bool, err error) {
		for _, h := range a.Hooks {
			if !h.id.mutates || !isDue(h) {
				continue
			}
			before := a.Object
			wasCalled, err := a.mutateBy(ctx, h)
			if err != nil {
				return false, err
			}
			changed = before != a.Object && noteChange(before) || changed
			if wasCalled && ptr.Deref(h.spec.ReinvocationPolicy, "") == v1.IfNeededReinvocationPolicy {
				haveSeen = append(haveSeen, h)
			}
		}
		return changed, nil
	}
	if err := builtIn(a.Object); err != nil {
		return err
	}
	if changed, err := round(func(*Hook) bool { return true }); err != nil || !changed {
		return err
	}
	before := a.Object.DeepCopyObject()
	if err := builtIn(a.Object); err != nil {
		return err
	}
	noteChange(before)
	_, err := round(due.Has)
	return err
}

func (a *Admission) mutateBy(ctx context.Context, h *Hook) (wasCalled bool, err error) {
	r, err := a.reviewFor(ctx, h)
	if r == nil {
		return false, err
	}
	if err := a.send(ctx, r); err != nil {
		return true, err
	}
	if err := a.judge(r); err != nil || r.failure != nil || len(r.response.Patch) == 0 {
		return true, err
	}
	p, err := patch.Parse(types.JSONPatchType, r.response.Patch, nil)
	switch {
	case err != nil:
		return true, a.failed(h, a.discreetly("its patch cannot be read", err))
	case p.IsEmpty:
		return true, nil
	case a.Object == nil:
		return true, h.broken(errors.New("it sent a patch, but a delete has no object to change"))
	}
	obj, err := a.Host.Patched(r.object, r.name, p)
	if apierrors.IsBadRequest(err) {
		return true, Error{apierrors.NewBadRequest(a.discreetly(fmt.Sprintf("the object is refused as webhook %q leaves it", h.id.name), err).Error())}
	} else if err != nil {
		return true, h.broken(a.discreetly("its patch does not fit the object", err))
	}
	a.Object, err = a.Host.Convert(obj, r.name, 0)
	return true, err
}

// Validate asks all the validating webhooks at once. Of several refusals, that of the first webhook counts.
func (a *Admission) Validate(ctx context.Context) error {
	var reviews []*review
	for _, h := range a.Hooks {
		if h.id.mutates {
			continue
		}
		if r, err := a.reviewFor(ctx, h); err != nil {
			return err
		} else if r != nil {
			reviews = append(reviews, r)
		}
	}
	if len(reviews) == 0 {
		return nil
	}
	if err := a.send(ctx, reviews...); err != nil {
		return err
	}
	var first error
	for _, r := range reviews {
		if err := a.judge(r); first == nil {
			first = err
		}
	}
	return first
}

// send gives each review a response or a failure.
func (a *Admission) send(ctx context.Context, reviews ...*review) error {
	seats := make([]*seat, len(reviews))
	for i, r := range reviews {
		var err error
		if seats[i], err = a.Caller.waiting.enter(ctx, r.hook, len(r.body)); err != nil {
			return err
		}
		defer seats[i].leave()
	}
	err := a.Host.Aside(ctx, func() {
		var calls sync.WaitGroup
		for i, r := range reviews {
			calls.Go(func() {
				defer seats[i].leave()
				r.response, r.failure = r.post(ctx, a.Caller)
				r.body = nil
			})
		}
		calls.Wait()
	})
	if ctx.Err() != nil { // which is no failure of a webhook's, to be ignored
		return ctx.Err()
	}
	return err
}

func (a *Admission) judge(r *review) error {
	if errors.Is(r.failure, sqlstore.ErrUnavailable) { // its Service could not be read, which is no failure of the webhook's
		return r.failure
	} else if r.failure != nil {
		return a.failed(r.hook, r.failure)
	}
	isHushed := a.Confidential && a.Unattended
	if !isHushed {
		a.Host.Warn(r.response.Warnings...)
	}
	switch {
	case r.response.Allowed:
		return nil
	case isHushed:
		return r.hook.denied(&admissionv1.AdmissionResponse{})
	}
	return r.hook.denied(r.response)
}

// failed applies a webhook's failure policy.
func (a *Admission) failed(h *Hook, cause error) error {
	if !h.failsOpen() {
		return h.broken(cause)
	}
	a.Logger.Warn("a webhook failed, and its policy is to ignore that", "configuration", h.id.configuration, "webhook", h.id.name, "error", cause)
	return nil
}

// discreetly leaves out a library's words where they could quote a Secret.
func (a *Admission) discreetly(what string, cause error) error {
	if a.Confidential {
		return errors.New(what)
	}
	return fmt.Errorf("%s: %.1024s", what, cause.Error())
}
