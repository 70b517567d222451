// Package namespacelifecycle keeps new objects out of namespaces that do not exist or are being deleted,
// and keeps the standard namespaces from being deleted.
package namespacelifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/core"
	"github.com/coracle/coracle/resources/internal/records"
	"github.com/coracle/coracle/sqlstore"
)

const namespaces = "namespaces"

// New returns the NamespaceLifecycle plugin.
func New(store *sqlstore.Store) plugin.Plugin {
	l := &lifecycle{store: store, activeAt: map[string]int64{}}
	l.renew = l.readNamespace
	return plugin.Plugin{
		Name:   "NamespaceLifecycle",
		Rules:  []plugin.Rule{plugin.On(plugin.Any, plugin.Create), plugin.On(namespaces, plugin.Delete)},
		Mutate: l.admit,
	}
}

type lifecycle struct {
	store *sqlstore.Store
	// renew is readNamespace, bound once so that a create allocates nothing here.
	renew plugin.Func

	mu sync.Mutex
	// activeAt has a revision at which each namespace was active. It needs no invalidation, because a create
	// commits only if its namespace is still at that revision. So nothing slips into one that is being emptied.
	activeAt map[string]int64
}

func (l *lifecycle) admit(ctx context.Context, a *plugin.Attributes) error {
	if a.Operation == plugin.Delete && slices.Contains(core.StandardNamespaces(), a.Name) {
		return a.Forbid("the standard namespaces cannot be deleted")
	}
	if a.Operation == plugin.Delete || a.Namespace == "" {
		return nil
	}
	revision := l.lookUp(a.Namespace)
	if revision == 0 || a.DryRun { // a dry run has no commit to notice a change
		return l.readNamespace(ctx, a)
	}
	l.requireRevision(a, revision)
	return nil
}

func (l *lifecycle) readNamespace(ctx context.Context, a *plugin.Attributes) error {
	l.forget(a.Namespace)
	record, err := l.store.Get(ctx, sqlstore.Key{Resource: namespaces, Name: a.Namespace})
	if errors.Is(err, sqlstore.ErrNotFound) {
		return apierrors.NewNotFound(corev1.Resource(namespaces), a.Namespace)
	}
	if err != nil {
		return err
	}
	namespace, err := records.Metadata(&record)
	if err != nil {
		return err
	}
	if namespace.DeletionTimestamp != nil {
		return terminating(a)
	}
	l.remember(a.Namespace, record.Revision)
	l.requireRevision(a, record.Revision)
	return nil
}

func (l *lifecycle) requireRevision(a *plugin.Attributes, revision int64) {
	guard := sqlstore.Guard{Key: sqlstore.Key{Resource: namespaces, Name: a.Namespace}, Revision: revision}
	a.Precondition = plugin.Precondition{Guard: guard, Renew: l.renew}
}

// terminating returns the refusal with the cause that controllers look for.
func terminating(a *plugin.Attributes) error {
	message := fmt.Sprintf("namespace %s is being deleted and takes no new objects", a.Namespace)
	refusal := a.Forbid("%s", message)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{
		{Type: corev1.NamespaceTerminatingCause, Message: message, Field: "metadata.namespace"},
	}
	return refusal
}

func (l *lifecycle) lookUp(namespace string) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.activeAt[namespace]
}

func (l *lifecycle) remember(namespace string, revision int64) {
	const maxRemembered = 1024
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.activeAt) >= maxRemembered {
		clear(l.activeAt)
	}
	l.activeAt[namespace] = revision
}

func (l *lifecycle) forget(namespace string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.activeAt, namespace)
}
