package webhooks

import (
	"context"
	"errors"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/webhook"
)

// request is what the two plugins know of one request, over all attempts at it.
type request struct {
	options    *Options
	attributes *plugin.Attributes
	target     webhook.Target
	hooks      []*webhook.Hook
	began      time.Time
	attempts   int

	// mutating is the present attempt's dispatcher, and mutated a copy of the object as its webhooks left it.
	mutating *webhook.Dispatcher
	mutated  runtime.Object
}

// mutate calls the webhooks in the chain's first pass. If they change the object, the other plugins run again,
// and then the webhooks that ask to be reinvoked. If those change it too, only the other plugins run once more.
func (r *request) mutate(ctx context.Context) error {
	a := r.attributes
	var call func(context.Context) (changed bool, err error)
	switch a.Pass {
	case 0:
		if err := r.countAttempt(); err != nil {
			return err
		}
		r.mutating = r.newDispatcher()
		call = r.mutating.Mutate
	case 1:
		r.mutating.Object = r.toRequestKind(a.Object)
		if !equality.Semantic.DeepEqual(r.mutated, a.Object) {
			r.mutating.ObjectChanged()
		}
		call = r.mutating.Reinvoke
	default:
		return nil
	}

	changed, err := call(ctx)
	if err != nil || !changed {
		return err
	}
	a.Object = a.Host.FromRequestKind(r.mutating.Object)
	a.NeedsAnotherPass = true
	r.mutated = a.Object.DeepCopyObject()
	return nil
}

func (r *request) validate(ctx context.Context) error { return r.newDispatcher().Validate(ctx) }

// countAttempt ends a write that keeps conflicting, as it does if its webhook changes the same object each time.
func (r *request) countAttempt() error {
	const maxAttempts, maxDuration = 500, time.Minute
	r.attempts++
	if r.attempts > maxAttempts || r.attempts > 1 && time.Since(r.began) > maxDuration {
		a, cause := r.attributes, errors.New("the object keeps changing while webhooks look at it; try again")
		return webhook.Error{StatusError: apierrors.NewConflict(a.RequestResource.GroupResource(), a.Name, cause)}
	}
	return nil
}

func (r *request) newDispatcher() *webhook.Dispatcher {
	a := r.attributes
	d := &webhook.Dispatcher{
		Target:       &r.target,
		Hooks:        r.hooks,
		Caller:       r.options.Caller,
		Host:         a.Host,
		Objects:      a.Objects,
		ReviewAccess: r.options.ReviewAccess,
		Logger:       r.options.Logger,
		Operation:    a.Operation,
		Namespace:    a.Namespace,
		Name:         a.Name,
		User:         a.User,
		DryRun:       a.DryRun,
		Object:       r.toRequestKind(a.Object),
		Old:          r.toRequestKind(a.OldObject),
		Options:      optionsOf(a),
		Confidential: a.Confidential,
		Internal:     a.User == nil,
	}
	if obj, hasName := a.Object.(metav1.Object); hasName && a.Subresource == "" {
		d.Name = obj.GetName()
	}
	if d.Internal {
		d.User = &authenticationv1.UserInfo{Username: "system:apiserver", Groups: []string{"system:authenticated", "system:masters"}}
	}
	return d
}

func (r *request) toRequestKind(obj runtime.Object) runtime.Object {
	if obj == nil {
		return nil
	}
	return r.attributes.Host.ToRequestKind(obj)
}

// optionsOf returns the options that a webhook is told of. A connect has none.
func optionsOf(a *plugin.Attributes) runtime.Object {
	kind := func(name string) metav1.TypeMeta {
		return metav1.TypeMeta{Kind: name, APIVersion: metav1.SchemeGroupVersion.String()}
	}
	var dryRun []string
	if a.DryRun {
		dryRun = []string{metav1.DryRunAll}
	}
	switch a.Operation {
	case plugin.Create:
		return &metav1.CreateOptions{
			TypeMeta: kind("CreateOptions"), DryRun: dryRun, FieldManager: a.FieldManager, FieldValidation: a.FieldValidation,
		}
	case plugin.Update:
		return &metav1.UpdateOptions{
			TypeMeta: kind("UpdateOptions"), DryRun: dryRun, FieldManager: a.FieldManager, FieldValidation: a.FieldValidation,
		}
	case plugin.Delete:
		options := *a.DeleteOptions
		options.TypeMeta = kind("DeleteOptions")
		return &options
	}
	return nil
}
