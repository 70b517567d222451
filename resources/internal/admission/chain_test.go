package admission

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
)

// recorder makes plugins that note their calls.
type recorder struct{ calls []string }

func (r *recorder) plugin(name string, rules ...plugin.Rule) plugin.Plugin {
	note := func(phase string) plugin.Func {
		return func(context.Context, *plugin.Attributes) error {
			r.calls = append(r.calls, phase+name)
			return nil
		}
	}
	return plugin.Plugin{Name: name, Rules: rules, Mutate: note("mutate "), Authorize: note("authorize "), Validate: note("validate ")}
}

func TestARequestMeetsThePluginsWhoseRulesMatchItInOrder(t *testing.T) {
	var r recorder
	chain := NewChain([]plugin.Plugin{
		r.plugin("pods", plugin.On("pods", plugin.Create, plugin.Delete)),
		r.plugin("everything", plugin.OnEverything(plugin.AllOperations()...)),
		r.plugin("creates", plugin.On(plugin.Any, plugin.Create)),
		r.plugin("status", plugin.Rule{Resource: plugin.Any, Subresource: "status", Operations: []plugin.Operation{plugin.Update}}),
		r.plugin("proxy", plugin.Rule{Resource: "nodes", Subresource: "proxy", Operations: []plugin.Operation{plugin.Connect}}),
	})
	for _, c := range []struct {
		resource, subresource string
		operation             plugin.Operation
		want                  []string
	}{
		{"pods", "", plugin.Create, []string{"pods", "everything", "creates"}},
		{"pods", "", plugin.Update, []string{"everything"}},
		{"pods", "", plugin.Delete, []string{"pods", "everything"}},
		{"pods", "eviction", plugin.Create, []string{"everything"}},
		{"pods", "status", plugin.Update, []string{"everything", "status"}},
		{"nodes", "proxy", plugin.Connect, []string{"everything", "proxy"}},
		{"services", "proxy", plugin.Connect, []string{"everything"}},
		{"sensors.example.com", "", plugin.Create, []string{"everything", "creates"}},
		{"sensors.example.com", "status", plugin.Update, []string{"everything", "status"}},
		{"sensors.example.com", "scale", plugin.Update, []string{"everything"}},
	} {
		r.calls = nil
		a := &plugin.Attributes{Resource: c.resource, Subresource: c.subresource, Operation: c.operation}
		if err := chain.Admit(t.Context(), a); err != nil {
			t.Fatal(err)
		}
		var want []string
		for _, phase := range []string{"mutate ", "authorize ", "validate "} {
			for _, name := range c.want {
				want = append(want, phase+name)
			}
		}
		if !slices.Equal(r.calls, want) {
			t.Errorf("%s of %s/%s: got %q, want %q", c.operation, c.resource, c.subresource, r.calls, want)
		}
	}
}

func TestAnotherPassRepeatsTheMutatingPluginsAndAnErrorEndsTheChain(t *testing.T) {
	var r recorder
	rule, refusal := plugin.On("pods", plugin.Create), errors.New("refused")
	chain := NewChain([]plugin.Plugin{
		r.plugin("first", rule),
		{
			Rules: []plugin.Rule{rule},
			Mutate: func(_ context.Context, a *plugin.Attributes) error {
				a.NeedsAnotherPass = a.Pass == 0
				return nil
			},
			Validate: func(context.Context, *plugin.Attributes) error { return refusal },
		},
		r.plugin("last", rule),
	})
	err := chain.Admit(t.Context(), &plugin.Attributes{Resource: "pods", Operation: plugin.Create})
	want := []string{"mutate first", "mutate last", "mutate first", "mutate last", "authorize first", "authorize last", "validate first"}
	if !errors.Is(err, refusal) || !slices.Equal(r.calls, want) {
		t.Errorf("got %v after %q, want the refusal after %q", err, r.calls, want)
	}
}
