package records

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/objectmeta"
	"github.com/coracle/coracle/sqlstore"
)

// OwnerTag is the tag of each object that has a given owner.
func OwnerTag(owner types.UID) sqlstore.Tag { return sqlstore.SharedTag("owner/" + string(owner)) }

// BlockingOwnerTag is the tag of each object whose reference to a given owner has blockOwnerDeletion.
func BlockingOwnerTag(owner types.UID) sqlstore.Tag {
	return sqlstore.SharedTag("blocks/" + string(owner))
}

// GCFinalizerTag is the tag of each deleted object that has one of the garbage collector's finalizers.
func GCFinalizerTag() sqlstore.Tag { return sqlstore.SharedTag("collect") }

// InUseTag is the tag of each object that uses another in its namespace, which is named as RESOURCE/NAME.
func InUseTag(namespace, used string) sqlstore.Tag {
	return sqlstore.SharedTag("uses/" + namespace + "/" + used)
}

func (e Encoder) tags(obj define.Object) (tags []sqlstore.Tag) {
	for _, owner := range obj.GetOwnerReferences() {
		tags = append(tags, OwnerTag(owner.UID))
		if ptr.Deref(owner.BlockOwnerDeletion, false) {
			tags = append(tags, BlockingOwnerTag(owner.UID))
		}
	}
	if obj.GetDeletionTimestamp() != nil && slices.ContainsFunc(obj.GetFinalizers(), objectmeta.IsGCFinalizer) {
		tags = append(tags, GCFinalizerTag())
	}
	for _, used := range e.Rules.Uses(obj) {
		tags = append(tags, InUseTag(obj.GetNamespace(), used))
	}
	if e.Rules.UniqueKeys != nil {
		for _, key := range e.Rules.UniqueKeys(obj) {
			tags = append(tags, sqlstore.ExclusiveTag(key))
		}
	}
	return tags
}
