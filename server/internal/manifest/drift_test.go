package manifest

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runWithoutScans is quick, for the hours that a fight takes.
func (b *board) runWithoutScans(rounds int) {
	b.scan = func() (changed, active bool) { return false, false }
	b.run(rounds)
	b.scan = b.dir.scan
}

func TestAFightBacksOffAndIsReportedOnce(t *testing.T) {
	for cause, undo := range map[string]func(*board){
		"someone":       func(b *board) { b.edit("a", func(c *corev1.ConfigMap) { c.Data["v"] = "theirs" }) },
		"or removed":    func(b *board) { b.edit("a", func(c *corev1.ConfigMap) { c.Data = nil }) },
		"it is deleted": func(b *board) { b.delete("a") },
	} {
		b := newBoard(t)
		b.write("a.yaml", configMap("a", "x"), configMap("b", "x"))
		b.run(2)
		repairs := -1
		for undoneAt := int64(0); b.round < 3*maxRepairDelay; b.runWithoutScans(driftRounds) {
			if b.revision() != undoneAt {
				undo(b)
				repairs, undoneAt = repairs+1, b.revision()
			}
		}
		if repairs < 8 || repairs > 11 {
			t.Errorf("%s: %d repairs in three hours", cause, repairs)
		}
		b.logged(cause)

		b.write("a.yaml", configMap("a", "x"))
		b.run(quietRounds + 3)
		if _, err := b.Registry.Read(t.Context(), b.request("configmaps", "b")); err == nil {
			t.Error("the fight holds up the removal of another object")
		}
		b.runWithoutScans(2*maxRepairDelay + 2*driftRounds)
		b.has("a=x")
		undo(b)
		b.run(driftRounds)
		b.has("a=x")
		b.logged()
	}
}

func TestWritesToOtherFieldsAreNoFight(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("a", "x"))
	b.run(2)
	for i := range 3 * immediateRepairs {
		b.edit("a", func(c *corev1.ConfigMap) { c.Data["theirs"] = strconv.Itoa(i) })
		b.run(driftRounds)
	}
	b.delete("a")
	b.run(driftRounds)
	b.has("a=x")
	b.logged()
}

func TestOnlyOwnersThatExistAreReferredTo(t *testing.T) {
	b := newBoard(t)
	b.create("configmaps", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "owner"}})
	uid := b.get("configmaps", "owner").GetUID()
	b.write("a.yaml", strings.Replace(configMap("a", "x"), "metadata:\n", fmt.Sprintf(`metadata:
  ownerReferences:
  - {apiVersion: apps/v1, kind: Deployment, name: absent, uid: a}
  - {apiVersion: example.com/v1, kind: Widget, name: unknown, uid: b}
  - {apiVersion: v1, kind: ConfigMap, name: owner, uid: c}
  - {apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}
`, uid), 1))
	b.run(2)
	if owners := b.get("configmaps", "a").GetOwnerReferences(); len(owners) != 1 || owners[0].UID != uid {
		t.Fatal(owners)
	}
	b.writesNothing(b.runUntilIdle)
	b.logged("there is no Deployment absent with uid a, Widget unknown with uid b, ConfigMap owner with uid c")
	b.delete("owner")
	b.delete("a") // as the collector would
	b.run(driftRounds)
	if owners := b.get("configmaps", "a").GetOwnerReferences(); len(owners) != 0 {
		t.Fatal(owners)
	}
}
