// Package admission runs the admission plugins on a write.
//
// [Plugins] lists them in order. The pipeline calls [Chain.Mutate] before it prepares and validates an object,
// and [Chain.Authorize] and [Chain.Validate] before it commits. A delete, a connect or an action has no steps between them.
// The writes of controllers pass the same chain.
//
// To add a plugin, give it a package below this one, with a function that returns a [plugin.Plugin],
// and add a line to [Plugins]. Package defaulttolerations is a short example.
//
// A rule that needs only the object itself is no plugin: it belongs to the kind's defaults or validation.
// Nor is the allocation of something that must be unique, which the commit reserves: see [define.Resource].
//
// A Chain is safe for concurrent use.
package admission

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
)

// Chain calls the plugins whose rules match a request. It works out which those are when it is made.
type Chain struct {
	matching map[target][]*plugin.Plugin
}

// target is what rules are matched against. A resource or a subresource that no rule names is plugin.Any here.
type target struct {
	resource, subresource string
	operation             plugin.Operation
}

// NewChain returns a chain that calls plugins in the order given.
func NewChain(plugins []plugin.Plugin) *Chain {
	resources, subresources := sets.New(plugin.Any), sets.New(plugin.Any, "")
	for _, p := range plugins {
		for _, rule := range p.Rules {
			resources.Insert(rule.Resource)
			subresources.Insert(rule.Subresource)
		}
	}
	chain := &Chain{matching: map[target][]*plugin.Plugin{}}
	for resource := range resources {
		for subresource := range subresources {
			for _, operation := range plugin.AllOperations() {
				t := target{resource: resource, subresource: subresource, operation: operation}
				chain.matching[t] = t.pick(plugins)
			}
		}
	}
	return chain
}

func (t target) pick(plugins []plugin.Plugin) (picked []*plugin.Plugin) {
	for i := range plugins {
		if slices.ContainsFunc(plugins[i].Rules, t.matches) {
			picked = append(picked, &plugins[i])
		}
	}
	return picked
}

func (t target) matches(rule plugin.Rule) bool {
	return (rule.Resource == plugin.Any || rule.Resource == t.resource) &&
		(rule.Subresource == plugin.Any || rule.Subresource == t.subresource) &&
		slices.Contains(rule.Operations, t.operation)
}

func (c *Chain) pluginsFor(a *plugin.Attributes) []*plugin.Plugin {
	for _, resource := range []string{a.Resource, plugin.Any} {
		for _, subresource := range []string{a.Subresource, plugin.Any} {
			if plugins, ok := c.matching[target{resource: resource, subresource: subresource, operation: a.Operation}]; ok {
				return plugins
			}
		}
	}
	return nil
}

// Mutate calls the mutating plugins, and calls them all again for as long as one of them asks for that.
// It stops at the first error.
func (c *Chain) Mutate(ctx context.Context, a *plugin.Attributes) error {
	plugins := c.pluginsFor(a)
	for a.Pass = 0; ; a.Pass++ {
		a.NeedsAnotherPass = false
		if err := callEach(ctx, a, plugins, func(p *plugin.Plugin) plugin.Func { return p.Mutate }); err != nil {
			return err
		}
		if !a.NeedsAnotherPass {
			return nil
		}
	}
}

// Authorize calls the plugins that check what the user may do. It stops at the first error.
func (c *Chain) Authorize(ctx context.Context, a *plugin.Attributes) error {
	return callEach(ctx, a, c.pluginsFor(a), func(p *plugin.Plugin) plugin.Func { return p.Authorize })
}

// Validate calls the validating plugins. It stops at the first error.
func (c *Chain) Validate(ctx context.Context, a *plugin.Attributes) error {
	return callEach(ctx, a, c.pluginsFor(a), func(p *plugin.Plugin) plugin.Func { return p.Validate })
}

// Admit calls Mutate, Authorize and Validate, for an operation that has no steps between them.
func (c *Chain) Admit(ctx context.Context, a *plugin.Attributes) error {
	if err := c.Mutate(ctx, a); err != nil {
		return err
	}
	if err := c.Authorize(ctx, a); err != nil {
		return err
	}
	return c.Validate(ctx, a)
}

func callEach(ctx context.Context, a *plugin.Attributes, plugins []*plugin.Plugin, phase func(*plugin.Plugin) plugin.Func) error {
	for _, p := range plugins {
		if call := phase(p); call != nil {
			if err := call(ctx, a); err != nil {
				return err
			}
		}
	}
	return nil
}
