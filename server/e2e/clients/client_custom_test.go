package clients

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/client"
	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const (
	lamps          = "/apis/example.com/v1/namespaces/default/lamps"
	lampDefinition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/lamps.example.com"
)

func lamp(name string) string {
	return fmt.Sprintf(`{"apiVersion":"example.com/v1","kind":"Lamp","metadata":{"name":%q},"Watts":"5","Colour":"red"}`, name)
}

func lampVersions(columns ...string) string {
	var printed []string
	for _, name := range columns {
		printed = append(printed, fmt.Sprintf(`{"name":%q,"type":"string","jsonPath":".%[1]s"}`, name))
	}
	return `"versions":[{"name":"v1","served":true,"storage":true,"additionalPrinterColumns":[` + strings.Join(printed, ",") + `],
		"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]`
}

func defineLamps(c *e2e.Cluster, columns ...string) {
	c.Create(strings.TrimSuffix(lampDefinition, "/lamps.example.com"), `{"metadata":{"name":"lamps.example.com"},
		"spec":{"group":"example.com","scope":"Namespaced","names":{"plural":"lamps","kind":"Lamp"},`+lampVersions(columns...)+`}}`)
	c.AwaitCode(http.StatusOK, lamps)
}

func showLampsBy(c *e2e.Cluster, columns ...string) {
	c.Patch(lampDefinition, `{"spec":{`+lampVersions(columns...)+`}}`)
}

func TestTheClientsWatchFollowsACustomResourceUntilItsDefinitionGoes(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	defineLamps(c)
	c.Create(lamps, lamp("a"))
	ctx, cancel := context.WithTimeout(t.Context(), e2e.Timeout)
	defer cancel()
	resource := client.For[unstructured.Unstructured](newClient(c), schema.GroupVersionResource{
		Group: "example.com", Version: "v1", Resource: "lamps",
	}, "")
	next, stop := iter.Pull2(resource.Watch(ctx, client.WatchOptions{Progress: true}))
	defer stop()
	expect := func(events ...string) {
		t.Helper()
		for _, want := range events {
			event, err, _ := next()
			e2e.Check(t, err)
			got := string(event.Type)
			if event.Object != nil {
				got += " " + event.Object.GetKind() + " " + event.Object.GetName()
			}
			e2e.Equal(t, "event", got, want)
		}
	}
	expect("ADDED Lamp a", "BOOKMARK", "CONNECTED")
	showLampsBy(c, "Watts")
	expect("BOOKMARK") // the last of the connection
	c.Delete(lamps + "/a")
	expect("DELETED Lamp a")
	c.Delete(lampDefinition)
	event, err, _ := next()
	for event.Type == client.Bookmark {
		event, err, _ = next()
	}
	e2e.Equal(t, fmt.Sprint(err, " is a 404"), apierrors.IsNotFound(err), true)
}

func TestTheWatchCommandFollowsTheColumnsOfADefinition(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	defineLamps(c, "Watts")
	c.Create(lamps, lamp("a"))
	link := c.BehindFaultyLink()
	out, remarks := runWatch(e2e.CLI{T: t, Kubeconfig: e2e.WriteFile(t, link.Kubeconfig(c))}, "lamps")
	out.Await(t, `^ADDED +a +5$`)
	link.Cut()
	remarks.Await(t, "^Disconnected")
	showLampsBy(c, "Colour", "Watts")
	c.Create(lamps, lamp("b"))
	e2e.Eventually(t, "the columns are served", func() bool {
		return strings.Contains(string(c.Expect(http.StatusOK, http.MethodGet, lamps, "",
			"Accept: application/json;as=Table;g=meta.k8s.io;v=v1").Body), `"name":"Colour"`)
	})
	link.IsDown.Store(false)
	out.Await(t, `\AEVENT +NAME +WATTS\nADDED +a +5\nEVENT +NAME +COLOUR +WATTS\nADDED +b +red +5\n\z`)
}
