package manifest

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/sqlstore"
)

const (
	// promptRepairs is how often in a row an object is put back at once. After that it is taken to be fought over.
	promptRepairs = 3
	// longestTruce bounds the rounds between two repairs. An object that needs none for as long again starts afresh.
	longestTruce = 3600
)

// fight counts the times that an object was put back after another writer had changed what its document sets.
type fight struct {
	repairs  int
	truce    int // in rounds
	resumeAt int // the round from which the object is looked at again
	// cause is set once it is a fight, and then stays as it is, so that it is logged once.
	cause string
}

func (f *fight) isOver(round int) bool { return round > f.resumeAt+longestTruce }

func (f *fight) recordRepair(round int, cause string) {
	if f.isOver(round) {
		*f = fight{}
	}
	f.repairs++
	if f.repairs >= promptRepairs {
		f.truce = min(max(2*f.truce, 6*driftRounds), longestTruce)
		if f.cause == "" {
			f.cause = cause
		}
	}
	f.resumeAt = round + f.truce
}

// describeDrift names the field managers that an apply took fields from. before is nil if the object was missing.
func describeDrift(before, after *metav1.ObjectMeta) string {
	if before == nil {
		return "it is deleted again and again"
	}
	var rivals []string
	for _, entry := range before.ManagedFields {
		isIntact := slices.ContainsFunc(after.ManagedFields, func(now metav1.ManagedFieldsEntry) bool {
			return now.Manager == entry.Manager && reflect.DeepEqual(now.FieldsV1, entry.FieldsV1)
		})
		if !isIntact && entry.Manager != managerName {
			rivals = append(rivals, entry.Manager)
		}
	}
	if len(rivals) == 0 {
		return "a field that the file sets is changed or removed again and again; leave it out of the file, or stop the other writer"
	}
	return fmt.Sprintf("a field that the file sets is changed again and again by %q; leave it out of the file, or stop that writer", rivals)
}

// findDrift makes each object due that has been written or damaged since its apply. An apply that changes nothing writes nothing.
func (k *Keeper) findDrift(ctx context.Context) {
	var head int64 // of all destinations together
	for _, store := range k.Store.Destinations() {
		newest, _ := store.Head()
		head += newest
	}
	for _, key := range k.Store.KnownDamaged() {
		if t := k.wanted[key]; t != nil {
			t.done = false
		}
	}
	for key, t := range k.wanted {
		if t.fight.cause != "" && t.fight.isOver(k.round) {
			t.fight = fight{}
		}
		if !t.done || t.checkedHead == head || k.round < t.fight.resumeAt {
			continue
		}
		page, err := k.Store.List(ctx, sqlstore.ListQuery{
			Selection: sqlstore.Selection{Resource: key.Resource, Namespace: key.Namespace, Name: key.Name}, OmitBodies: true,
		})
		t.done = err == nil && len(page.Records) == 1 && page.Records[0].Revision == t.applied.revision
		t.checkedHead, t.hasDrifted = head, !t.done
	}
}
