package resources

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources/internal/records"
	"github.com/coracle/coracle/sqlstore"
)

// OwnerTag is the tag of each object that has a given owner.
func OwnerTag(owner types.UID) sqlstore.Tag { return records.OwnerTag(owner) }

// BlockingOwnerTag is the tag of those among them that hold up its deletion in the foreground.
func BlockingOwnerTag(owner types.UID) sqlstore.Tag { return records.BlockingOwnerTag(owner) }

// GCFinalizerTag is the tag of each deleted object that has one of the garbage collector's finalizers.
func GCFinalizerTag() sqlstore.Tag { return records.GCFinalizerTag() }

// InUseTag is the tag of each object that uses a given one, as a pod on a node does its claims.
func InUseTag(used sqlstore.Key) sqlstore.Tag {
	return records.InUseTag(used.Namespace, used.Resource+"/"+used.Name)
}

// MetadataOf decodes no more of a record than its object's metadata.
func MetadataOf(record *sqlstore.Record) (*metav1.ObjectMeta, error) { return records.Metadata(record) }
