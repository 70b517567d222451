package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/client/internal/listwatch"
	"github.com/coracle/coracle/client/internal/transport"
)

// Watch returns the `coracle watch` command.
func Watch() *cli.Command {
	return withKubectlFlags(&cli.Command{
		Name:      "watch",
		Usage:     "show objects as they change",
		ArgsUsage: "RESOURCE[/NAME]...",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "selector", Aliases: []string{"l"}, Usage: "only objects with these `LABELS`, as in zone=east"},
			&cli.StringFlag{Name: "field-selector", Usage: "only objects with these `FIELDS`, as in metadata.name=mqtt"},
			&cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, Usage: "look in `NAMESPACE` (default: the kubeconfig's)"},
			&cli.BoolFlag{Name: "all-namespaces", Aliases: []string{"A"}, Usage: "look in every namespace", DisableDefaultText: true},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "print `FORMAT`: table, wide or json (default: table)"},
		},
	}, runWatch)
}

// watchTarget is one of the things that the user asked to watch.
type watchTarget struct {
	source   listwatch.Source
	resource string
	// prefix goes before each name, when there are several targets.
	prefix         string
	showsNamespace bool
	isWide         bool
}

// display shows events. Its methods are called from one goroutine.
type display interface {
	show(target *watchTarget, event listwatch.Event) error
	// tick returns when refresh is next due, or nil.
	tick() <-chan time.Time
	refresh() error
}

func runWatch(ctx context.Context, in *invocation) error {
	if len(in.args) == 0 {
		return errors.New("say what to watch, as in `coracle watch nodes endpoints`")
	}
	if !slices.Contains([]string{"", "table", "wide", "json"}, in.flag("output")) {
		return errors.New("--output must be table, wide or json")
	}
	targets, err := chooseTargets(ctx, in)
	if err == nil {
		err = watchAll(ctx, in, targets, chooseDisplay(in, targets))
	}
	if ctx.Err() != nil { // an interrupt is how a watch is meant to end
		return nil //nolint:nilerr // see above
	}
	return err
}

func chooseDisplay(in *invocation, targets []*watchTarget) display {
	if in.flag("output") == "json" {
		return jsonLines{in: in}
	}
	if file, ok := in.out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return newScreen(file, targets, func() (int, int, error) { return term.GetSize(int(file.Fd())) })
	}
	return &rowPrinter{in: in, tables: map[*watchTarget]*printedTable{}}
}

func chooseTargets(ctx context.Context, in *invocation) ([]*watchTarget, error) {
	served, err := discover(ctx, in.client)
	if err != nil {
		return nil, err
	}
	var targets []*watchTarget
	for _, arg := range strings.FieldsFunc(strings.Join(in.args, ","), func(r rune) bool { return r == ',' }) {
		kind, name, hasName := strings.Cut(arg, "/")
		if hasName && name == "" {
			return nil, fmt.Errorf("%q lacks a name after the slash", arg)
		}
		resources, err := served.find(kind)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			s, err := newTarget(in, resource, name)
			if err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(targets, func(other *watchTarget) bool { return other.source == s.source }) {
				targets = append(targets, s)
			}
		}
	}
	switch len(targets) {
	case 0:
		return nil, errors.New("no resource is named")
	case 1:
		targets[0].prefix = ""
	}
	return targets, nil
}

func newTarget(in *invocation, resource metav1.APIResource, name string) (s *watchTarget, err error) {
	s = &watchTarget{
		source: listwatch.Source{
			Client: in.client, LabelSelector: in.flag("selector"), FieldSelector: in.flag("field-selector"),
			AsTable: in.flag("output") != "json",
		},
		resource:       escapeControls(schema.GroupResource{Group: resource.Group, Resource: resource.Name}.String()),
		prefix:         escapeControls(schema.GroupKind{Group: resource.Group, Kind: strings.ToLower(resource.Kind)}.String()) + "/",
		showsNamespace: resource.Namespaced && in.isOn("all-namespaces"),
		isWide:         in.flag("output") == "wide",
	}
	if name != "" {
		byName := fields.OneTermEqualSelector("metadata.name", name).String()
		s.source.FieldSelector = strings.TrimPrefix(s.source.FieldSelector+","+byName, ",")
	}
	namespace := ""
	if resource.Namespaced && !s.showsNamespace {
		namespace = cmp.Or(in.flag("namespace"), in.client.Namespace())
	}
	gvr := schema.GroupVersionResource{Group: resource.Group, Version: resource.Version, Resource: resource.Name}
	s.source.Path, err = transport.Path(gvr, namespace)
	return s, err
}

func watchAll(ctx context.Context, in *invocation, targets []*watchTarget, to display) error {
	type targetEvent struct {
		target *watchTarget
		event  listwatch.Event
	}
	events := make(chan targetEvent)
	all, ctx := errgroup.WithContext(ctx)
	for _, s := range targets {
		all.Go(func() error {
			err := s.source.Watch(ctx, "", func(event listwatch.Event) error {
				select {
				case events <- targetEvent{s, event}:
				case <-ctx.Done():
				}
				return ctx.Err()
			})
			return fmt.Errorf("watching %s: %w", s.resource, err)
		})
	}
	all.Go(func() (err error) {
		down := disconnectedTargets{}
		for err == nil {
			select {
			case got := <-events:
				down.note(in, got.target, got.event)
				err = to.show(got.target, got.event)
			case <-to.tick():
				err = to.refresh()
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		return err
	})
	return all.Wait()
}

// disconnectedTargets holds the targets that are disconnected, so that the user is told once for all of them.
type disconnectedTargets map[*watchTarget]bool

func (o disconnectedTargets) note(in *invocation, target *watchTarget, event listwatch.Event) {
	switch {
	case event.Type == listwatch.Disconnected:
		o[target] = true
		if len(o) == 1 {
			in.printNote("Disconnected, and trying again: %v", event.Err)
		}
	case event.Type == listwatch.Connected && o[target]:
		delete(o, target)
		if len(o) == 0 {
			in.printNote("Connected again.")
		}
	}
}
