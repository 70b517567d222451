package manifest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/sqlstore"
)

// spoiled is the value that damage changes.
const spoiled = "spoil-me"

// newDamageableBoard also returns a function that damages each object that holds spoiled. The Applier keeps what it knows.
func newDamageableBoard(t *testing.T) (b *board, damage func()) {
	path := filepath.Join(t.TempDir(), "coracle.db")
	store, stop := openStore(t, path)
	b = newBoardOn(t, store)
	return b, func() {
		stop()
		check(os.WriteFile(path, bytes.ReplaceAll(must(os.ReadFile(path)), []byte(spoiled), []byte("spoil-mX")), 0o600))
		b.Store, stop = openStore(t, path)
		b.serve(nil)
		if page := must(b.Store.List(t.Context(), allConfigMaps(b))); len(page.Damaged) == 0 {
			t.Fatal("nothing is damaged")
		}
	}
}

func allConfigMaps(b *board) sqlstore.ListQuery {
	return sqlstore.ListQuery{Selection: b.Registry.Catalog().Stored("configmaps").All("")}
}

func TestADamagedObjectIsReplacedFromItsFile(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		b, damage := newDamageableBoard(t)
		b.write("a.yaml", configMap("a", spoiled))
		b.runUntilIdle()
		uid := b.get("configmaps", "a").GetUID()
		damage()
		if restarts {
			b.restart()
		}
		b.run(driftRounds)
		b.has("a=" + spoiled)
		if got := b.get("configmaps", "a").GetUID(); got != uid {
			t.Errorf("the UID is %s, and was %s", got, uid)
		}
		b.writesNothing(b.runUntilIdle)
		b.logged("a damaged object has been replaced")
		b.remove("a.yaml")
		b.runUntilIdle()
		b.has()
	}
}

func TestADamagedObjectThatWasAdoptedIsOnlyReported(t *testing.T) {
	b, damage := newDamageableBoard(t)
	b.create("configmaps", &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"}, Data: map[string]string{"theirs": spoiled},
	})
	b.write("a.yaml", configMap("a", "x"))
	b.runUntilIdle()
	damage()
	b.writesNothing(b.runUntilIdle)
	b.logged("is damaged")
	b.delete("a")
	b.runUntilIdle()
	b.has("a=x")
}

func TestPruningGoesOnBesideDamagedObjects(t *testing.T) {
	b, damage := newDamageableBoard(t)
	b.write("a.yaml", namespace("lab"), configMap("damaged", spoiled), configMap("sound", "x"))
	b.runUntilIdle()
	b.create("configmaps", &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "theirs"}, Data: map[string]string{"v": spoiled},
	})
	damage()
	b.remove("a.yaml")
	b.restart()
	b.runUntilIdle()
	b.has()
	b.logged("is damaged", "it still holds configmaps")
	if b.get("namespaces", "lab").GetDeletionTimestamp() != nil {
		t.Error("a namespace is removed with a damaged object in it")
	}
	if page := must(b.Store.List(t.Context(), allConfigMaps(b))); len(page.Damaged) != 2 {
		t.Errorf("the damaged objects are %v", page.Damaged)
	}
}

func TestADamagedOwnerHoldsUpNoManifest(t *testing.T) {
	b, damage := newDamageableBoard(t)
	b.create("configmaps", &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "owner"}, Data: map[string]string{"v": spoiled},
	})
	reference := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}", b.get("configmaps", "owner").GetUID())
	damage()
	b.write("a.yaml", strings.Replace(configMap("a", "x"), "metadata:\n", "metadata:\n  ownerReferences: ["+reference+"]\n", 1))
	b.runUntilIdle()
	if owners := b.get("configmaps", "a").GetOwnerReferences(); len(owners) != 1 {
		t.Errorf("the owners are %v", owners)
	}
	b.logged()
}
