// Package join lets boards into the fleet, and back in after a restore has made the server forget them.
//
// # Joining
//
// A join creates the Node, which reserves the name, and then a Token with the hash that the agent sent, bound to that
// Node's UID. Until the agent first reports, a label on the Node identifies the join, so after a power cut only the same
// request can carry on. Each use of the Token checks that the Node exists and is not being deleted, so revocation needs no controller.
//
// Before it creates a Node, a join looks for objects that refer to the name, since the board would get them. A join token
// that lists the name skips that check. It records the Node's UID in its own status before the board gets an identity,
// so it can create no second Node of that name.
//
// # Unknown boards
//
// A join also puts the token's hash in the ledger, which is never pruned. A token that is in the ledger and is not valid has
// been revoked, and gets a plain 401. A token that is not in it gets the reason UnknownBoard, unless the board's receipt and a
// valid join token let the server repeat the join. The receipt is an HMAC over the hash and the join's terms. Its key
// is derived from the CA's, so it outlasts the database.
//
// # Concurrency
//
// A Service is safe for concurrent use, also beside those of other servers. It holds no lock: the commit of the Node decides a race.
package join

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/fleet"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// maxRememberedBoards bounds what callers without a credential can make the server keep.
const maxRememberedBoards = 2048

// Service handles joins and readmissions.
type Service struct {
	runtime       *reconcile.Runtime
	authenticator *authn.Authenticator
	nodes         resources.Client[*corev1.Node]
	tokens        resources.Client[*resources.Token]
	// attemptedJoins has the token hashes of the boards that have asked to join.
	attemptedJoins *lru.Cache
	// lastLogged has the last warning about each refused board, since its agent keeps trying.
	lastLogged *lru.Cache
}

// New returns a service.
func New(rt *reconcile.Runtime, authenticator *authn.Authenticator) *Service {
	return &Service{
		runtime: rt, authenticator: authenticator,
		nodes:          resources.NewClient[*corev1.Node](rt.Registry).WithFieldManager(fleet.FieldManager),
		tokens:         resources.NewClient[*resources.Token](rt.Registry).WithFieldManager(fleet.FieldManager),
		attemptedJoins: lru.New(maxRememberedBoards),
		lastLogged:     lru.New(maxRememberedBoards),
	}
}

// checkStorage refuses boards that the server would forget at its next start.
func (s *Service) checkStorage() error {
	store, catalog := s.runtime.Store, s.runtime.Registry.Catalog()
	for _, resource := range []*resources.Resource{s.nodes.Resource(), s.tokens.Resource()} {
		if !catalog.Serves(resource) || store.For(resource.StoredAs()) != store {
			return fleet.Forbidden("boards cannot join while %s are switched off or kept in memory alone", resource.StoredAs())
		}
	}
	return nil
}

// isNewWarning reports whether a warning differs from the last one under its key, and remembers it.
func (s *Service) isNewWarning(key, warning string) bool {
	if last, _ := s.lastLogged.Get(key); last == warning {
		return false
	}
	s.lastLogged.Add(key, warning)
	return true
}

// each visits the objects that a field selector matches, in all namespaces.
func each[O resources.Object](ctx context.Context, client resources.Client[O], fieldSelector string, visit func(O)) error {
	selection, err := client.Resource().Select("", "", fieldSelector)
	if err != nil {
		return err
	}
	return client.Each(ctx, selection, func(obj O) error {
		visit(obj)
		return nil
	})
}

// deleteExactly deletes an object if it exists, but not a later one of the same name.
func deleteExactly[O resources.Object](ctx context.Context, client resources.Client[O], obj O) error {
	return reconcile.IgnoreNotFound(client.Delete(ctx, resources.KeyOf(obj), metav1.NewPreconditionDeleteOptions(string(obj.GetUID()))))
}
