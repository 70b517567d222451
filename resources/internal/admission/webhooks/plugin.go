// Package webhooks has the two plugins that call admission webhooks. Package webhook does the matching and the calls.
//
// The pipeline holds nothing while it waits for a webhook. So a slow one holds up no other write,
// and one that calls back into the server cannot deadlock.
package webhooks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/coraclev1"
	"github.com/coracle/coracle/resources/internal/records"
	"github.com/coracle/coracle/resources/internal/representation"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// Options are what the plugins need.
type Options struct {
	Cache *cache.Cache
	// Served returns the representation of a resource, or nil if it is switched off.
	Served       func(resource string) *representation.Representation
	Caller       *webhook.Caller
	ReviewAccess webhook.ReviewAccess
	Logger       *slog.Logger
}

// Plugins are the two plugins. They share the configurations, and what they know of each request.
type Plugins struct {
	options        Options
	configurations *configurations
}

// New returns the plugins.
func New(options Options) *Plugins {
	return &Plugins{options: options, configurations: newConfigurations(options)}
}

// Mutating returns the MutatingAdmissionWebhook plugin.
func (p *Plugins) Mutating() plugin.Plugin {
	return plugin.Plugin{Name: "MutatingAdmissionWebhook", Rules: allRequests(), Mutate: p.ifMatched((*request).mutate)}
}

// Validating returns the ValidatingAdmissionWebhook plugin.
func (p *Plugins) Validating() plugin.Plugin {
	return plugin.Plugin{Name: "ValidatingAdmissionWebhook", Rules: allRequests(), Validate: p.ifMatched((*request).validate)}
}

func allRequests() []plugin.Rule {
	return []plugin.Rule{plugin.OnEverything(plugin.AllOperations()...)}
}

// ifMatched returns a plugin function that calls step if the rules of some webhook name the request's resource.
func (p *Plugins) ifMatched(step func(*request, context.Context) error) plugin.Func {
	return func(ctx context.Context, a *plugin.Attributes) error {
		r, err := p.requestFor(ctx, a)
		if err != nil || r == nil || len(r.hooks) == 0 {
			return err
		}
		err = step(r, ctx)
		if a.User == nil && errors.As(err, new(webhook.Error)) {
			return fmt.Errorf("%w: %s", webhook.ErrBlocked, err.Error())
		}
		return err
	}
}

// requestFor picks the webhooks once for a request. It returns nil if there are none at all, or the request is exempt.
func (p *Plugins) requestFor(ctx context.Context, a *plugin.Attributes) (*request, error) {
	if r := plugin.State[request](a); r != nil || isExempt(a) {
		return r, nil
	}
	set, err := p.configurations.current(ctx)
	if err != nil || len(set.hooks)+len(set.damaged) == 0 {
		return nil, err
	}
	r := &request{options: &p.options, attributes: a, target: a.Host.Target(), began: time.Now()}
	for _, configuration := range set.damaged {
		if mayHaveMatched(configuration, &r.target) {
			return nil, &sqlstore.DamagedError{Record: *configuration}
		}
	}
	for _, hook := range set.hooks {
		if hook.MatchesResource(&r.target) {
			r.hooks = append(r.hooks, hook)
		}
	}
	plugin.SetState(a, r)
	return r, nil
}

// isExempt keeps a webhook from preventing its own removal, or a revocation.
func isExempt(a *plugin.Attributes) bool {
	group := a.RequestResource.Group
	return a.SkipsWebhooks || group == registrationv1.GroupName || group == coraclev1.GroupVersion().Group
}

// mayHaveMatched reports whether a damaged configuration could have applied to one of a resource's names.
func mayHaveMatched(damaged *sqlstore.Record, target *webhook.Target) bool {
	plurals, isKnown := records.WebhookPlurals(damaged)
	isNamed := func(name webhook.Name) bool { return slices.Contains(plurals, name.Resource.Resource) }
	return !isKnown || slices.Contains(plurals, "*") || slices.ContainsFunc(target.Names, isNamed)
}
