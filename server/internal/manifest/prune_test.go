package manifest

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// whileOnAndOff runs a test twice. In one of them, next restarts the Applier before it sees what the test has done.
func whileOnAndOff(t *testing.T, test func(b *board, next func())) {
	t.Run("on", func(t *testing.T) {
		b := newBoard(t)
		test(b, b.runUntilIdle)
	})
	t.Run("off", func(t *testing.T) {
		b := newBoard(t)
		test(b, func() { b.restart(); b.runUntilIdle() })
	})
}

func TestAnObjectGoesWithItsDocument(t *testing.T) {
	whileOnAndOff(t, func(b *board, next func()) {
		b.write("a.yaml", configMap("a", "x"), configMap("b", "x"))
		b.write("sub/dir/\xff %.yaml", configMap("c", "x"))
		next()
		b.write("a.yaml", configMap("a", "x"))
		next()
		b.has("a=x", "c=x")
		b.remove("sub/dir")
		b.remove("a.yaml")
		next()
		b.has()
		b.logged()
	})
}

func TestAnObjectThatMovesStays(t *testing.T) {
	whileOnAndOff(t, func(b *board, next func()) {
		b.write("a.yaml", deployment("extensions/v1beta1"))
		next()
		uid := b.get("deployments.apps", "web").GetUID()
		b.remove("a.yaml")
		b.write("b.yaml", deployment("apps/v1"))
		next()
		if b.get("deployments.apps", "web").GetUID() != uid {
			t.Fatal("it was made anew")
		}
		b.logged()
	})
}

func TestCopiesAreNotPruned(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("a", "x"))
	b.run(2)
	renamed := b.get("configmaps", "a").(*corev1.ConfigMap)
	renamed.ResourceVersion = ""
	remade := renamed.DeepCopy()
	renamed.Name = "b"
	b.create("configmaps", renamed.DeepCopy())
	b.edit("b", func(c *corev1.ConfigMap) { c.ManagedFields = renamed.ManagedFields }) // which a create takes over
	b.delete("a")
	b.create("configmaps", remade)
	b.remove("a.yaml")
	b.restart()
	b.writesNothing(b.runUntilIdle)
	b.has("a=x", "b=x")
}

func TestWhatWasThereFirstIsOnlyLetGo(t *testing.T) {
	whileOnAndOff(t, func(b *board, next func()) {
		b.create("configmaps", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"}})
		b.write("a.yaml", configMap("a", "x"), namespace("default"))
		next()
		next()
		b.remove("a.yaml")
		next()
		b.has("a=x")
		for _, obj := range []metav1.Object{b.get("configmaps", "a"), b.get("namespaces", "default")} {
			if obj.GetLabels()[originLabel] != "" || len(obj.GetAnnotations()) > 0 || obj.GetDeletionTimestamp() != nil {
				t.Fatalf("not let go: %v", obj)
			}
		}
		b.logged()
	})
}

func TestANamespaceWaitsForOtherPeoplesObjects(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", inNamespace("shop", configMap("ours", "x")), namespace("shop"))
	b.run(2)
	b.create("serviceaccounts", &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "default"}})
	b.create("configmaps", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "theirs"}})
	b.remove("a.yaml")
	b.runUntilIdle()
	b.has("theirs=")
	b.logged(`object=namespaces/shop error="it still holds configmaps"`)
	b.delete("shop/theirs")
	b.runUntilIdle()
	if b.get("namespaces", "shop").GetDeletionTimestamp() == nil {
		t.Fatal("the empty namespace stays")
	}
}

func TestADamagedFilePrunesNothing(t *testing.T) {
	first := configMap("a", "x") + "---\n"
	for name, damage := range map[string]struct{ text, logged string }{
		"bad syntax":    {first + "kind: [", "a.yaml line=8"},
		"empty":         {"", "its file is empty"},
		"zeros":         {"\x00\x00\x00", "a.yaml line=1"},
		"cut in a head": {first + "apiVersion: v1\nkind: Conf", "a.yaml line=8"},
		"cut in a body": {first + "apiVersion: v1\nkind: Service\nmetadata: {name: s}\n", "a.yaml line=8"},
		"unknown kind":  {first + strings.Replace(configMap("b", "x"), "ConfigMap", "ConfigMaps", 1), "a.yaml line=8"},
		"unknown group": {first + strings.Replace(configMap("c", "x"), "v1", "core/v1", 1), "a.yaml line=8"},
		"unknown field": {first + configMap("b", "1") + "date: {}\ntime: {}\n", "a.yaml line=8"},
		"invalid name":  {first + configMap("B", "x"), "a.yaml line=8"},
		"too large":     {strings.Repeat("#", maxFileBytes+1), "larger than the limit"},
	} {
		t.Run(name, func(t *testing.T) {
			whileOnAndOff(t, func(b *board, next func()) {
				b.write("a.yaml", configMap("a", "x"), configMap("b", "x"))
				b.run(2)
				b.write("a.yaml", damage.text)
				b.writesNothing(next)
				if !strings.Contains(b.lines.String(), damage.logged) || strings.Count(b.lines.String(), "\n") > 2 {
					b.t.Fatalf("the log:\n%s", &b.lines)
				}
				b.write("a.yaml", "# nothing\n")
				next()
				b.has()
			})
		})
	}
}

func TestAFaultHoldsOnlyWhatItMayConcern(t *testing.T) {
	whileOnAndOff(t, func(b *board, next func()) {
		const unknown = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\n"
		b.write("a.yaml", configMap("gone", "x"), configMap("moved", "x"), configMap("refused", "x"), unknown)
		next()
		b.write("a.yaml", unknown)
		b.write("b.yaml", configMap("moved", "["))
		b.write("c.yaml", inNamespace("absent", configMap("refused", "x")))
		next()
		b.has("moved=x", "refused=x")
	})
}

func TestAFileThatCannotBeReadMayHoldAnything(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("a", "x"))
	b.run(2)
	check(os.Rename(b.pathOf("a.yaml"), b.pathOf("b.yaml")))
	check(os.Truncate(b.pathOf("b.yaml"), maxFileBytes+1))
	b.writesNothing(b.runUntilIdle)
}

func TestASlowRewritePrunesNothing(t *testing.T) {
	b := newBoard(t)
	documents := []string{configMap("a", "x"), configMap("b", "x"), configMap("c", "x")}
	b.write("a.yaml", documents...)
	b.runUntilIdle()
	b.writesNothing(func() {
		for i := range len(documents) + 1 {
			b.write("a.yaml", documents[:i]...)
			b.run(quietRounds)
		}
	})
	b.logged()
}

func TestAMissingOrUnmountedDirectoryPrunesNothing(t *testing.T) {
	for _, mountPoint := range []string{".", "disk"} {
		whileOnAndOff(t, func(b *board, next func()) {
			b.write("disk/a.yaml", configMap("a", "x"))
			next()
			check(os.Rename(b.pathOf(mountPoint), b.Dir+".away"))
			if mountPoint == "." {
				b.writesNothing(next)
				b.logged("no such file or directory")
			}
			check(os.Mkdir(b.pathOf(mountPoint), 0o700))
			b.writesNothing(next)
			takeover := b.takeoverFile()
			b.logged("may not be mounted")
			b.write(takeover)
			next()
			b.has()
		})
	}
}
