package manifest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestAFieldThatLeavesAFileLeavesTheObject(t *testing.T) {
	b := newBoard(t)
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  kept: a\n"
	b.write("a.yaml", configMap("a", "one")+"  gone: b\n", secret+"  gone: b\n")
	b.run(2)
	b.write("a.yaml", configMap("a", "two"), secret)
	b.run(2)
	got := fmt.Sprint(b.get("configmaps", "a").(*corev1.ConfigMap).Data, b.get("secrets", "s").(*corev1.Secret).Data)
	if got != "map[v:two] map[kept:[97]]" {
		t.Fatal(got)
	}
	b.logged()
}

func TestARestartWritesNothingForAnyKind(t *testing.T) {
	b := newBoard(t)
	for i, sample := range must(filepath.Glob("../../e2e/testdata/samples/*.yaml")) {
		var documents []string
		for _, d := range parse(sample, must(os.ReadFile(sample)), maxTotalBytes).documents {
			var obj unstructured.Unstructured
			check(obj.UnmarshalJSON(d.json))
			delete(obj.Object, "spoil")
			obj.SetOwnerReferences(nil) // absent owners would be reported
			obj.SetNamespace(fmt.Sprint("n", i))
			documents = append(documents, string(must(encode(&obj))))
		}
		b.write(fmt.Sprint(i, ".yaml"), append(documents, namespace(fmt.Sprint("n", i)))...)
	}
	b.run(2)
	if applied := b.revision(); applied < 100 {
		t.Fatalf("only %d writes", applied)
	}
	b.logged()
	b.writesNothing(func() {
		b.restart()
		b.run(2 * quietRounds)
	})
	// Their matchLabelKeys were written into selectors that cannot change, so no second apply is taken.
	b.logged(`/neighbours" error`, `/spread" error`)
}

func TestACopyOfTheDirectoryWritesNothing(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("a", "x"))
	b.run(2)
	check(os.Rename(b.Dir, b.Dir+".old"))
	b.write("a.yaml", configMap("a", "x"))
	b.restart()
	b.writesNothing(b.runUntilIdle)
}

func TestAnEditIsSeenWhateverTheMetadataSays(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("a", "one"))
	b.run(2)
	b.write("a.yaml", configMap("a", "two"))
	b.dir.files["a.yaml"].seenStat = list(b.Dir).entries["a.yaml"].fileStat // as on a file system with coarse times
	b.run(rereadScans + 1)
	b.has("a=two")
}

func TestAFileIsAppliedOnlyOnceItHoldsStill(t *testing.T) {
	b := newBoard(t)
	for i := range 5 {
		b.write("a.yaml", configMap("a", strings.Repeat("x", i+1)))
		b.writesNothing(func() { b.run(1) })
	}
	b.run(1)
	b.has("a=xxxxx")
}

func TestWhatOthersChangeIsPutBack(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("deleted", "x"), configMap("edited", "x"), configMap("replaced", "x"))
	b.run(driftRounds)
	b.delete("deleted")
	b.edit("edited", func(c *corev1.ConfigMap) { c.Data["v"], c.Data["theirs"] = "y", "z" })
	b.edit("replaced", func(c *corev1.ConfigMap) { c.Labels, c.Annotations = nil, nil })
	b.runUntilIdle()
	b.has("deleted=x", "edited=x", "replaced=x")
	if b.get("configmaps", "edited").(*corev1.ConfigMap).Data["theirs"] != "z" {
		t.Fatal("a field that no file names was removed")
	}
	b.remove("a.yaml")
	b.runUntilIdle()
	b.has()
	b.logged()
}

func TestWhatCannotApplyYetIsRetriedAndReportedOnce(t *testing.T) {
	b := newBoard(t)
	b.serve(map[string]bool{"apps/v1": false})
	b.write("a.yaml", inNamespace("late", configMap("a", "x")), deployment("apps/v1"))
	b.runUntilIdle()
	b.logged(`a.yaml line=9 object="apps/v1 Deployment web"`, `a.yaml line=1 object="v1 ConfigMap late/a"`)
	b.write("z.yaml", namespace("late"))
	b.run(2)
	b.has("a=x")
	b.serve(nil)
	b.run(1)
	b.get("deployments.apps", "web")
	b.logged()
}

func TestTheLaterOfTwoDocumentsWinsWithoutFlapping(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("c", "early"))
	b.write("b.yaml", inNamespace("default", configMap("c", "late")))
	b.run(2)
	b.writesNothing(b.runUntilIdle)
	b.has("c=late")
	b.logged("a.yaml line=1")
	b.write("b.yaml", "{")
	b.writesNothing(b.runUntilIdle)
	b.remove("b.yaml")
	b.run(2)
	b.has("c=early")
}

func TestAnExportedObjectApplies(t *testing.T) {
	b := newBoard(t)
	b.write("a.yaml", configMap("a", "x"))
	b.run(2)
	b.write("a.yaml", string(must(yaml.Marshal(b.get("configmaps", "a")))))
	b.delete("a")
	b.run(2)
	b.has("a=x")
	b.logged()
}

func TestASecretsValuesNeverReachTheLog(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
	for _, rest := range []string{
		"stringData: {a: 314159}", "data: {a: '314159!'}", "stringData: {a: *314159}",
		"stringData: {a: !!bool 314159}", "stringData: [a314159]",
		"stringData: {'a:314159': b}", "stringData: {a314159: b, a314159: c}", "stringData: {[314159]: b}", "stringData: {null: a314159}",
		"a314159: b", "stringData: a314159", "stringData: {a: \"314159", "type: kubernetes.io/dockercfg\nstringData: {.dockercfg: a314159}",
	} {
		b := newBoard(t)
		b.write("a.yaml", secret+rest)
		b.run(2)
		if _, cause, _ := strings.Cut(b.lines.String(), " line="); cause == "" || strings.Contains(cause, "314159") {
			t.Errorf("%s: the log is %s", rest, &b.lines)
		}
	}
}

func TestAStopLeavesAStalledScanBehind(t *testing.T) {
	b := newBoard(t)
	ctx, stop := context.WithCancel(t.Context())
	b.scan = func() (changed, active bool) {
		stop()
		<-t.Context().Done()
		return false, false
	}
	if result := b.reconcile(ctx); result.After != 0 || b.round != 0 {
		t.Fatalf("the round went on without its scan, and the next is due after %v", result.After)
	}
}
