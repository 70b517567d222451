package client_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/client"
	"github.com/coracle/coracle/server"
)

// connect starts a server for an example. A program would call client.Load("").
func connect() (c *client.Client, stop func()) {
	running := must(server.Start(context.Background(), server.Config{InMemory: true}))
	c = must(client.FromKubeconfig(running.Kubeconfig()))
	return c, func() {
		c.CloseIdleConnections()
		_ = running.Close()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	c, stop := connect()
	defer stop()
	ctx := context.Background()

	node := must(c.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "board-1"}}))
	node.Labels = map[string]string{"zone": "east"}
	must(c.Nodes().Update(ctx, node))

	_, err := c.Nodes().Update(ctx, node) // its resourceVersion is now out of date
	fmt.Println("conflict:", apierrors.IsConflict(err))

	for _, node := range must(c.Nodes().List(ctx, client.ListOptions{LabelSelector: "zone=east"})).Items {
		fmt.Println(node.Name)
	}
	// Output:
	// conflict: true
	// board-1
}

func ExampleResource_Watch() {
	c, stop := connect()
	defer stop()
	ctx, endpoints := context.Background(), c.Endpoints("default")

	before := must(endpoints.List(ctx, client.ListOptions{}))
	must(endpoints.Create(ctx, &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: "mqtt"}}))
	must(endpoints.Patch(ctx, "mqtt", client.Patch{Data: []byte(`{"metadata":{"labels":{"zone":"east"}}}`)}))

	options := client.WatchOptions{FieldSelector: "metadata.name=mqtt", ResourceVersion: before.ResourceVersion}
	for event, err := range endpoints.Watch(ctx, options) {
		if err != nil {
			panic(err)
		}
		fmt.Println(event.Type, event.Object.Name)
		if event.Type == client.Modified {
			break
		}
	}
	// Output:
	// ADDED mqtt
	// MODIFIED mqtt
}

func ExampleFor() {
	c, stop := connect()
	defer stop()
	ctx := context.Background()

	type Settings struct {
		metav1.ObjectMeta `json:"metadata"`

		Data map[string]string `json:"data"`
	}
	settings := client.For[Settings](c, corev1.SchemeGroupVersion.WithResource("configmaps"), c.Namespace())
	must(settings.Create(ctx, &Settings{ObjectMeta: metav1.ObjectMeta{Name: "sensor"}, Data: map[string]string{"interval": "5s"}}))
	fmt.Println(must(settings.Get(ctx, "sensor")).Data["interval"])
	// Output: 5s
}
