package e2e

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
)

func TestTheTypedClientWorksInEachEncoding(t *testing.T) {
	for _, encoding := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			ctx, config := t.Context(), rest.CopyConfig(start(t, server.Config{}).config)
			config.ContentType, config.AcceptContentTypes = encoding, encoding
			client := typedClientsFor(config).core.Nodes()
			watcher := must(client.Watch(ctx, metav1.ListOptions{AllowWatchBookmarks: true}))
			defer watcher.Stop()

			for _, name := range []string{"b", "c"} {
				must(client.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))
			}
			node := must(client.Get(ctx, "b", metav1.GetOptions{}))
			node.Status.Phase = corev1.NodeRunning
			must(client.UpdateStatus(ctx, node, metav1.UpdateOptions{}))
			_, err := client.Update(ctx, node, metav1.UpdateOptions{})
			equal(t, "a stale update", apierrors.ReasonForError(err), metav1.StatusReasonConflict)

			first := must(client.List(ctx, metav1.ListOptions{Limit: 1}))
			second := must(client.List(ctx, metav1.ListOptions{Continue: first.Continue}))
			equal(t, "pages", fmt.Sprint(first.Items[0].Status.Phase, *first.RemainingItemCount, second.Items[0].Name, len(second.Items)), "Running1c1")
			err = client.Delete(ctx, "b", metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions("other")})
			equal(t, "a delete of another uid", apierrors.ReasonForError(err), metav1.StatusReasonConflict)
			check(t, client.Delete(ctx, "b", metav1.DeleteOptions{}))
			check(t, client.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))

			for _, want := range []string{"BOOKMARK ", "ADDED b", "ADDED c", "MODIFIED b", "DELETED b", "DELETED c"} {
				e := <-watcher.ResultChan()
				equal(t, "event", string(e.Type)+" "+e.Object.(*corev1.Node).Name, want)
			}
			failure := <-must(client.Watch(ctx, metav1.ListOptions{ResourceVersion: "9999"})).ResultChan()
			equal(t, "a watch from the future", failure.Type == watch.Error && apierrors.IsResourceExpired(apierrors.FromObject(failure.Object)), true)
		})
	}
}

func TestTheMetadataClientListsAndWatches(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.create(nodes, named("n"))
	client := metadata.NewForConfigOrDie(c.config).Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	equal(t, "got", must(client.Get(t.Context(), "n", metav1.GetOptions{})).Name, "n")
	equal(t, "listed", must(client.List(t.Context(), metav1.ListOptions{})).Items[0].Name, "n")
	watcher := must(client.Watch(t.Context(), metav1.ListOptions{}))
	defer watcher.Stop()
	equal(t, "watched", (<-watcher.ResultChan()).Object.(*metav1.PartialObjectMetadata).Name, "n")
}

func TestAnInformerConvergesAcrossARestartAndTheLossOfTheDatabase(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	config.Listen = c.address()
	c.create(nodes, named("a"))

	awaitCache, _ := inform(c, "", "nodes", &corev1.Node{}, (*corev1.Node).GetName)
	awaitCache("a")

	c.stop()
	c = start(t, config)
	c.remove(nodes + "/a")
	c.create(nodes, named("b"))
	awaitCache("b")

	c.stop()
	for _, name := range []string{"coracle.db", "served", "admin.kubeconfig"} {
		check(t, os.Remove(filepath.Join(config.DataDir, name)))
	}
	start(t, config).create(nodes, named("c")) // the informer's version is now in the future
	awaitCache("c")
}

func TestPlainAndAggregatedDiscoveryAgree(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	var found [2][]string
	for i := range found {
		client := discovery.NewDiscoveryClientForConfigOrDie(c.config)
		client.UseLegacyDiscovery = i == 0
		_, aggregated, _, err := client.GroupsAndMaybeResources()
		check(t, err)
		equal(t, "aggregated", aggregated != nil, i == 1)
		_, lists, err := client.ServerGroupsAndResources()
		check(t, err)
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
	client := start(t, server.Config{}).typed.discovery
	v2 := must(client.OpenAPISchema())
	models := must(proto.NewOpenAPIData(v2)) // fails on a reference that leads nowhere
	subsets := models.LookupModel("io.k8s.api.core.v1.Endpoints").(*proto.Kind).Fields["subsets"]
	equal(t, "v2 has documentation", subsets.GetDescription() != "", true)
	var v2Paths []string
	for _, path := range v2.GetPaths().GetPath() {
		v2Paths = append(v2Paths, path.GetName())
	}

	for _, list := range must(client.ServerPreferredResources()) {
		version := (&metav1.TypeMeta{APIVersion: list.GroupVersion}).GroupVersionKind().GroupVersion()
		v3 := must(openapi3.NewRoot(client.OpenAPIV3()).GVSpec(version))
		for _, r := range list.APIResources {
			patches := 0
			for path, item := range v3.Paths.Paths {
				if strings.HasSuffix(path, "/"+r.Name+"/{name}") && item.Patch != nil && slices.Contains(v2Paths, path) {
					patches++
					returned := item.Patch.Responses.StatusCodeResponses[200].Content[runtime.ContentTypeJSON].Schema.Ref.String()
					schema := v3.Components.Schemas[filepath.Base(returned)]
					equal(t, r.Name+" has its kind", strings.Contains(fmt.Sprint(schema.Extensions), "kind:"+r.Kind+" "), true)
				}
			}
			equal(t, r.Name+" has a patch operation", patches == 1, slices.Contains(r.Verbs, "patch"))
		}
	}
	for path, document := range must(client.OpenAPIV3().Paths()) {
		equal(t, path+" in protobuf", len(must(document.Schema("application/com.github.proto-openapi.spec.v3@v1.0+protobuf"))) > 0, true)
	}
}
