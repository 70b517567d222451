package server_test

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/server"
)

func ExampleStart() {
	ctx := context.Background()
	running, err := server.Start(ctx, server.Config{InMemory: true})
	if err != nil {
		panic(err)
	}
	defer running.Close()

	config, err := clientcmd.RESTConfigFromKubeConfig(running.Kubeconfig())
	if err != nil {
		panic(err)
	}
	namespaces, err := corev1.NewForConfigOrDie(config).Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		panic(err)
	}
	for _, namespace := range namespaces.Items {
		fmt.Println(namespace.Name)
	}
	// Output:
	// default
	// kube-node-lease
	// kube-public
	// kube-system
}
