package access

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// mirror keeps the little that decisions need of each object of one resource. Its values never change.
type mirror[T any] struct {
	control  *Control
	resource *resources.Resource
	read     func(*resources.Resource, *sqlstore.Record) (T, error)
	lookups  func(T) []lookup // may be nil
	// whenDamaged, if set, stands in for an object that cannot be read. Otherwise that is left out, and so grants nothing.
	whenDamaged func(*sqlstore.Record) T

	turn     chan struct{} // held while reading the log
	follower atomic.Pointer[sqlstore.Follower]
	isWhole  atomic.Bool

	mu      sync.RWMutex
	content content[T]
}

// lookup is a key under which values are found, beside their names.
type lookup struct{ kind, namespace, name, owner string }

type content[T any] struct {
	byName   map[types.NamespacedName]*T
	byLookup map[lookup][]*T // a slice is only appended to or replaced, so it can be read without the lock
}

// follower is a mirror of any kind.
type follower interface {
	refresh(context.Context) error
	isInUse() bool
}

func newMirror[T any](c *Control, storedAs string, read func(*resources.Resource, *sqlstore.Record) (T, error), lookups func(T) []lookup) *mirror[T] {
	if lookups == nil {
		lookups = func(T) []lookup { return nil }
	}
	return &mirror[T]{control: c, resource: c.Catalog.Stored(storedAs), read: read, lookups: lookups, turn: make(chan struct{}, 1)}
}

func decoded[O resources.Object, T any](read func(O) T) func(*resources.Resource, *sqlstore.Record) (T, error) {
	return func(resource *resources.Resource, record *sqlstore.Record) (value T, err error) {
		obj, err := resource.Decode(record)
		if err == nil {
			value = read(obj.(O))
		}
		return value, err
	}
}

// get returns the zero value if there is no such object.
func (m *mirror[T]) get(ctx context.Context, namespace, name string) (value T, err error) {
	if err := m.refresh(ctx); err != nil {
		return value, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if found := m.content.byName[types.NamespacedName{Namespace: namespace, Name: name}]; found != nil {
		value = *found
	}
	return value, nil
}

func (m *mirror[T]) find(ctx context.Context, key lookup) ([]*T, error) {
	if err := m.refresh(ctx); err != nil {
		return nil, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.content.byLookup[key], nil
}

func (m *mirror[T]) isInUse() bool { return m.follower.Load() != nil }

func (m *mirror[T]) refresh(ctx context.Context) error {
	// A reload clears isWhole before the follower catches up, so they are read in the other order.
	if f := m.follower.Load(); f != nil && !f.IsBehind() && m.isWhole.Load() {
		return nil
	}
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !m.isInUse() {
		m.follower.Store(m.control.Store.Follow(m.resource.StoredAs(), m.control.logChanged.send))
	}
	return m.follower.Load().Refresh(ctx, m.load, m.apply)
}

func (m *mirror[T]) load(ctx context.Context) error {
	m.isWhole.Store(false) // Load says that the follower has caught up before the content is in place
	fresh := content[T]{byName: map[types.NamespacedName]*T{}, byLookup: map[lookup][]*T{}}
	err := m.follower.Load().Load(ctx, func(record *sqlstore.Record) error {
		value, err := m.read(m.resource, record)
		if err == nil {
			m.put(&fresh, nameOf(record), &value)
		}
		return err
	}, func(damaged *sqlstore.Record) {
		if m.whenDamaged != nil {
			m.put(&fresh, nameOf(damaged), new(m.whenDamaged(damaged)))
		}
	})
	if err != nil {
		return err
	}
	m.mu.Lock()
	m.content = fresh
	m.mu.Unlock()
	m.isWhole.Store(true)
	m.control.rightsChanged.send()
	return nil
}

func nameOf(record *sqlstore.Record) types.NamespacedName {
	return types.NamespacedName{Namespace: record.Namespace, Name: record.Name}
}

func (m *mirror[T]) apply(change *sqlstore.Change) error {
	var value *T
	if change.Operation != sqlstore.Delete {
		read, err := m.read(m.resource, &change.New)
		if value = &read; err != nil {
			return err
		}
	}
	name := nameOf(&change.New)
	if reflect.DeepEqual(value, m.content.byName[name]) { // most changes are to a status
		return nil
	}
	m.mu.Lock()
	m.put(&m.content, name, value)
	m.mu.Unlock()
	m.control.rightsChanged.send()
	return nil
}

// put removes the name if value is nil.
func (m *mirror[T]) put(into *content[T], name types.NamespacedName, value *T) {
	if old := into.byName[name]; old != nil {
		delete(into.byName, name)
		for _, key := range m.lookups(*old) {
			if rest := slices.DeleteFunc(slices.Clone(into.byLookup[key]), func(other *T) bool { return other == old }); len(rest) > 0 {
				into.byLookup[key] = rest
			} else {
				delete(into.byLookup, key)
			}
		}
	}
	if value == nil {
		return
	}
	into.byName[name] = value
	for _, key := range m.lookups(*value) {
		if known := into.byLookup[key]; len(known) == 0 || known[len(known)-1] != value {
			into.byLookup[key] = append(known, value)
		}
	}
}

// instance is the UID of an object, or empty once its deletion has begun: a finalizer must not keep a credential alive.
type instance types.UID

func readInstance(_ *resources.Resource, record *sqlstore.Record) (instance, error) {
	metadata, err := resources.MetadataOf(record)
	if err != nil || metadata.DeletionTimestamp != nil {
		return "", err
	}
	return instance(metadata.UID), nil
}
