package resources

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/core"
	"github.com/coracle/coracle/sqlstore"
)

const storedNamespaces = "namespaces"

// StandardNamespaces returns the names of the namespaces that cannot be deleted.
func StandardNamespaces() []string { return core.StandardNamespaces() }

// namespaceGuards remembers a revision at which each namespace was open. It needs no invalidation: a create
// commits only if its namespace is still at that revision, so nothing slips into one that is being emptied.
type namespaceGuards struct {
	mu        sync.Mutex
	revisions map[string]int64
}

func (g *namespaceGuards) get(name string) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.revisions[name]
}

func (g *namespaceGuards) remember(name string, revision int64) {
	const most = 1024
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.revisions == nil || len(g.revisions) >= most {
		g.revisions = map[string]int64{}
	}
	g.revisions[name] = revision
}

func (g *namespaceGuards) forget(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.revisions, name)
}

// admitToNamespace returns the guard under which an object may be created.
func (r *Registry) admitToNamespace(ctx context.Context, req *Request, name string) (sqlstore.Guard, error) {
	if !req.Resource.Namespaced {
		return sqlstore.Guard{}, nil
	}
	guard := sqlstore.Guard{Key: sqlstore.Key{Resource: storedNamespaces, Name: req.Namespace}, Revision: r.namespaces.get(req.Namespace)}
	if guard.Revision != 0 && !req.DryRun {
		return guard, nil
	}
	record, err := r.store.Get(ctx, guard.Key)
	if errors.Is(err, sqlstore.ErrNotFound) {
		return guard, apierrors.NewNotFound(corev1.Resource("namespaces"), req.Namespace)
	} else if err != nil {
		return guard, err
	}
	var namespace metav1.PartialObjectMetadata
	if err := json.Unmarshal(record.Body, &namespace); err != nil {
		return guard, err
	}
	if namespace.DeletionTimestamp != nil {
		cause := fmt.Errorf("namespace %s is being deleted and takes no new objects", req.Namespace)
		refusal := apierrors.NewForbidden(req.Resource.groupResource(), name, cause)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{
			{Type: corev1.NamespaceTerminatingCause, Message: cause.Error(), Field: "metadata.namespace"},
		}
		return guard, refusal
	}
	guard.Revision = record.Revision
	r.namespaces.remember(req.Namespace, record.Revision)
	return guard, nil
}
