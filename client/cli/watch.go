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

	"github.com/coracle/coracle/client/internal/follow"
	"github.com/coracle/coracle/client/internal/link"
)

// Watch returns the `coracle watch` command.
func Watch() *cli.Command {
	return likeKubectl(&cli.Command{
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

// subject is one of the things that the user asked to watch.
type subject struct {
	source   follow.Source
	resource string
	// prefix stands before each name, when there are several subjects.
	prefix         string
	showsNamespace bool
	isWide         bool
}

// display shows events. Its methods are called from one goroutine.
type display interface {
	show(of *subject, event follow.Event) error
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
	subjects, err := chooseSubjects(ctx, in)
	if err == nil {
		err = watchAll(ctx, in, subjects, chooseDisplay(in, subjects))
	}
	if ctx.Err() != nil { // an interrupt is how a watch is meant to end
		return nil //nolint:nilerr // see above
	}
	return err
}

func chooseDisplay(in *invocation, subjects []*subject) display {
	if in.flag("output") == "json" {
		return jsonLines{in: in}
	}
	if file, ok := in.out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return newScreen(file, subjects, func() (int, int, error) { return term.GetSize(int(file.Fd())) })
	}
	return &scroll{in: in, tables: map[*subject]*scrolled{}}
}

func chooseSubjects(ctx context.Context, in *invocation) ([]*subject, error) {
	served, err := discover(ctx, in.link)
	if err != nil {
		return nil, err
	}
	var subjects []*subject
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
			s, err := newSubject(in, resource, name)
			if err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(subjects, func(other *subject) bool { return other.source == s.source }) {
				subjects = append(subjects, s)
			}
		}
	}
	switch len(subjects) {
	case 0:
		return nil, errors.New("no resource is named")
	case 1:
		subjects[0].prefix = ""
	}
	return subjects, nil
}

func newSubject(in *invocation, resource metav1.APIResource, name string) (s *subject, err error) {
	s = &subject{
		source: follow.Source{
			Link: in.link, LabelSelector: in.flag("selector"), FieldSelector: in.flag("field-selector"), AsTable: in.flag("output") != "json",
		},
		resource:       plain(schema.GroupResource{Group: resource.Group, Resource: resource.Name}.String()),
		prefix:         plain(schema.GroupKind{Group: resource.Group, Kind: strings.ToLower(resource.Kind)}.String()) + "/",
		showsNamespace: resource.Namespaced && in.isOn("all-namespaces"),
		isWide:         in.flag("output") == "wide",
	}
	if name != "" {
		byName := fields.OneTermEqualSelector("metadata.name", name).String()
		s.source.FieldSelector = strings.TrimPrefix(s.source.FieldSelector+","+byName, ",")
	}
	namespace := ""
	if resource.Namespaced && !s.showsNamespace {
		namespace = cmp.Or(in.flag("namespace"), in.link.Namespace())
	}
	s.source.Path, err = link.Path(schema.GroupVersionResource{Group: resource.Group, Version: resource.Version, Resource: resource.Name}, namespace)
	return s, err
}

func watchAll(ctx context.Context, in *invocation, subjects []*subject, to display) error {
	type news struct {
		of    *subject
		event follow.Event
	}
	arrivals := make(chan news)
	all, ctx := errgroup.WithContext(ctx)
	for _, s := range subjects {
		all.Go(func() error {
			err := s.source.Watch(ctx, "", func(event follow.Event) error {
				select {
				case arrivals <- news{s, event}:
				case <-ctx.Done():
				}
				return ctx.Err()
			})
			return fmt.Errorf("watching %s: %w", s.resource, err)
		})
	}
	all.Go(func() (err error) {
		down := outage{}
		for err == nil {
			select {
			case got := <-arrivals:
				down.note(in, got.of, got.event)
				err = to.show(got.of, got.event)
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

// outage holds the subjects that are disconnected, so that the user is told once for all of them.
type outage map[*subject]bool

func (o outage) note(in *invocation, of *subject, event follow.Event) {
	switch {
	case event.Type == follow.Disconnected:
		if o[of] = true; len(o) == 1 {
			in.remark("Disconnected, and trying again: %v", event.Err)
		}
	case event.Type == follow.Connected && o[of]:
		if delete(o, of); len(o) == 0 {
			in.remark("Connected again.")
		}
	}
}
