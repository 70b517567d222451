package e2e

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/server"
)

// Paths and headers that most tests need.
const (
	Nodes      = "/api/v1/nodes"
	ConfigMaps = "/api/v1/namespaces/default/configmaps"
	MergePatch = "Content-Type: application/merge-patch+json"
)

// Cluster is a client's view of a server.
type Cluster struct {
	T      *testing.T
	Server *server.Server
	Config *rest.Config
	TLS    *tls.Config
	HTTP   *http.Client
	Typed  TypedClients
}

// Start runs a server, in memory unless the config has a directory or a datastore.
// Without a logger of its own, anything that it logs fails the test.
func Start(t *testing.T, config server.Config) *Cluster {
	t.Helper()
	config = withDatabase(t, config)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(failOnLog{t}, nil)))
	running, err := startAtAnyPort(context.WithoutCancel(t.Context()), config)
	Check(t, err)
	c := Connect(t, running.Kubeconfig())
	c.Server = running
	t.Cleanup(c.Stop)
	return c
}

func startAtAnyPort(ctx context.Context, config server.Config) (*server.Server, error) {
	for asked := config.Listen; ; {
		config.Listen = cmp.Or(asked, StableAddress())
		if running, err := server.Start(ctx, config); asked != "" || !errors.Is(err, syscall.EADDRINUSE) {
			return running, err
		}
	}
}

// Stop closes a server that runs in this process. The end of the test does so too.
func (c *Cluster) Stop() {
	c.HTTP.CloseIdleConnections()
	Check(c.T, c.Server.Close())
}

// Address returns the server's host and port.
func (c *Cluster) Address() string { return strings.TrimPrefix(c.Config.Host, "https://") }

type failOnLog struct{ t *testing.T }

func (f failOnLog) Write(line []byte) (int, error) {
	f.t.Errorf("the server logged: %s", line)
	return len(line), nil
}

// Connect returns a client for a kubeconfig.
func Connect(t *testing.T, kubeconfig []byte) *Cluster {
	t.Helper()
	config := Must(clientcmd.RESTConfigFromKubeConfig(kubeconfig))
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	c := &Cluster{T: t, Config: config, TLS: Must(rest.TLSConfigFor(config)), Typed: TypedClientsFor(config)}
	// Concurrent requests dial spare connections, and the server closes one that has been silent for ten seconds.
	// The client gives them up sooner, since a POST that is sent just as the server closes cannot be retried.
	c.HTTP = &http.Client{Transport: &http.Transport{
		TLSClientConfig: c.TLS.Clone(), MaxIdleConnsPerHost: 64, IdleConnTimeout: 5 * time.Second, DisableCompression: true,
	}}
	return c
}

// OverHTTP2 returns the same cluster as seen by an HTTP/2 client.
func (c *Cluster) OverHTTP2() *Cluster {
	other := *c
	other.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: c.TLS.Clone(), ForceAttemptHTTP2: true, DisableCompression: true}}
	c.T.Cleanup(other.HTTP.CloseIdleConnections)
	return &other
}

// Header returns a request's headers. A line "Name: value" replaces a default, and "Name:" removes it.
func (c *Cluster) Header(lines ...string) http.Header {
	header := http.Header{
		"Authorization": {"Bearer " + c.Config.BearerToken}, "Content-Type": {"application/json"}, "User-Agent": {"e2e/1"},
	}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		header.Set(name, strings.TrimSpace(value))
		if value == "" {
			header.Del(name)
		}
	}
	return header
}

// Open makes a request and leaves the body of the response for the caller to read and close.
func (c *Cluster) Open(method, path string, body io.Reader, headers ...string) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(c.T.Context(), Timeout)
	c.T.Cleanup(cancel)
	request := Must(http.NewRequestWithContext(ctx, method, c.Config.Host+path, body))
	request.Header = c.Header(headers...)
	return c.HTTP.Do(request)
}

// Reply is a response that has been read to its end.
type Reply struct {
	Code   int
	Header http.Header
	Body   []byte
}

// Try makes a request that may fail or get any status code.
func (c *Cluster) Try(method, path, body string, headers ...string) (Reply, error) {
	response, err := c.Open(method, path, strings.NewReader(body), headers...)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return Reply{Code: response.StatusCode, Header: response.Header, Body: content}, err
}

// Expect makes a request that must get the given status code.
func (c *Cluster) Expect(code int, method, path, body string, headers ...string) Reply {
	c.T.Helper()
	got, err := c.Try(method, path, body, headers...)
	Check(c.T, err)
	if got.Code != code {
		c.T.Fatalf("%s %.200s: got %d %.500s, want %d", method, path, got.Code, got.Body, code)
	}
	return got
}

// Object is the part of any reply or event that tests look at.
type Object struct {
	Kind     string
	Metadata struct {
		metav1.ObjectMeta
		Continue           string
		RemainingItemCount *int
	}
	Data    map[string]string
	Items   []Object
	Code    int
	Reason  string
	Message string
}

// Version returns the resourceVersion.
func (o Object) Version() string { return o.Metadata.ResourceVersion }

// Revision returns the resourceVersion as a number.
func (o Object) Revision() int64 { return Must(strconv.ParseInt(o.Version(), 10, 64)) }

// Object decodes the body.
func (r Reply) Object() (o Object) {
	if err := json.NewDecoder(bytes.NewReader(r.Body)).Decode(&o); err != nil {
		panic(fmt.Sprintf("%v in %.300s", err, r.Body))
	}
	return o
}

// Named returns an object that has only a name, as JSON.
func Named(name string) string { return fmt.Sprintf(`{"metadata":{"name":%q}}`, name) }

// WithData returns a ConfigMap with one value, under the key "v", as JSON.
func WithData(name, value string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"data":{"v":%q}}`, name, value)
}

// Create posts an object and expects 201.
func (c *Cluster) Create(path, body string) Object {
	c.T.Helper()
	return c.Expect(http.StatusCreated, http.MethodPost, path, body).Object()
}

// Patch sends a merge patch and expects 200.
func (c *Cluster) Patch(path, body string) Object {
	c.T.Helper()
	return c.Expect(http.StatusOK, http.MethodPatch, path, body, MergePatch).Object()
}

// Get expects 200 and returns the decoded object or list.
func (c *Cluster) Get(path string) Object {
	c.T.Helper()
	return c.Expect(http.StatusOK, http.MethodGet, path, "").Object()
}

// Delete deletes an object and expects 200.
func (c *Cluster) Delete(path string) {
	c.T.Helper()
	c.Expect(http.StatusOK, http.MethodDelete, path, "")
}

// AwaitCode waits until a GET has a status code.
func (c *Cluster) AwaitCode(code int, path string) {
	c.T.Helper()
	Eventually(c.T, fmt.Sprintf("GET %s gives %d", path, code), func() bool { return Must(c.Try(http.MethodGet, path, "")).Code == code })
}

// AwaitCompacted waits until a resourceVersion has left the history.
func (c *Cluster) AwaitCompacted(version string) {
	c.T.Helper()
	c.AwaitCode(http.StatusGone, Nodes+"?resourceVersionMatch=Exact&resourceVersion="+version)
}

// WantStartError checks that a server refuses to start, with an error that contains a text.
func WantStartError(t *testing.T, config server.Config, says string) {
	t.Helper()
	running, err := server.Start(t.Context(), config)
	if err == nil {
		Check(t, running.Close())
	}
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Fatalf("got %v, want an error that says %q", err, says)
	}
}
