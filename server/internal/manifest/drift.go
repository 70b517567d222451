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
	// immediateRepairs is how often in a row drift is repaired at once. After that, another writer is assumed to be undoing it.
	immediateRepairs = 3
	// maxRepairDelay bounds the rounds between two repairs. The backoff resets after as many more without one.
	maxRepairDelay = 3600
)

// repairBackoff slows the repairs of an object whose fields another writer keeps changing.
type repairBackoff struct {
	repairs  int
	delay    int // in rounds
	resumeAt int // the round from which the object is checked again
	// cause is set once the backoff has begun, and then stays as it is, so that it is logged once.
	cause string
}

func (b *repairBackoff) hasExpired(round int) bool { return round > b.resumeAt+maxRepairDelay }

func (b *repairBackoff) recordRepair(round int, cause string) {
	if b.hasExpired(round) {
		*b = repairBackoff{}
	}
	b.repairs++
	if b.repairs >= immediateRepairs {
		b.delay = min(max(2*b.delay, 6*driftRounds), maxRepairDelay)
		if b.cause == "" {
			b.cause = cause
		}
	}
	b.resumeAt = round + b.delay
}

// describeDrift names the field managers that an apply took fields from. before is nil if the object was missing.
func describeDrift(before, after *metav1.ObjectMeta) string {
	if before == nil {
		return "it is deleted again and again"
	}
	var otherManagers []string
	for _, entry := range before.ManagedFields {
		isIntact := slices.ContainsFunc(after.ManagedFields, func(now metav1.ManagedFieldsEntry) bool {
			return now.Manager == entry.Manager && reflect.DeepEqual(now.FieldsV1, entry.FieldsV1)
		})
		if !isIntact && entry.Manager != managerName {
			otherManagers = append(otherManagers, entry.Manager)
		}
	}
	if len(otherManagers) == 0 {
		return "a field that the file sets is changed or removed again and again; leave it out of the file, or stop the other writer"
	}
	return fmt.Sprintf("a field that the file sets is changed again and again by %q; leave it out of the file, or stop that writer",
		otherManagers)
}

// findDrift makes each object due that has been written or damaged since its apply. An apply that changes nothing writes nothing.
func (a *Applier) findDrift(ctx context.Context) {
	var head int64 // the sum over the store on the disk and the one in memory
	for _, store := range a.Store.Destinations() {
		newest, _ := store.Head()
		head += newest
	}
	for _, key := range a.Store.Integrity().KnownDamaged() {
		if t := a.desired[key]; t != nil {
			t.done = false
		}
	}
	for key, t := range a.desired {
		if t.repairBackoff.cause != "" && t.repairBackoff.hasExpired(a.round) {
			t.repairBackoff = repairBackoff{}
		}
		if !t.done || t.checkedHead == head || a.round < t.repairBackoff.resumeAt {
			continue
		}
		page, err := a.Store.List(ctx, sqlstore.ListQuery{
			Selection: sqlstore.Selection{Resource: key.Resource, Namespace: key.Namespace, Name: key.Name}, OmitBodies: true,
		})
		t.done = err == nil && len(page.Records) == 1 && page.Records[0].Revision == t.applied.revision
		t.checkedHead = head
		t.hasDrifted = !t.done
	}
}
