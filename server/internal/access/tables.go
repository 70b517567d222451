package access

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
)

// tables are the parts of the cache that decisions are made from. Each is loaded when a decision first needs it.
type tables struct {
	roles, clusterRoles       *cache.Table[[]rbacv1.PolicyRule]
	bindings, clusterBindings *cache.Index[subjectKey, binding]

	tokens         *cache.Table[namedToken]
	tokensByHash   *cache.Index[string, namedToken]
	tokensByExpiry *cache.Index[bool, namedToken] // under true are those that have yet to expire
	revocations    *cache.Index[revocation, revocation]

	pods                                 *cache.Table[podUse]
	podsByMount                          *cache.Index[mount, podUse]
	accounts, namespaces, nodes, secrets *cache.Table[types.UID]
}

func (c *Service) newTables() {
	roles, clusterRoles := resources.NewClient[*rbacv1.Role](c.Registry), resources.NewClient[*rbacv1.ClusterRole](c.Registry)
	c.roles = newTable(c, resources.Project(roles, rulesOfRole))
	c.clusterRoles = newTable(c, resources.Project(clusterRoles, rulesOfClusterRole))
	bindings, clusterBindings := resources.NewClient[*rbacv1.RoleBinding](c.Registry), resources.NewClient[*rbacv1.ClusterRoleBinding](c.Registry)
	c.bindings = cache.NewIndex(newTable(c, resources.Project(bindings, readRoleBinding)), subjectsOf)
	c.clusterBindings = cache.NewIndex(newTable(c, resources.Project(clusterBindings, readClusterRoleBinding)), subjectsOf)

	c.tokens = newTable(c, resources.Project(resources.NewClient[*resources.Token](c.Registry), c.readToken))
	c.tokensByHash = cache.NewIndex(c.tokens, func(t cache.Item[namedToken]) []string { return []string{t.Value.hash} })
	c.tokensByExpiry = cache.NewIndex(c.tokens, func(t cache.Item[namedToken]) []bool { return []bool{t.Value.isMortal()} })
	revocations := resources.Project(resources.NewClient[*resources.CertificateRevocation](c.Registry), readRevocation)
	revocations.Damaged = readDamagedRevocation
	c.revocations = cache.NewIndex(newTable(c, revocations), func(r cache.Item[revocation]) []revocation { return []revocation{*r.Value} })

	c.pods = newTable(c, resources.Project(resources.NewClient[*corev1.Pod](c.Registry), readPod))
	c.podsByMount = cache.NewIndex(c.pods, mountsOf)
	c.accounts = newTable(c, liveUIDs[*corev1.ServiceAccount](c.Registry))
	c.namespaces = newTable(c, liveUIDs[*corev1.Namespace](c.Registry))
	c.nodes = newTable(c, liveUIDs[*corev1.Node](c.Registry))
	c.secrets = newTable(c, liveUIDs[*corev1.Secret](c.Registry))
}

// newTable has the open streams checked again whenever the table changes.
func newTable[T any](c *Service, projection cache.Projection[T]) *cache.Table[T] {
	table := cache.NewTable(c.Registry.Cache(), projection)
	table.Subscribe(func([]cache.Change[T]) { c.rightsChanged.send() })
	return table
}

// liveUIDs leaves out an object once its deletion has begun, since a finalizer must not keep a credential alive.
func liveUIDs[O resources.Object](registry *resources.Registry) cache.Projection[types.UID] {
	return cache.Projection[types.UID]{
		Selection: resources.NewClient[O](registry).All(""),
		Project: func(record *cache.Record) (*types.UID, error) {
			metadata, err := resources.MetadataOf(&record.Record)
			if err != nil || metadata.DeletionTimestamp != nil {
				return nil, err
			}
			return new(metadata.UID), nil
		},
	}
}

// isLive reports whether a table of liveUIDs has the object with a UID.
func isLive(ctx context.Context, table *cache.Table[types.UID], key cache.Key, uid types.UID) (bool, error) {
	current, err := table.Get(ctx, key)
	return current != nil && *current == uid, err
}
