// Package coracletest runs a Coracle server in memory inside a Go test, for the authors of operators and other clients.
// It needs no other program, and unlike a bare kube-apiserver it collects garbage and removes namespaces.
package coracletest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/internal/manifest"
)

// Options say what a server starts with. The zero value is a server with no custom resources.
type Options struct {
	// CRDs are files, or folders of them, whose CustomResourceDefinitions are installed. Other documents there are passed over.
	CRDs []string
	// Config has any other settings. Unless it names a DataDir, the server is in memory.
	Config server.Config
}

// Start returns the administrator's connection to a server whose definitions are established.
// The server logs to the test, and stops when the test has ended.
func Start(tb testing.TB, options Options) *rest.Config {
	tb.Helper()
	if options.Config.Logger == nil {
		options.Config.Logger = slog.New(slog.NewTextHandler(tb.Output(), nil))
	}
	config, stop, err := Run(tb.Context(), options)
	if err != nil {
		tb.Fatal("coracletest: ", err)
	}
	tb.Cleanup(func() {
		if err := stop(); err != nil {
			tb.Error("coracletest: ", err)
		}
	})
	return config
}

// Run is Start for where there is no test, such as TestMain or a suite's set-up. Only stop ends the server, and ctx only the start.
func Run(ctx context.Context, options Options) (config *rest.Config, stop func() error, err error) {
	settings := options.Config
	settings.InMemory = settings.DataDir == ""
	if settings.Listen == "" {
		settings.Listen = "127.0.0.1:0"
	}
	running, err := server.Start(context.WithoutCancel(ctx), settings)
	if err != nil {
		return nil, nil, err
	}
	config, err = clientcmd.RESTConfigFromKubeConfig(running.Kubeconfig())
	if err != nil {
		return nil, nil, errors.Join(err, running.Close())
	}
	config.QPS = -1 // the client's default of five requests a second would be most of a test's time
	if err := installCRDs(ctx, config, options.CRDs); err != nil {
		return nil, nil, errors.Join(err, running.Close())
	}
	return config, running.Close, nil
}

// installCRDs applies the definitions in some files or folders, and waits until they are established.
func installCRDs(ctx context.Context, config *rest.Config, paths []string) error {
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return err
	}
	// client-go would cache a transport that it made itself for ever.
	transport := &http.Transport{TLSClientConfig: tlsConfig}
	defer transport.CloseIdleConnections()
	api := crdClient{transport, config}
	var all []manifest.Object
	for _, path := range paths {
		found, err := manifest.Read(path, "CustomResourceDefinition")
		if err != nil {
			return err
		} else if len(found) == 0 {
			return fmt.Errorf("%s holds no CustomResourceDefinition", path)
		}
		all = append(all, found...)
	}
	for _, step := range []func(context.Context, manifest.Object) error{api.apply, api.awaitEstablished} {
		for _, definition := range all {
			if err := step(ctx, definition); err != nil {
				return fmt.Errorf("%s: %w", definition.Location, err)
			}
		}
	}
	return nil
}

// crdClient makes the few requests for CustomResourceDefinitions that installCRDs needs.
type crdClient struct {
	transport http.RoundTripper
	config    *rest.Config
}

func (c crdClient) do(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.config.Host+"/apis/apiextensions.k8s.io/v1/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + c.config.BearerToken}, "Content-Type": {"application/apply-patch+yaml"}}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	} else if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	var status metav1.Status
	err = json.NewDecoder(response.Body).Decode(&status)
	return nil, errors.Join(errors.New(status.Message), err, response.Body.Close())
}

func (c crdClient) apply(ctx context.Context, definition manifest.Object) error {
	path := "customresourcedefinitions/" + url.PathEscape(definition.Name) + "?fieldManager=coracletest&force=true"
	reply, err := c.do(ctx, http.MethodPatch, path, definition.JSON)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, reply) // so that the connection can be reused
	return errors.Join(err, reply.Close())
}

func (c crdClient) awaitEstablished(ctx context.Context, definition manifest.Object) error {
	stream, err := c.do(ctx, http.MethodGet, "watch/customresourcedefinitions/"+url.PathEscape(definition.Name)+"?timeoutSeconds=60", nil)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }() // it was only read
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Object struct {
				Status apiextensionsv1.CustomResourceDefinitionStatus
			}
		}
		if err := events.Decode(&event); err != nil {
			return fmt.Errorf("it was not established: %w", err)
		}
		state := &apiextensionsv1.CustomResourceDefinition{Status: event.Object.Status}
		required := []apiextensionsv1.CustomResourceDefinitionConditionType{apiextensionsv1.NamesAccepted, apiextensionsv1.Established}
		for _, needed := range required {
			if apihelpers.IsCRDConditionFalse(state, needed) {
				return errors.New(apihelpers.FindCRDCondition(state, needed).Message)
			}
		}
		if apihelpers.IsCRDConditionTrue(state, apiextensionsv1.Established) {
			return nil
		}
	}
}
