package controller

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

func (s *Set) namespaceRequest(name, subresource string) *resources.Request {
	request := s.request(sqlstore.Key{Resource: storedNamespaces, Name: name})
	request.Subresource = subresource
	return request
}

// watchTerminating gives each namespace a goroutine, so that one held up by a finalizer holds up no other.
func (s *Set) watchTerminating(ctx context.Context) error {
	namespaces := s.Catalog.Stored(storedNamespaces)
	terminating, err := namespaces.Select("", "", "status.phase="+string(corev1.NamespaceTerminating))
	if err != nil {
		return err
	}
	var removals sync.WaitGroup
	defer removals.Wait()
	cancels := map[string]context.CancelFunc{}
	defer func() {
		for _, cancel := range cancels {
			cancel()
		}
	}()
	return s.follow(terminating, func(event *watchhub.Event) error {
		switch name := event.Record.Name; event.Type {
		case watch.Deleted:
			cancels[name]()
			delete(cancels, name)
		case watch.Added:
			metadata, err := resources.MetadataOf(&event.Record)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithCancel(ctx)
			cancels[name] = cancel
			r := &removal{Set: s, name: name, uid: metadata.UID}
			removals.Go(func() { s.persist(ctx, "removing namespace "+name, r.run) })
		}
		return nil
	})(ctx)
}
