package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"
	"k8s.io/kube-openapi/pkg/util/proto"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestTheTypedClientWorksInEachEncoding(t *testing.T) {
	for _, encoding := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			ctx, config := t.Context(), rest.CopyConfig(e2e.Start(t, server.Config{}).Config)
			config.ContentType, config.AcceptContentTypes = encoding, encoding
			client := e2e.TypedClientsFor(config).Core.Nodes()
			watcher := e2e.Must(client.Watch(ctx, metav1.ListOptions{AllowWatchBookmarks: true}))
			defer watcher.Stop()

			for _, name := range []string{"b", "c"} {
				e2e.Must(client.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))
			}
			node := e2e.Must(client.Get(ctx, "b", metav1.GetOptions{}))
			node.Status.Phase = corev1.NodeRunning
			e2e.Must(client.UpdateStatus(ctx, node, metav1.UpdateOptions{}))
			_, err := client.Update(ctx, node, metav1.UpdateOptions{})
			e2e.Equal(t, "a stale update", apierrors.ReasonForError(err), metav1.StatusReasonConflict)

			first := e2e.Must(client.List(ctx, metav1.ListOptions{Limit: 1}))
			second := e2e.Must(client.List(ctx, metav1.ListOptions{Continue: first.Continue}))
			e2e.Equal(t, "pages", fmt.Sprint(first.Items[0].Status.Phase, *first.RemainingItemCount,
				second.Items[0].Name, len(second.Items)), "Running1c1")
			err = client.Delete(ctx, "b", metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions("other")})
			e2e.Equal(t, "a delete of another uid", apierrors.ReasonForError(err), metav1.StatusReasonConflict)
			e2e.Check(t, client.Delete(ctx, "b", metav1.DeleteOptions{}))
			e2e.Check(t, client.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))

			for _, want := range []string{"BOOKMARK ", "ADDED b", "ADDED c", "MODIFIED b", "DELETED b", "DELETED c"} {
				e := <-watcher.ResultChan()
				e2e.Equal(t, "event", string(e.Type)+" "+e.Object.(*corev1.Node).Name, want)
			}
			failure := <-e2e.Must(client.Watch(ctx, metav1.ListOptions{ResourceVersion: "9999"})).ResultChan()
			e2e.Equal(t, "a watch from the future",
				failure.Type == watch.Error && apierrors.IsResourceExpired(apierrors.FromObject(failure.Object)), true)
		})
	}
}

func TestTheMetadataClientListsAndWatches(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Nodes, e2e.Named("n"))
	client := metadata.NewForConfigOrDie(c.Config).Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	e2e.Equal(t, "got", e2e.Must(client.Get(t.Context(), "n", metav1.GetOptions{})).Name, "n")
	e2e.Equal(t, "listed", e2e.Must(client.List(t.Context(), metav1.ListOptions{})).Items[0].Name, "n")
	watcher := e2e.Must(client.Watch(t.Context(), metav1.ListOptions{}))
	defer watcher.Stop()
	e2e.Equal(t, "watched", (<-watcher.ResultChan()).Object.(*metav1.PartialObjectMetadata).Name, "n")
}

func TestAnInformerConvergesAcrossARestartAndTheLossOfTheDatabase(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	config.Listen = c.Address()
	c.Create(e2e.Nodes, e2e.Named("a"))

	awaitCache, _ := e2e.Inform(c, "", "nodes", &corev1.Node{}, (*corev1.Node).GetName)
	awaitCache("a")

	c.Stop()
	c = e2e.Start(t, config)
	c.Delete(e2e.Nodes + "/a")
	c.Create(e2e.Nodes, e2e.Named("b"))
	awaitCache("b")

	c.Stop()
	for _, name := range []string{"coracle.db", "served", "admin.kubeconfig"} {
		e2e.Check(t, os.Remove(filepath.Join(config.DataDir, name)))
	}
	e2e.Start(t, config).Create(e2e.Nodes, e2e.Named("c")) // the informer's version is now in the future
	awaitCache("c")
}

func TestPlainAndAggregatedDiscoveryAgree(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	var found [2][]string
	for i := range found {
		client := discovery.NewDiscoveryClientForConfigOrDie(c.Config)
		client.UseLegacyDiscovery = i == 0
		_, aggregated, _, err := client.GroupsAndMaybeResources()
		e2e.Check(t, err)
		e2e.Equal(t, "aggregated", aggregated != nil, i == 1)
		_, lists, err := client.ServerGroupsAndResources()
		e2e.Check(t, err)
		for _, list := range lists {
			for _, r := range list.APIResources {
				found[i] = append(found[i], fmt.Sprint(list.GroupVersion, " ", r.Name, " ", r.Kind, r.Verbs, r.ShortNames, r.Namespaced))
			}
		}
		slices.Sort(found[i])
	}
	if !slices.Equal(found[0], found[1]) || !slices.Contains(found[0], "v1 nodes/status Node[get patch update] [] false") {
		t.Errorf("plain: %q\naggregated: %q", found[0], found[1])
	}
}

func TestOpenAPIDescribesEveryDiscoveredKind(t *testing.T) {
	t.Parallel()
	client := e2e.Start(t, server.Config{}).Typed.Discovery
	v2 := e2e.Must(client.OpenAPISchema())
	models := e2e.Must(proto.NewOpenAPIData(v2)) // fails on a reference that leads nowhere
	subsets := models.LookupModel("io.k8s.api.core.v1.Endpoints").(*proto.Kind).Fields["subsets"]
	e2e.Equal(t, "v2 has documentation", subsets.GetDescription() != "", true)
	var v2Paths []string
	for _, path := range v2.GetPaths().GetPath() {
		v2Paths = append(v2Paths, path.GetName())
	}

	for _, list := range e2e.Must(client.ServerPreferredResources()) {
		version := (&metav1.TypeMeta{APIVersion: list.GroupVersion}).GroupVersionKind().GroupVersion()
		v3 := e2e.Must(openapi3.NewRoot(client.OpenAPIV3()).GVSpec(version))
		for _, r := range list.APIResources {
			patches := 0
			for path, item := range v3.Paths.Paths {
				if strings.HasSuffix(path, "/"+r.Name+"/{name}") && item.Patch != nil && slices.Contains(v2Paths, path) {
					patches++
					returned := item.Patch.Responses.StatusCodeResponses[200].Content[runtime.ContentTypeJSON].Schema.Ref.String()
					schema := v3.Components.Schemas[filepath.Base(returned)]
					e2e.Equal(t, r.Name+" has its kind", strings.Contains(fmt.Sprint(schema.Extensions), "kind:"+r.Kind+" "), true)
				}
			}
			e2e.Equal(t, r.Name+" has a patch operation", patches == 1, slices.Contains(r.Verbs, "patch"))
		}
	}
	for path, document := range e2e.Must(client.OpenAPIV3().Paths()) {
		e2e.Equal(t, path+" in protobuf", len(e2e.Must(document.Schema("application/com.github.proto-openapi.spec.v3@v1.0+protobuf"))) > 0,
			true)
	}
}
