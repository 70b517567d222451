package e2e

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

func (c *cluster) defineLamps(columns ...string) {
	c.create(strings.TrimSuffix(lampDefinition, "/lamps.example.com"), `{"metadata":{"name":"lamps.example.com"},
		"spec":{"group":"example.com","scope":"Namespaced","names":{"plural":"lamps","kind":"Lamp"},`+lampVersions(columns...)+`}}`)
	c.awaitCode(http.StatusOK, lamps)
}

func (c *cluster) showLampsBy(columns ...string) {
	c.patch(lampDefinition, `{"spec":{`+lampVersions(columns...)+`}}`)
}

func TestTheClientsWatchFollowsACustomResourceUntilItsDefinitionGoes(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineLamps()
	c.create(lamps, lamp("a"))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	resource := client.For[unstructured.Unstructured](c.client(), schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "lamps"}, "")
	next, stop := iter.Pull2(resource.Watch(ctx, client.WatchOptions{Progress: true}))
	defer stop()
	expect := func(events ...string) {
		t.Helper()
		for _, want := range events {
			event, err, _ := next()
			check(t, err)
			got := string(event.Type)
			if event.Object != nil {
				got += " " + event.Object.GetKind() + " " + event.Object.GetName()
			}
			equal(t, "event", got, want)
		}
	}
	expect("ADDED Lamp a", "BOOKMARK", "CONNECTED")
	c.showLampsBy("Watts")
	expect("BOOKMARK") // the last of the connection
	c.remove(lamps + "/a")
	expect("DELETED Lamp a")
	c.remove(lampDefinition)
	event, err, _ := next()
	for event.Type == client.Bookmark {
		event, err, _ = next()
	}
	equal(t, fmt.Sprint(err, " is a 404"), apierrors.IsNotFound(err), true)
}

func TestTheWatchCommandFollowsTheColumnsOfADefinition(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineLamps("Watts")
	c.create(lamps, lamp("a"))
	link := c.behindPoorLink()
	out, remarks := operator{t, writeFile(t, link.kubeconfig(c))}.watch("lamps")
	out.await(t, `^ADDED +a +5$`)
	link.cut()
	remarks.await(t, "^Disconnected")
	c.showLampsBy("Colour", "Watts")
	c.create(lamps, lamp("b"))
	eventually(t, "the columns are served", func() bool {
		return strings.Contains(string(c.expect(http.StatusOK, http.MethodGet, lamps, "", "Accept: application/json;as=Table;g=meta.k8s.io;v=v1").body), `"name":"Colour"`)
	})
	link.isDown.Store(false)
	out.await(t, `\AEVENT +NAME +WATTS\nADDED +a +5\nEVENT +NAME +COLOUR +WATTS\nADDED +b +red +5\n\z`)
}
