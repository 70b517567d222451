package resources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/coracle/coracle/resources/internal/own"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

const configurationGroup = admissionv1.GroupName

// ErrWebhook is in the error for a write of the server's own that a webhook has kept from going through.
// It is no Status, since whatever code the webhook chose, the write is worth trying again.
var ErrWebhook = errors.New("held up by a webhook")

// ReviewAccessWith lets the match conditions of webhooks ask who may do what. Call it before the registry is used.
func (r *Registry) ReviewAccessWith(review func(context.Context, *authorizationv1.SubjectAccessReview) error) {
	r.reviewAccess = review
}

// admission is what a request has if some webhook may want to see it. Without one, each of its steps does nothing.
type admission struct {
	registry *Registry
	req      *Request
	hooks    []*webhook.Hook
	target   webhook.Target
	names    []*Resource // for each of the target's

	held     holdings
	began    time.Time
	attempts int
	// isShuffled is set once a webhook has copied or moved values within a confidential object.
	isShuffled bool
}

// isBeyondWebhooks keeps a webhook from preventing its own removal, a revocation, or the answer to who may do what.
func (req *Request) isBeyondWebhooks() bool {
	group := req.Resource.GroupVersion.Group
	return req.SkipsWebhooks || group == configurationGroup || group == own.GroupVersion().Group || req.Resource.Answers("")
}

// withWebhooks returns the request itself, or a copy of it that has an admission.
func (r *Registry) withWebhooks(ctx context.Context, req *Request) (*Request, error) {
	if req.isBeyondWebhooks() {
		return req, nil
	}
	set, err := r.hooks.get(ctx)
	if err != nil || len(set.hooks)+len(set.damaged) == 0 {
		return req, err
	}
	a := &admission{registry: r, names: r.namesFor(req), began: time.Now()}
	for _, configuration := range set.damaged {
		if mayHaveConcerned(configuration, a.names) {
			return req, &sqlstore.DamagedError{Record: *configuration}
		}
	}
	a.target = webhook.Target{Subresource: req.Subresource, Namespaced: req.Resource.Namespaced}
	for _, name := range a.names {
		a.target.Names = append(a.target.Names, webhook.Name{Resource: name.name(), Kind: name.RepresentationOf(req.Subresource).groupVersionKind()})
	}
	for _, hook := range set.hooks {
		if hook.MayConcern(&a.target) {
			a.hooks = append(a.hooks, hook)
		}
	}
	if len(a.hooks) == 0 {
		return req, nil
	}
	a.req = new(*req)
	a.req.admission = a
	return a.req, nil
}

// namesFor returns the request's name and then its equivalents. An alias that discovery hides counts as what it stands for.
func (r *Registry) namesFor(req *Request) []*Resource {
	made := req.Resource
	if made.unlisted {
		made = made.stored
	}
	return append([]*Resource{made}, slices.DeleteFunc(r.catalog.equivalents(made), func(other *Resource) bool {
		return other.name() == made.name() || other.facets[req.Subresource] == nil
	})...)
}

func (a *admission) of(operation admissionv1.OperationType, name string, obj, old, options runtime.Object) *webhook.Admission {
	req, user := a.req, a.req.User
	if user == nil {
		user = &authenticationv1.UserInfo{Username: "system:apiserver", Groups: []string{"system:authenticated", "system:masters"}}
	}
	return &webhook.Admission{
		Target: &a.target, Hooks: a.hooks, Caller: a.registry.caller, Host: a, Logger: a.registry.logger,
		Operation: operation, Namespace: req.Namespace, Name: name, User: user, DryRun: req.DryRun,
		Object: obj, Old: old, Options: options, Confidential: req.isConfidential(), Unattended: req.User == nil,
	}
}

// ofWrite takes objects in the request's form. Without an old one, the write is a create.
func (a *admission) ofWrite(name string, obj, old runtime.Object) *webhook.Admission {
	options := metav1.UpdateOptions{TypeMeta: optionsKind("UpdateOptions"), FieldValidation: a.req.FieldValidation}
	if !a.req.IsManagerImplied {
		options.FieldManager = a.req.FieldManager
	}
	if a.req.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if old != nil {
		return a.of(admissionv1.Update, name, obj, old, &options)
	}
	options.TypeMeta = optionsKind("CreateOptions")
	return a.of(admissionv1.Create, name, obj, nil, new(metav1.CreateOptions(options)))
}

func optionsKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{Kind: kind, APIVersion: metav1.SchemeGroupVersion.String()}
}

// mutate takes an object in the request's form, with its fields tracked: what a webhook sets, nobody owns.
// The stored object is nil or empty on a create.
func (a *admission) mutate(ctx context.Context, obj, stored Object) (_ Object, err error) {
	if a == nil {
		return obj, nil
	}
	if err := a.countAttempt(); err != nil {
		return nil, err
	}
	r, req := a.registry, a.req
	var old Object
	if stored != nil && exists(stored) {
		old, err = req.facet().open(stored)
	} else {
		_, err = r.admitToNamespace(ctx, req, obj.GetName())
	}
	if err != nil {
		return nil, err
	}
	// Webhooks expect to find what built-in admission adds, such as tolerations, but nothing allocated yet.
	builtIn := func(obj runtime.Object) error {
		if d := req.Resource.definition; d.Claims == nil && req.Resource.source == nil {
			return r.admit(ctx, req, d.Admit, obj.(Object), old)
		}
		return nil
	}
	run, owners := a.ofWrite(obj.GetName(), obj, old), obj.GetManagedFields()
	if err := run.Mutate(ctx, builtIn); err != nil {
		return nil, a.outcome(err)
	}
	if obj = run.Object.(Object); managedfields.ValidateManagedFields(obj.GetManagedFields()) != nil {
		req.warn("metadata.managedFields: a webhook's change to them is malformed, and is dropped")
		obj.SetManagedFields(owners)
	}
	if old == nil { // in an update, a new name is for validation to refuse
		return obj, a.discreetly(req.checkNames(obj))
	}
	return obj, nil
}

// validate takes the valid object and the old one or nil, in their stored form.
func (a *admission) validate(ctx context.Context, obj, old Object) (err error) {
	if a == nil {
		return nil
	}
	if obj, err = a.show(obj); err == nil && old != nil {
		old, err = a.show(old)
	}
	if err != nil {
		return err
	}
	return a.outcome(a.ofWrite(obj.GetName(), obj, old).Validate(ctx))
}

// show returns a stored object in the request's form. A Scale has managed fields only on its way in.
func (a *admission) show(stored Object) (Object, error) {
	obj, err := a.req.facet().open(stored)
	if err == nil && a.req.Subresource == "scale" {
		obj.SetManagedFields(nil)
	}
	return obj, err
}

// allowDelete takes the stored object.
func (a *admission) allowDelete(ctx context.Context, stored Object, options *metav1.DeleteOptions) error {
	if a == nil {
		return nil
	}
	if err := a.countAttempt(); err != nil {
		return err
	}
	old, err := a.show(stored)
	if err != nil {
		return err
	}
	options = new(*options)
	options.TypeMeta = optionsKind("DeleteOptions")
	_, err = a.pass(ctx, a.of(admissionv1.Delete, a.req.Name, nil, old, options))
	return err
}

// pass is for an operation that has no steps of its own between the two kinds of webhook.
func (a *admission) pass(ctx context.Context, run *webhook.Admission) (runtime.Object, error) {
	err := run.Mutate(ctx, func(runtime.Object) error { return nil })
	if err == nil {
		err = run.Validate(ctx)
	}
	return run.Object, a.outcome(err)
}

// countAttempt ends a write that keeps losing, as it does if its webhook changes the same object each time.
func (a *admission) countAttempt() error {
	const mostAttempts, longest = 500, time.Minute
	if a.attempts++; a.attempts > mostAttempts || a.attempts > 1 && time.Since(a.began) > longest {
		cause := errors.New("the object keeps changing while webhooks look at it; try again")
		return a.outcome(webhook.Error{StatusError: apierrors.NewConflict(a.req.Resource.groupResource(), a.req.Name, cause)})
	}
	return nil
}

func (a *admission) outcome(err error) error {
	if a.req.User == nil && errors.As(err, new(webhook.Error)) {
		return fmt.Errorf("%w: %s", ErrWebhook, err.Error())
	}
	return err
}

// discreetly takes the error of validation, which may quote the field that a webhook has copied a Secret's value to.
func (a *admission) discreetly(err error) error {
	if a != nil && a.isShuffled {
		return namingFieldsAlone(err)
	}
	return err
}
