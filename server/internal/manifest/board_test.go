package manifest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// board is an Applier over a real store and directory. A test runs its rounds, so nothing depends on time.
type board struct {
	*Applier
	t     *testing.T
	lines bytes.Buffer
	// mounted are the disks beside the one at the root.
	mounted []*procfs.MountInfo
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// serve gives the Applier a new registry on its store, with some versions switched on or off.
func (b *board) serve(switches map[string]bool) {
	catalog := must(resources.NewCatalog(resources.CatalogOptions{
		ServiceRanges: resources.ServiceRanges{
			ClusterIPs: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}, FirstNodePort: 30000, LastNodePort: 32767,
		},
		Switches: switches,
	}))
	b.Registry = resources.NewRegistry(resources.Options{Store: b.Store, Catalog: catalog})
}

// openStore keeps the database in memory if path is empty.
func openStore(t *testing.T, path string) (store *sqlstore.Store, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	store = must(sqlstore.Open(ctx, sqlstore.Options{Path: path, Logger: slog.Default()}))
	var running sync.WaitGroup
	running.Go(func() { _ = store.Run(ctx) })
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		_ = store.Close()
	})
	t.Cleanup(stop)
	return store, stop
}

func newBoard(t *testing.T) *board {
	store, _ := openStore(t, "")
	return newBoardOn(t, store)
}

func newBoardOn(t *testing.T, store *sqlstore.Store) *board {
	b := &board{t: t}
	rt := &reconcile.Runtime{Store: store, Logger: slog.New(slog.NewTextHandler(&b.lines, nil))}
	b.Applier = newApplier(rt, Options{Dir: filepath.Join(must(filepath.EvalSymlinks(t.TempDir())), "manifests"), Tick: time.Second})
	b.serve(map[string]bool{"extensions/v1beta1": true})
	b.restart()
	check(os.Mkdir(b.Dir, 0o700))
	b.create("namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}})
	return b
}

func (b *board) restart() {
	b.Applier = newApplier(b.Runtime, b.Options)
	b.dir.listMounts = func() ([]*procfs.MountInfo, error) {
		return append([]*procfs.MountInfo{{MountPoint: "/", Root: "/", FSType: "ext4", MajorMinorVer: "179:2"}}, b.mounted...), nil
	}
}

func (b *board) run(rounds int) {
	b.revision() // brings the store's head up to the test's last write, which it may trail for less than a real round
	for range rounds {
		b.reconcile(b.t.Context())
	}
}

// runUntilIdle runs until whatever is going to happen has.
func (b *board) runUntilIdle() { b.run(quietRounds + 2*maxBackoffRounds) }

func (b *board) write(name string, documents ...string) {
	check(os.MkdirAll(filepath.Dir(b.pathOf(name)), 0o700))
	check(os.WriteFile(b.pathOf(name), []byte(strings.Join(documents, "---\n")), 0o600))
}

func (b *board) remove(name string) { check(os.RemoveAll(b.pathOf(name))) }

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  v: %s\n", name, value)
}

func inNamespace(namespace, document string) string {
	return strings.Replace(document, "metadata:\n", "metadata:\n  namespace: "+namespace+"\n", 1)
}

func namespace(name string) string {
	return "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: " + name + "\n"
}

func deployment(apiVersion string) string {
	return "apiVersion: " + apiVersion + `
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: "app:1"}]}
`
}

func (b *board) request(resource, name string) *resources.Request {
	req := &resources.Request{Resource: b.Registry.Catalog().Stored(resource), Name: name, FieldManager: "someone"}
	if req.Resource.Namespaced {
		req.Namespace = "default"
	}
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		req.Namespace, req.Name = namespace, name
	}
	return req
}

func (b *board) create(resource string, obj resources.Object) {
	req := b.request(resource, "")
	req.Namespace = obj.GetNamespace()
	must(b.Registry.Create(b.t.Context(), req, obj))
}

func (b *board) get(resource, name string) resources.Object {
	b.t.Helper()
	obj, err := b.Registry.Read(b.t.Context(), b.request(resource, name))
	if err != nil {
		b.t.Fatalf("%v; the log:\n%s", err, &b.lines)
	}
	return obj
}

func (b *board) edit(name string, change func(*corev1.ConfigMap)) {
	must(b.Registry.Edit(b.t.Context(), b.request("configmaps", name), func(obj resources.Object) error {
		change(obj.(*corev1.ConfigMap))
		return nil
	}))
}

func (b *board) delete(name string) {
	must(b.Registry.Delete(b.t.Context(), b.request("configmaps", name), new(metav1.DeleteOptions)))
}

func (b *board) revision() int64 {
	_, newest, err := b.Store.Bounds(b.t.Context())
	return must(newest, err)
}

// has checks all ConfigMaps, each given as name=value.
func (b *board) has(want ...string) {
	b.t.Helper()
	var got []string
	resource := b.Registry.Catalog().Stored("configmaps")
	check(b.Registry.Each(b.t.Context(), resource, resource.All(""), func(obj resources.Object) error {
		got = append(got, obj.GetName()+"="+obj.(*corev1.ConfigMap).Data["v"])
		return nil
	}))
	if !slices.Equal(got, want) {
		b.t.Fatalf("the ConfigMaps are %q, want %q; the log:\n%s", got, want, &b.lines)
	}
}

// logged checks that the log has gained one line for each text, in order, and no other.
func (b *board) logged(texts ...string) {
	b.t.Helper()
	if !slices.EqualFunc(slices.Collect(strings.Lines(b.lines.String())), texts, strings.Contains) {
		b.t.Fatalf("want lines with %q, but the log is:\n%s", texts, &b.lines)
	}
	b.lines.Reset()
}

func (b *board) writesNothing(action func()) {
	b.t.Helper()
	before := b.revision()
	action()
	if b.revision() != before {
		b.t.Fatalf("there were %d writes", b.revision()-before)
	}
}
