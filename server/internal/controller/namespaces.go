package controller

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/watchhub"
)

func (s *Set) namespaceRequest(name, subresource string) *resources.Request {
	return &resources.Request{Resource: s.core("namespaces"), Name: name, Subresource: subresource, FieldManager: fieldManager}
}

// CreateStandardNamespaces creates those that are missing.
func (s *Set) CreateStandardNamespaces(ctx context.Context) error {
	for _, name := range resources.StandardNamespaces() {
		_, err := s.Registry.Get(ctx, s.namespaceRequest(name, ""))
		if apierrors.IsNotFound(err) {
			_, err = s.Registry.Create(ctx, s.namespaceRequest(name, ""), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		if err != nil {
			return fmt.Errorf("namespace %s: %w", name, err)
		}
	}
	return nil
}

// RemoveNamespaces empties and removes each deleted namespace, until ctx ends.
func (s *Set) RemoveNamespaces(ctx context.Context) error {
	s.persist(ctx, "watching namespaces", s.watchTerminating)
	return nil
}

// watchTerminating gives each namespace a goroutine, so that one held up by a finalizer holds up no other.
func (s *Set) watchTerminating(ctx context.Context) error {
	namespaces := s.core("namespaces")
	terminating, err := namespaces.Select("", "", "status.phase="+string(corev1.NamespaceTerminating))
	if err != nil {
		return err
	}
	watcher, err := s.Hub.Watch(ctx, watchhub.Request{Selection: terminating, InitialEvents: true})
	if err != nil {
		return err
	}
	defer watcher.Close()

	var removals sync.WaitGroup
	defer removals.Wait()
	cancels := map[string]context.CancelFunc{}
	defer func() {
		for _, cancel := range cancels {
			cancel()
		}
	}()
	for {
		events, err := watcher.Next(ctx)
		if err != nil {
			return err
		}
		for _, event := range events {
			switch name := event.Record.Name; event.Type {
			case watch.Deleted:
				cancels[name]()
				delete(cancels, name)
			case watch.Added:
				obj, err := namespaces.Decode(&event.Record)
				if err != nil {
					return err
				}
				ctx, cancel := context.WithCancel(ctx)
				cancels[name] = cancel
				r := &removal{Set: s, name: name, uid: obj.GetUID()}
				removals.Go(func() { s.persist(ctx, "removing namespace "+name, r.run) })
			}
		}
	}
}
